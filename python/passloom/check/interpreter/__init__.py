"""The reference interpreter: what an MLIR program means, with no lowering.

`machine.py` runs blocks, and `dialects/` has one rule for each op.
"""

from passloom.check.interpreter.errors import (
    AbortError,
    FalseFactError,
    InterpreterError,
    LimitError,
    NotCoveredError,
    UndefinedBehaviourError,
)
from passloom.check.interpreter.program import Outcome, Program, interpret

__all__ = [
    "AbortError",
    "FalseFactError",
    "InterpreterError",
    "LimitError",
    "NotCoveredError",
    "Outcome",
    "Program",
    "UndefinedBehaviourError",
    "interpret",
]
