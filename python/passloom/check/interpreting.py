"""In the worker: runs a program on the reference interpreter."""

import functools
from collections.abc import Sequence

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


def run_interpreted(
    program: bytes,
    signature: Signature,
    inputs: Sequence[Sequence[Value]],
    step_limit: int,
    flips: int,
) -> list[tuple[Observation | InterpreterError, int]]:
    """Each input's outcome and count of ties, up to the first that is beyond the interpreter."""
    entry = _entry(program, signature)
    outcomes: list[tuple[Observation | InterpreterError, int]] = []
    for arguments in inputs:
        with breaking_ties(flips) as ties:
            try:
                outcomes.append((observe(_read(program), entry, arguments, step_limit), ties.count))
            except InterpreterError as error:
                outcomes.append((error, ties.count))
                if isinstance(error, LimitError | NotCoveredError):
                    break
    return outcomes


def observe(
    program: Program, entry: EntryPoint, arguments: Sequence[Value], step_limit: int
) -> Observation:
    if entry.is_lowered:
        raise NotCoveredError("the signature is lowered")
    kernel = entry.signature if isinstance(entry.signature, KernelSignature) else None
    parameters = entry.signature.parameters[len(entry.launch_sizes) :]
    arguments = [
        _packed(value, each.type) for value, each in zip(arguments, parameters, strict=True)
    ]
    outcome = program.run(
        entry.symbol,
        [*entry.launch_sizes, *arguments],
        step_limit=step_limit,
        grid=kernel.grid if kernel else None,
        block=kernel.block if kernel else None,
    )
    first = len(entry.launch_sizes)
    buffers = {number - first: buffer for number, buffer in outcome.buffers.items()}
    return Observation(outcome.results, buffers, outcome.globals, outcome.printed, is_native=False)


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
