"""Compares a transformed program with the baselines of the original."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from passloom.check.baseline import Baseline, Case
from passloom.check.comparison import Difference, Observation, Tolerance, first_difference
from passloom.check.execution import Executor, Fate, Run, Stop
from passloom.runtime.signature import Signature

# Past this many steps, compiling is quicker.
_STEP_LIMIT = 500_000

_EFFECTS = {
    Fate.UNDEFINED: ("undefined behaviour", "gives {} undefined behaviour"),
    Fate.ASSERTED: ("failed assertion", "makes {} fail an assertion"),
    Fate.OVERFLOWED: ("index overflow", "makes {} outgrow an index width"),
    Fate.CRASHED: ("the program crashes", "makes {} go wrong as native code"),
    Fate.HUNG: ("the program hangs", "keeps {} from finishing"),
}


@dataclass(frozen=True)
class Mismatch:
    signature: Signature
    case: Case
    difference: Difference
    is_native: bool


@dataclass
class Judgement:
    mismatch: Mismatch | None = None
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a function could not be compared, by its name."""
    native: set[str] = field(default_factory=set)
    """The functions that ran as native code."""


@dataclass(frozen=True)
class Judge:
    original: bytes
    baselines: Sequence[Baseline]
    executor: Executor
    tolerance: Tolerance

    def judge(self, program: bytes, *, native: bool) -> Judgement:
        """With `native`, what the interpreter finds to be the same is compiled and run too."""
        judgement = Judgement()
        to_compile = []
        self.executor.drop_native_code()
        for baseline in self.baselines:
            signature, is_covered = baseline.signature, True
            for case in baseline.cases:
                fate = None
                if is_covered:
                    arguments = case.input.arguments
                    run = self.executor.interpret(program, signature, arguments, _STEP_LIMIT)
                    fate = run.fate if isinstance(run, Stop) else None
                    is_covered = fate not in (Fate.NOT_COVERED, Fate.TOO_LONG)
                if is_covered and self._settles(judgement, signature, case, run):
                    return judgement
                if native or not is_covered:
                    to_compile.append((signature, case))
        for signature, case in to_compile:
            if signature.name not in judgement.obstacles:
                run = self.executor.run_natively(program, signature, case.input.arguments)
                judgement.native.add(signature.name)
                if self._settles(judgement, signature, case, run):
                    self._rule_out_the_lowering(judgement, program)
                if judgement.mismatch:
                    break
        return judgement

    def _settles(self, judgement: Judgement, signature: Signature, case: Case, run: Run) -> bool:
        if isinstance(run, Stop) and run.fate is Fate.CANNOT_RUN:
            judgement.obstacles[signature.name] = run.reason
        elif difference := self._difference(signature, case.run, run):
            judgement.mismatch = Mismatch(signature, case, difference, run.is_native)
        return judgement.mismatch is not None

    def _difference(self, signature: Signature, before: Run, after: Run) -> Difference | None:
        name = f"@{signature.name}"
        if isinstance(before, Stop):
            if isinstance(after, Stop):
                return None
            return Difference("lost assertion", f"lets {name} pass an assertion", (before.reason,))
        if isinstance(after, Stop):
            cause, effect = _EFFECTS[after.fate]
            return Difference(cause, effect.format(name), (after.reason,))
        return first_difference(before, after, signature, self.tolerance)

    def _rule_out_the_lowering(self, judgement: Judgement, program: bytes) -> None:
        """If the original goes just as wrong when compiled, the passes are not shown at fault."""
        found = judgement.mismatch
        assert found is not None
        signature, case = found.signature, found.case
        if case.run.is_native or not self.executor.needs_lowering(program):
            return
        control = self.executor.run_natively(self.original, signature, case.input.arguments)
        if not isinstance(control, Observation) and control.fate is Fate.CANNOT_RUN:
            return
        if difference := self._difference(signature, case.run, control):
            judgement.mismatch = None
            judgement.obstacles[signature.name] = "\n".join(
                [
                    f"the lowering to native code {difference.effect}, even without these passes",
                    *difference.details,
                    "'passloom-check --loom-lower' names the pass at fault",
                ]
            )
