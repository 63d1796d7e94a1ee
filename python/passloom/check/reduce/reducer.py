"""Ties the search to the checker: a smaller example must fail as the first one did."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from mlir import ir

from passloom.check.reduce.candidates import Example, normalized
from passloom.check.reduce.draft import runs
from passloom.check.reduce.search import shrink
from passloom.check.transforming import single_passes
from passloom.check.trial import Settings, Symptom, Trial
from passloom.check.verdict import Kind, Verdict
from passloom.pipeline.source import Source
from passloom.pipeline.steps import Step
from passloom.workers import Worker
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.passes import Pass


class UnsteadyError(PassloomError):
    """A failure comes and goes, so no smaller example could be trusted."""


@dataclass(frozen=True)
class Failure:
    example: Example
    trial: Trial
    verdict: Verdict
    seed: int
    """For the arguments that the example does not fix."""
    is_runnable: bool
    """Whether the program has a meaning, so that a mended pass will get the verdict "same"."""


class Reducer(AbstractContextManager["Reducer"]):
    """It keeps one process for checking and one for editing."""

    def __init__(self, settings: Settings) -> None:
        self._checker = settings.new_checker()
        self._editor = Worker([normalized.__module__], knows_dialects=True)
        self._editor.start()

    def __exit__(self, *exception: object) -> None:
        self._checker.close()
        self._editor.close()

    def failure(self, source: Source, trial: Trial, verdict: Verdict, seed: int = 0) -> Failure:
        """What a failing check of `source` comes to, before any reduction."""
        text = self._editor.call(normalized, source).value
        example = Example(text, verdict.entry, verdict.arguments)
        failure = Failure(example, trial, verdict, seed, is_runnable=True)
        return replace(failure, is_runnable=self._has_meaning(failure))

    def reduce(self, failure: Failure) -> Iterator[Failure]:
        """Yields the best so far after every try, so that the caller may stop at any time."""
        self._best = failure
        if not (self._accepts(replace(failure, seed=0)) or self._accepts(failure)):
            raise UnsteadyError("not reduced, as the failure did not recur on a second try")

        def test(example: Example) -> Example | None:
            return (
                self._best.example if self._accepts(replace(self._best, example=example)) else None
            )

        yield self._best
        yield from self._drop_passes()
        steps = None
        while steps != self._best.trial.steps:
            steps = self._best.trial.steps
            for _ in shrink(self._best.example, test, self._editor):
                yield self._best
            yield from self._drop_passes()  # The small program may need fewer than the large one.

    def _drop_passes(self) -> Iterator[Failure]:
        is_shorter = True
        while is_shorter:
            start, is_shorter = self._best, False
            for steps in _shorter(start.trial.steps, start.verdict.guilty_pass):
                is_shorter = self._accepts(replace(start, trial=replace(start.trial, steps=steps)))
                yield self._best
                if is_shorter:
                    break

    def _accepts(self, candidate: Failure) -> bool:
        """Makes `candidate` the best, if it has the symptom of the verdict that it inherits."""
        try:
            verdict = self._check(candidate, candidate.trial.steps, native=candidate.trial.native)
            example = replace(candidate.example, entry=verdict.entry, arguments=verdict.arguments)
            checked = replace(candidate, example=example, verdict=verdict)
            if Symptom.of(verdict) != Symptom.of(candidate.verdict):
                return False
            if candidate.is_runnable and not self._has_meaning(checked):
                return False
        except PassloomError:  # The edit has left arguments that do not fit.
            return False
        self._best = checked
        return True

    def _has_meaning(self, failure: Failure) -> bool:
        if failure.verdict.kind is Kind.DIFFERENT:
            return True
        return self._check(failure, (_Nothing(),), native=False).kind is Kind.SAME

    def _check(self, failure: Failure, steps: tuple[Step, ...], *, native: bool) -> Verdict:
        example = failure.example
        return self._checker.check(
            example.text,
            steps,
            entry=example.entry,
            arguments=None if example.arguments is None else [example.arguments],
            seed=failure.seed,
            native=native,
        )


class _Nothing(Pass):
    """With this pass, a check only runs the program."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", "nothing")

    def run(self, root: ir.Operation) -> None:
        pass


def _shorter(steps: tuple[Step, ...], guilty: str | None) -> Iterator[tuple[Step, ...]]:
    """Pipelines that still have a pass of the guilty name: it alone, then all up to it, first."""
    passes = single_passes(steps)
    singles = tuple(each.step for each in passes)
    places = {number for number, each in enumerate(passes) if each.name == guilty}
    options = [range(at, at + 1) for at in sorted(places)] + [
        range(at + 1) for at in sorted(places)
    ]
    others = ([n for n in range(len(passes)) if n not in run] for run in runs(len(passes)))
    for kept in [*options, *others]:
        if len(kept) < len(passes) and places.intersection(kept):
            yield tuple(singles[number] for number in kept)
