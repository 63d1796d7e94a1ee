"""In the worker: runs a program on the reference interpreter."""

import functools
from collections.abc import Callable, Sequence

from mlir import ir

from passloom.check.comparison import Observation
from passloom.check.entries import EntryPoint, entry_in
from passloom.check.interpreter import InterpreterError, LimitError, NotCoveredError, Program
from passloom.check.interpreter.ties import breaking_ties
from passloom.check.programs import CONTEXT, load
from passloom.check.signatures import KernelSignature
from passloom.check.values import PackedValue, SparseValue, Value
from passloom.runtime.signature import DataType, Signature
from passloom.storage.packing import pack

Interpreted = tuple[Observation | InterpreterError, int]
"""How a run ended, and the number of its ties."""


def run_interpreted(
    program: bytes,
    signature: Signature,
    inputs: Sequence[Sequence[Value]],
    step_limit: int,
    flips: int,
) -> list[Interpreted]:
    """Up to the first input that is beyond the interpreter."""
    run, outcomes = interpreter_for(program, signature, flips), []
    for arguments in inputs:
        outcomes.append(run(arguments, step_limit))
        if isinstance(outcomes[-1][0], LimitError | NotCoveredError):
            break
    return outcomes


def interpreter_for(
    program: bytes, signature: Signature, flips: int = 0
) -> Callable[[Sequence[Value], int], Interpreted]:
    """It takes the arguments, and the most steps."""
    entry = _entry(program, signature)
    if entry.is_lowered:  # Such a program is long, and reading it would be in vain.
        return lambda arguments, step_limit: (NotCoveredError("the signature is lowered"), 0)
    read = _read(program)

    def run(arguments: Sequence[Value], step_limit: int) -> Interpreted:
        with breaking_ties(flips) as ties:
            try:
                return observe(read, entry, arguments, step_limit), ties.count
            except InterpreterError as error:
                return error, ties.count

    return run


def observe(
    program: Program, entry: EntryPoint, arguments: Sequence[Value], step_limit: int
) -> Observation:
    kernel = entry.signature if isinstance(entry.signature, KernelSignature) else None
    parameters = entry.signature.parameters[len(entry.launch_sizes) :]
    arguments = [
        _packed(value, each.type) for value, each in zip(arguments, parameters, strict=True)
    ]
    ran = program.run(
        entry.symbol,
        [*entry.launch_sizes, *arguments],
        step_limit=step_limit,
        grid=kernel.grid if kernel else None,
        block=kernel.block if kernel else None,
    )
    first = len(entry.launch_sizes)
    buffers = {number - first: buffer for number, buffer in ran.buffers.items()}
    return Observation(
        ran.results,
        buffers,
        ran.globals,
        ran.printed,
        is_native=False,
        steps=ran.steps,
        homes=ran.homes,
        unordered_lines=ran.unordered_lines,
    )


def _packed(value: Value, declared: DataType) -> Value:
    """So that the loops over a `#loom.format` read the buffers that a kernel would get."""
    encoding = declared.encoding
    if encoding is None or encoding.is_upstreams or type(value) is not SparseValue:
        return value
    entries = value.shape, encoding, list(value.coordinates.T), value.values
    return PackedValue(
        value.shape, value.coordinates, value.values, functools.partial(pack, *entries)
    )


@functools.lru_cache(maxsize=4)
def _entry(program: bytes, signature: Signature) -> EntryPoint:
    with CONTEXT, ir.Location.unknown():
        return entry_in(_module(program), signature)


@functools.lru_cache(maxsize=2)
def _read(program: bytes) -> Program:
    with CONTEXT:
        return Program(_module(program))


_module = functools.lru_cache(maxsize=2)(load)
