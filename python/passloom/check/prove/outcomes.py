"""How the proof of one function can end."""

from dataclasses import dataclass

from passloom.check.interpreter import InterpreterError
from passloom.check.values import Value


@dataclass(frozen=True)
class Proof:
    headline: str
    details: tuple[str, ...]
    is_total: bool
    """Whether it covers every input, bit for bit."""


@dataclass(frozen=True)
class Counterexample:
    """Not to be believed until the interpreter has run it."""

    arguments: tuple[Value, ...]
    has_unknowns: bool
    """Whether it rests on a function that the solver does not know."""


@dataclass(frozen=True)
class Obstacle:
    reason: str
    error: InterpreterError | None = None
