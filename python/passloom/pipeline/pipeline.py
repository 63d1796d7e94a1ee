"""The pipelines of `passloom-opt`, from Python."""

from collections.abc import Sequence
from pathlib import Path

from mlir import ir

from passloom.interrupts import holding_interrupts
from passloom.pipeline.parsing import failing_as, raising
from passloom.pipeline.runner import Runner
from passloom.pipeline.sheltered import run_sheltered
from passloom.pipeline.source import Source
from passloom.pipeline.steps import MODULE, NestedSteps, Step, expand
from passloom.pipeline.tile_text import admit_tile_ops
from passloom_plugin.core.passes import Pass, PassGroup
from passloom_plugin.dialects.known import load_dialects
from passloom_plugin.dialects.verifying import verify


class Pipeline:
    """Passes to run on a module, given as pipeline text, as instances, or as a mix of both."""

    def __init__(self, *passes: str | Pass | PassGroup) -> None:
        self._steps = top_level(list(expand(passes)))

    def __str__(self) -> str:
        return str(NestedSteps(MODULE, self._steps))

    def __repr__(self) -> str:
        return f"Pipeline({str(self)!r})"

    def run(self, source: str | Path | ir.Module) -> ir.Module:
        """Returns the transformed module. A `Module` is changed in place.

        Raises `CompileError` if a pass fails, or if a native one crashes on text or a file.
        Remarks go to the `passloom` logger.
        """
        with holding_interrupts():
            if isinstance(source, ir.Module):
                return self._run_in_place(source)
            code = Source.of(source)
            return run_sheltered(code, self._steps, code)

    def _run_in_place(self, source: ir.Module) -> ir.Module:
        context = source.context
        load_dialects(context)
        was_threaded = context.get_num_threads() > 1
        context.enable_multithreading(False)
        try:
            with raising(Source(b"", "<module>"), context):
                run = Runner(context).prepare(self._steps)
                with failing_as("the module is invalid"):
                    admit_tile_ops(source.operation)
                    verify(source.operation)
                run(source.operation)
        finally:
            context.enable_multithreading(was_threaded)
        return source


Passes = str | Step | PassGroup | Pipeline | Sequence[str | Step | PassGroup]


def steps_in(passes: Passes) -> tuple[Step, ...]:
    """For an argument that takes what `Pipeline` takes, or a `Pipeline`."""
    if isinstance(passes, Pipeline):
        return passes._steps
    items = passes if isinstance(passes, Sequence) and not isinstance(passes, str) else [passes]
    return top_level(list(expand(items)))


def top_level(steps: list[Step]) -> tuple[Step, ...]:
    """`builtin.module(...)` around everything names the module itself, as it does for mlir-opt."""
    match steps:
        case [NestedSteps("builtin.module" | "any", inner)]:
            return inner
    return tuple(steps)
