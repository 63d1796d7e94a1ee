"""The search for the guilty pass, with a judge that only knows its answers."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import Mock

from passloom.check.baseline import Baseline
from passloom.check.blame import blame
from passloom.check.comparison import Difference
from passloom.check.judging import Judgement, Mismatch


@dataclass
class HangsWhenLowered:
    """The programs from number 20 on must run natively, where the original hangs too."""

    baselines: list
    executor: Mock = field(default_factory=Mock)
    timed_out: list = field(default_factory=list)

    def judge(self, program, *, native):
        if program < 20:
            return Judgement()
        self.timed_out.append(program)
        return Judgement(obstacles={"kernel": "the original hangs too"}, in_doubt={"kernel"})


def test_a_hang_of_the_lowering_is_not_waited_for_after_every_pass():
    baseline = Baseline(Mock(), Mock(), Mock())
    hang = Mismatch(baseline, Mock(), Difference("the program hangs", "hangs", ()), is_native=True)
    stages = [SimpleNamespace(program=number, made_by=number) for number in range(1, 74)]
    judge = HangsWhenLowered([baseline])
    suspects, _ = blame(judge, stages, hang, native=False)
    assert suspects == list(range(20, 74))
    assert len(judge.timed_out) <= 7
