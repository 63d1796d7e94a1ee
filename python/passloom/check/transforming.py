"""Runs a pipeline one pass at a time, and keeps the program after each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from passloom.check.execution import Executor, last_words
from passloom.check.native.threads import in_small_chunks
from passloom.check.programs import Applied, apply
from passloom.check.verdict import Kind, Verdict
from passloom.pipeline.pipeline import Passes, steps_in
from passloom.pipeline.source import Source, with_our_advice
from passloom.pipeline.steps import Native, NestedSteps, Step
from passloom.workers import WorkerFailedError, WorkerTimeoutError
from passloom_plugin.core.errors import Diagnostic, PassloomError


@dataclass(frozen=True)
class SinglePass:
    name: str
    step: Step
    """The pass, inside any nests that it runs in."""
    number: int = 1
    count: int = 1

    def __str__(self) -> str:
        return f"'{self.name}'" + (
            f" (pass {self.number} of {self.count})" if self.count > 1 else ""
        )


@dataclass(frozen=True)
class Stage:
    made_by: SinglePass
    program: bytes
    symbols: frozenset[str]


def single_passes(passes: Passes) -> list[SinglePass]:
    found = list(_flattened(steps_in(passes)))
    if not found:
        raise PassloomError("there is nothing to check: name at least one pass")
    return [replace(each, number=n, count=len(found)) for n, each in enumerate(found, 1)]


def _flattened(steps: Iterable[Step]) -> Iterator[SinglePass]:
    for step in steps:
        if isinstance(step, NestedSteps):
            for inner in _flattened(step.steps):
                yield SinglePass(inner.name, NestedSteps(step.anchor, (inner.step,)))
        else:
            yield SinglePass(step.name, in_small_chunks(step))


def transform(
    program: bytes, passes: Sequence[SinglePass], executor: Executor, source: Source
) -> tuple[list[Stage], Verdict | None]:
    """A stage for each pass that changes the program, up to any that breaks, and its verdict."""
    stages: list[Stage] = []
    for each in passes:
        try:
            applied = executor.call(apply, program, each.step).value
        except WorkerFailedError as error:
            return stages, _died(each, error)
        if applied.program is None:
            verdict = _failed(each, applied, source)
            is_native_refusal = applied.is_refusal and isinstance(each.step, Native)
            if is_native_refusal and _runs_on_functions(each.step, program, executor):
                hint = f"try --pass-pipeline='builtin.module(func.func({each.step}))'"
                verdict = replace(verdict, details=(*verdict.details, hint))
            return stages, verdict
        if applied.program != program:
            program = applied.program
            stages.append(Stage(each, program, applied.symbols))
    return stages, None


def _runs_on_functions(step: Step, program: bytes, executor: Executor) -> bool:
    """Some of MLIR's passes take any kind of function, and say so only when they meet a module."""
    nested = NestedSteps("func.func", (step,))
    try:
        return executor.call(apply, program, nested).value.program is not None
    except PassloomError:
        return False


def _died(culprit: SinglePass, error: WorkerFailedError) -> Verdict:
    what, *stderr = last_words(error).splitlines()
    if isinstance(error, WorkerTimeoutError):
        return Verdict(Kind.HUNG, f"{culprit} {what}", (), "does not finish", culprit.name)
    fatal = re.search(r"Assertion `.*' failed|LLVM ERROR: .*", error.stderr)
    cause = fatal[0] if fatal else what
    return Verdict(Kind.CRASHED, f"{culprit} {what}", tuple(stderr), _general(cause), culprit.name)


def _failed(culprit: SinglePass, applied: Applied, source: Source) -> Verdict:
    details = tuple(source.render(source.locate(_brief(each))) for each in applied.errors)
    cause = _general(applied.errors[0].message) if applied.errors else "fails"
    if applied.is_refusal:
        return Verdict(Kind.UNKNOWN, f"{culprit} refuses the program", details, cause)
    if applied.is_invalid:
        summary = f"{culprit} leaves IR that does not verify"
        return Verdict(Kind.INVALID, summary, details, cause, culprit.name)
    lacks_memory = any(error.fault == "memory" for error in applied.errors)
    what = "ran out of memory" if lacks_memory else "stops on a bug in its own code"
    return Verdict(Kind.CRASHED, f"{culprit} {what}", details, cause, culprit.name)


def _brief(error: Diagnostic) -> Diagnostic:
    """MLIR's note with the current op may hold a whole function."""
    notes = (replace(note, message=note.message.partition("\n")[0][:300]) for note in error.notes)
    return replace(with_our_advice(error), notes=tuple(notes))


def _general(message: str) -> str:
    """Without what varies from one program to the next: types, values and numbers."""
    first_line = message.partition("\n")[0]
    return re.sub(r"\s*[!#%]?\w[\w.]*<.*>|\b(?:[if]\d+|index)\b|-?\d+", "_", first_line)
