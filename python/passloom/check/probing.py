"""In the worker: interprets the last stage that still has loops, to find what native code hides.

A race seldom changes a result on a small input, and a read out of bounds seldom crashes.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from mlir import ir

from passloom.check.entries import entry_in
from passloom.check.interpreter import (
    InterpreterError,
    NotCoveredError,
    Program,
    UndefinedBehaviourError,
)
from passloom.check.native.passing import SparseBuffers, all_arguments, passing
from passloom.check.programs import CONTEXT, load
from passloom.check.signatures import KernelSignature
from passloom.check.values import Value
from passloom.runtime.signature import Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ops_in

_STEP_LIMIT = 200_000
_STRUCTURE = ("scf.", "affine.", "gpu.", "sparse_tensor.iterate", "sparse_tensor.coiterate")
_MOST_STAGES = 8  # That are tried in turn, if the interpreter lacks a rule for the later ones.


class Fault(NamedTuple):
    stage: int
    """The first that has it."""
    input: int
    error: UndefinedBehaviourError


def find_fault(
    stages: Sequence[bytes], signature: Signature, inputs: Sequence[Sequence[Value]]
) -> Fault | None:
    readable = bisect_left(stages, True, key=_has_llvm_function)
    structured = (n for n in reversed(range(readable)) if _has_structure(stages[n]))
    for last, _ in zip(structured, range(_MOST_STAGES), strict=False):
        error, number = _first_error(stages[last], signature, inputs)
        if isinstance(error, UndefinedBehaviourError):

            def error_in(stage: int, given: Any = inputs[number]) -> UndefinedBehaviourError | None:
                found, _ = _first_error(stages[stage], signature, [given])
                return found if isinstance(found, UndefinedBehaviourError) else None

            first = bisect_left(range(last), True, key=lambda stage: bool(error_in(stage)))
            return Fault(first, number, error_in(first) or error)
        if error is None:
            break
    return None


def _has_llvm_function(program: bytes) -> bool:
    """With the first, the interpreter's rules end."""
    return "llvm.func" in _op_names(program)


def _has_structure(program: bytes) -> bool:
    return any(name.startswith(_STRUCTURE) for name in _op_names(program))


def _op_names(program: bytes) -> set[str]:
    module = load(program)  # Its ops do not keep it alive.
    return {op.name for op in ops_in(module.operation)}


def _first_error(
    program: bytes, signature: Signature, inputs: Sequence[Sequence[Value]]
) -> tuple[InterpreterError | None, int]:
    """With the number of its input. A run that aborts, or takes too long, shows nothing."""
    try:
        with CONTEXT, ir.Location.unknown():
            entry, read = entry_in(module := load(program), signature), Program(module)
        kernel = entry.signature if isinstance(entry.signature, KernelSignature) else None
        sizes = {"grid": kernel.grid, "block": kernel.block} if kernel else {}
        for number, given in enumerate(inputs):
            arguments = all_arguments(entry, given)
            arguments = _lowered(entry.signature, arguments) if entry.is_lowered else arguments
            error = read.probe(entry.symbol, arguments, step_limit=_STEP_LIMIT, **sizes)
            if isinstance(error, UndefinedBehaviourError | NotCoveredError):
                return error, number
    except PassloomError as mismatch:
        return NotCoveredError(str(mismatch)), 0
    return None, 0


def _lowered(signature: Signature, arguments: Sequence[Value]) -> list[Any]:
    """Each sparse tensor as its buffers and its storage specifier."""
    lowered: list[Any] = []
    for parameter, value in zip(signature.parameters, arguments, strict=True):
        way = parameter.type.encoding and passing(parameter.type, has_runtime_library=False)
        if isinstance(way, SparseBuffers):
            buffers, specifier = way.parts(value)
            lowered += [*buffers, specifier]
        else:
            lowered.append(value)
    return lowered
