"""In the worker: reads a program, and runs one pass on it.

A program crosses between processes as bytecode, since text loses the attributes of some ops.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from mlir import ir

from passloom.pipeline.contexts import new_context
from passloom.pipeline.runner import Runner
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.steps import Step
from passloom.pipeline.tile_text import admit_tile_ops
from passloom_plugin.core.diagnostics import PassError, collect_diagnostics
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.traversal import blocks_of, ops_of, symbol_name
from passloom_plugin.dialects.known import load_dialects
from passloom_plugin.dialects.verifying import verify
from passloom_plugin.tiles.wrap import verification_errors

# Making a context costs more than most checks. Each new worker inherits this one unused.
CONTEXT = new_context()


@dataclass(frozen=True)
class Applied:
    program: bytes | None
    """None if the pass failed, or left IR that does not verify."""
    errors: tuple[Diagnostic, ...] = ()
    is_invalid: bool = False
    symbols: frozenset[str] = frozenset()
    """The names of its ops, in any module, if the pass changed it."""

    @property
    def is_refusal(self) -> bool:
        """Whether the pass chose to fail, as it may on a program that it does not support."""
        return not self.is_invalid and not any(error.fault for error in self.errors)


_latest: dict[bytes, ir.Module] = {}  # The next call mostly wants what the last one made.


def load(program: bytes) -> ir.Module:
    """The caller has the module to itself."""
    load_dialects(CONTEXT)
    return _latest.pop(program, None) or ir.Module.parse(program, CONTEXT)


def store(module: ir.Module) -> bytes:
    """The caller must not change the module afterwards."""
    _latest.clear()
    program = Source.of(module).content
    _latest[program] = module
    return program


def apply(program: bytes, step: Step) -> Applied:
    module = load(program)
    run = Runner(CONTEXT, verify_each=False).prepare([step])
    with collected_errors() as errors:
        try:
            run(module.operation)
        except (CompileError, SystemExit, KeyboardInterrupt):  # No Ctrl-C reaches a worker.
            return Applied(None, tuple(errors))
        if verification_errors(module.operation):
            with suppress(PassError), CONTEXT:
                admit_tile_ops(module.operation)  # A pass may build `arith` ops on tiles.
            if remaining := verification_errors(module.operation):
                return Applied(None, tuple(remaining), is_invalid=True)
        if (result := store(module)) == program:
            return Applied(program)
        try:
            verify(module.operation)
        except PassError as error:
            return Applied(None, (error.diagnostic,), is_invalid=True)
    return Applied(result, symbols=frozenset(_symbols(module.operation)))


def _symbols(module: ir.Operation) -> Iterator[str]:
    for op in (op for block in blocks_of(module) for op in ops_of(block)):
        if "sym_name" in op.attributes:
            yield symbol_name(op)
        if op.name.endswith(".module"):
            yield from _symbols(op)


@contextmanager
def collected_errors() -> Iterator[list[Diagnostic]]:
    """Remarks and warnings are dropped: they say nothing about the meaning of a program."""
    errors: list[Diagnostic] = []

    def keep(diagnostic: Diagnostic) -> None:
        if diagnostic.severity == "error":
            errors.append(diagnostic)

    with collect_diagnostics(CONTEXT, keep):
        yield errors
