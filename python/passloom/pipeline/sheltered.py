"""Runs a pipeline on a source, with MLIR's own passes in a child process, where they may abort."""

import functools
import itertools
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mlir import ir

from passloom.pipeline.contexts import free_dead_contexts, keep_while_in_use, new_context
from passloom.pipeline.isolation import in_child
from passloom.pipeline.parsing import parse, raising
from passloom.pipeline.progress import activity
from passloom.pipeline.runner import Runner
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.steps import Native, NestedSteps, Step
from passloom_plugin.core.diagnostics import collect_diagnostics, report
from passloom_plugin.core.errors import Diagnostic


def run_sheltered(source: Source, steps: Sequence[Step], shown: Source) -> ir.Module:
    """The child gets each stretch of native passes. Diagnostics quote the lines of `shown`."""
    free_dead_contexts()
    context, run_id = new_context(), uuid.uuid4()
    groups = itertools.groupby(_unmixed(steps), _is_native)
    stretches = [(is_native, list(group)) for is_native, group in groups]
    with raising(shown, context):
        # Every name and option is checked before any pass runs. Even that can abort.
        if native := [step for is_native, each in stretches if is_native for step in each]:
            in_child(_check, run_id, native)
        runner = Runner(context)
        actions = [runner.prepare([] if is_native else each) for is_native, each in stretches]

        def through_child(code: Source, native: list[Step]) -> ir.Module:
            outcome, diagnostics = in_child(_transform, run_id, code, native)
            for diagnostic in diagnostics:
                report(diagnostic)
            if isinstance(outcome, CompileError):
                raise outcome
            return keep_while_in_use(parse(outcome, context))

        if stretches and stretches[0][0]:
            module = through_child(source, stretches[0][1])
            del stretches[0], actions[0]
        elif source.may_crash_parser:
            module = through_child(source, [])
        else:
            module = keep_while_in_use(parse(source, context))
        for (is_native, stretch), action in zip(stretches, actions, strict=True):
            if is_native:
                module = through_child(Source.of(module), stretch)
            else:
                action(module.operation)
    return module


def _is_native(step: Step) -> bool:
    return (
        all(map(_is_native, step.steps))
        if isinstance(step, NestedSteps)
        else isinstance(step, Native)
    )


def _unmixed(steps: Iterable[Step]) -> Iterator[Step]:
    """Splits each nest that holds both Python passes and native ones."""
    for step in steps:
        if isinstance(step, NestedSteps) and step.steps:
            for _, group in itertools.groupby(_unmixed(step.steps), _is_native):
                yield NestedSteps(step.anchor, tuple(group))
        else:
            yield step


def _check(run_id: uuid.UUID, steps: list[Step]) -> None:
    with activity("MLIR's parser of pipelines"):
        Runner(_context_for(run_id)).prepare(steps)


def _transform(
    run_id: uuid.UUID, code: Source, steps: list[Step]
) -> tuple[Source | CompileError, list[Diagnostic]]:
    context, diagnostics = _context_for(run_id), list[Diagnostic]()
    try:
        with collect_diagnostics(context, diagnostics.append):
            module = parse(code, context)
            Runner(context).prepare(steps)(module.operation)
    except CompileError as error:
        return error, diagnostics
    return replace(Source.of(module), name="what MLIR's passes have made"), diagnostics


@functools.lru_cache(maxsize=1)
def _context_for(run_id: uuid.UUID) -> ir.Context:
    """A new context costs more than most passes, so the stretches of one run share theirs."""
    free_dead_contexts()
    return new_context()
