"""Parses a source, and turns the diagnostics of a context into errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlir import ir

from passloom.pipeline.limits import check_text
from passloom.pipeline.progress import activity
from passloom.pipeline.source import UNNAMED, CompileError, Source
from passloom.pipeline.tile_syntax import respell
from passloom.pipeline.tile_text import parse_with_tile_ops
from passloom_plugin.core.diagnostics import PassError, collect_diagnostics, report
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.dialects.known import load_dialects, users_irdl
from passloom_plugin.dialects.verifying import explain, refuse_custom_syntax, verify

MLIRError: type[Exception] = ir.MLIRError  # type: ignore[attr-defined]


@activity("MLIR's parser")
def parse(source: Source, context: ir.Context) -> ir.Module:
    """An `arith` or `math` op on tiles comes out as a `loom.tile_map`."""
    load_dialects(context)
    with failing_as(f"cannot parse {source.name}"):
        module = _parse(source, context)
        verify(module.operation)
    return module


def _parse(source: Source, context: ir.Context) -> ir.Module:
    if source.lines:
        check_text(source.content, source.name, context)
    with suppress(MLIRError):
        return _parse_valid(source, context)
    refuse_custom_syntax(source.content, context)
    if users_irdl(context):
        explain(source.content)
    content = respell(source.content) if source.lines else source.content
    return parse_with_tile_ops(content, source.name if source.is_file else UNNAMED, context)


def _parse_valid(source: Source, context: ir.Context) -> ir.Module:
    """Reports nothing if it fails, as ops on tiles may be all that is wrong."""
    warnings: list[Diagnostic] = []
    with collect_diagnostics(context, warnings.append):
        if source.is_file:
            module = ir.Module.parseFile(source.name, context)
        else:
            module = ir.Module.parse(source.content, context)
    for warning in warnings:
        report(warning)
    return module


@contextmanager
def raising(
    source: Source, context: ir.Context, kept: list[Diagnostic] | None = None
) -> Iterator[None]:
    """Gathers errors into the `CompileError` that follows them. Remarks are logged, or `kept`."""
    gathered = [] if kept is None else kept

    def handle(diagnostic: Diagnostic) -> None:
        if diagnostic.severity == "error" or kept is not None:
            gathered.append(diagnostic)
        else:
            source.log(diagnostic)

    try:
        with collect_diagnostics(context, handle):
            yield
    except CompileError as failure:
        raise source.error(str(failure), gathered) from failure.__cause__


@contextmanager
def failing_as(summary: str) -> Iterator[None]:
    """For work outside a pass. Its error is reported, and followed by a `CompileError`."""
    try:
        yield
    except (PassError, MLIRError) as error:
        if isinstance(error, PassError):
            report(error.diagnostic)
        raise CompileError(summary) from error.__cause__
