"""Finds the first pass after which a program differs."""

from collections.abc import Sequence
from dataclasses import replace

from passloom.check.judging import Judge, Mismatch
from passloom.check.transforming import SinglePass, Stage

_FEW = 4


def blame(
    judge: Judge, stages: Sequence[Stage], mismatch: Mismatch, *, native: bool
) -> tuple[list[SinglePass], Mismatch]:
    """`mismatch` is that of the last stage. Returns the suspects, and how the last of them fails.

    There are several if the programs between them cannot be run.
    """
    judge.executor.drop_native_code()
    native = native and mismatch.is_native
    one_input = replace(
        judge, baselines=[replace(mismatch.baseline, cases=[mismatch.case], skipped=[])]
    )
    sound, guilty = 0, len(stages)
    untried = list(range(1, len(stages)))
    while untried := [each for each in untried if sound < each < guilty]:
        # A later pass may undo a fault, so the few are tried in order, and only the many halved.
        number = untried.pop(len(untried) // 2 if len(untried) > _FEW else 0)
        judge.executor.drop_native_code()
        judgement = one_input.judge(stages[number - 1].program, native=native)
        if judgement.mismatch is not None:
            guilty, mismatch = number, judgement.mismatch
        elif not judgement.obstacles and one_input.baselines[0].cases:
            sound = number
        elif judgement.in_doubt and mismatch.is_hang:
            # The original hangs too once it is lowered: each later try would only time out twice.
            untried = [each for each in untried if each < number]
    # A pass before those may fail on another input.
    if sound and (earlier := judge.judge(stages[sound - 1].program, native=native).mismatch):
        return blame(judge, stages[:sound], earlier, native=native)
    return [stage.made_by for stage in stages[sound:guilty]], mismatch
