"""Tries a function on long series of inputs, once its usual ones have shown no difference."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from passloom.check.baseline import Baseline, measure
from passloom.check.execution import Fate, fate_of
from passloom.check.inputs.recipes import Input
from passloom.check.inputs.series import Arguments, Series, series_for
from passloom.check.judging import Judge, Judgement, Mismatch
from passloom.check.sifting import Sieve
from passloom.check.survey import Survey, Traits, landmarks_in
from passloom.check.values import overlapping

_FIRST_BATCH, _LARGEST_BATCH = 64, 4096
_MOST_SUSPECTS = 24  # Of one series. Ties, or rounding, may explain any number of them.


@dataclass
class Swept:
    count: int = 0
    """Of the inputs on which both programs ran and agreed."""
    is_exhaustive: bool = False
    mismatch: Mismatch | None = None


def sweep(
    found: Survey, judge: Judge, program: bytes, judgement: Judgement, seed: int
) -> dict[str, Swept]:
    """By the name of the function, up to the first that has a mismatch."""
    swept, all_traits = {}, {each.name: each.traits for each in found.functions}
    for baseline in filter(_suits, judge.baselines):
        if (name := baseline.signature.name) in judgement.obstacles:
            continue
        traits, is_compiled = all_traits[name], name in judgement.native
        if traits.only_calculates and not is_compiled:
            brought = judge.executor.call(landmarks_in, program, name).value
            traits = replace(traits, landmarks=traits.landmarks + brought)
        swept[name] = _Sweep(judge, baseline, program, is_compiled).run(traits, seed)
        if swept[name].mismatch:
            break
    return swept


def _suits(baseline: Baseline) -> bool:
    """Its inputs must be made up, and its original interpreted and steady."""
    is_steady = all(fate_of(case.run) is not Fate.UNSTABLE for case in baseline.skipped)
    return is_steady and not any(c.input.is_given or c.run.is_native for c in baseline.cases)


@dataclass(frozen=True)
class _Sweep:
    judge: Judge
    baseline: Baseline
    program: bytes
    is_compiled: bool
    """Whether the program ran as native code on the usual inputs."""

    def run(self, traits: Traits, seed: int) -> Swept:
        swept = Swept()
        for series in series_for(
            self.baseline.signature, traits, seed, is_compiled=self.is_compiled
        ):
            before = swept.count
            is_complete = self._run_series(series, swept)
            if swept.mismatch:
                break
            if series.is_exhaustive and is_complete:  # The earlier series were part of it.
                swept = Swept(swept.count - before, is_exhaustive=True)
        return swept

    def _run_series(self, series: Series, swept: Swept) -> bool:
        """Whether every input on which the original is defined was compared."""
        baseline, executor = self.baseline, self.judge.executor
        native = executor.compiled(self.program) if self.is_compiled else None
        sieve = Sieve(
            self.judge.original,
            self.program,
            baseline.signature,
            baseline.tolerance,
            native,
            series.steps_for_one,
        )
        steps, suspects, is_complete = series.steps, 0, True
        for batch in _batches(series.inputs):
            while batch:
                sifted = executor.sift(sieve, batch, steps)
                steps, swept.count = steps - sifted.steps, swept.count + sifted.agreed
                is_complete &= not sifted.skipped
                if sifted.suspect is None:
                    break
                is_complete &= self._examine(Input(series.name, batch[sifted.suspect]), swept)
                batch, suspects = batch[sifted.suspect + 1 :], suspects + 1
                if swept.mismatch or suspects == _MOST_SUSPECTS:
                    return False
            if steps < 0:
                return False
        return is_complete

    def _examine(self, given: Input, swept: Swept) -> bool:
        """Whether the input could be judged."""
        judge, usual = self.judge, self.baseline
        blank = replace(usual, cases=[], skipped=[])
        baseline = measure(
            blank, [[replace(given, is_extreme=True)]], judge.original, judge.executor
        )
        judgement = replace(judge, baselines=[baseline]).judge(
            self.program, native=self.is_compiled
        )
        mismatch = judgement.mismatch
        # A guard may refuse buffers that overlap, which is no wrong answer.
        if mismatch and not (overlapping(given.arguments) and mismatch.is_failed_assertion):
            swept.mismatch = mismatch
        is_judged = bool(baseline.cases) and not (mismatch or judgement.obstacles)
        swept.count += is_judged
        return is_judged


def _batches(inputs: Iterator[Arguments]) -> Iterator[list[Arguments]]:
    size = _FIRST_BATCH
    while batch := list(itertools.islice(inputs, size)):
        yield batch
        size = min(4 * size, _LARGEST_BATCH)
