"""Compares a transformed program with the baselines of the original."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from passloom.check.baseline import Baseline, Case
from passloom.check.comparison import Difference, Observation, Tolerance, first_difference
from passloom.check.execution import Executor, Fate, Run, Stop, fate_of
from passloom.check.stability import is_unstable
from passloom.check.values import Value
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
        self.executor.drop_native_code()
        for baseline, case, run in self._runs(program, native):
            name = baseline.signature.name
            if run.is_native:
                judgement.native.add(name)
            if isinstance(run, Stop) and run.fate is Fate.CANNOT_RUN:
                judgement.obstacles.setdefault(name, run.reason)
            elif difference := self._difference(baseline.signature, case, run):
                if excuse := self._excuse(baseline, case, run, program):
                    judgement.obstacles.setdefault(name, excuse)
                elif case in baseline.cases:
                    judgement.mismatch = Mismatch(
                        baseline.signature, case, difference, run.is_native
                    )
                    break
        return judgement

    def _runs(self, program: bytes, native: bool) -> Iterator[tuple[Baseline, Case, Run]]:
        """Native ones come last, as they cost more and can spoil the worker."""
        to_compile = []
        for baseline in self.baselines:
            cases = rest = list(baseline.cases)
            while rest:
                inputs = [case.input.arguments for case in rest]
                runs = self.executor.interpret(program, baseline.signature, inputs, _STEP_LIMIT)
                is_beyond = fate_of(runs[-1]) in (Fate.NOT_COVERED, Fate.TOO_LONG)
                for case, run in zip(rest, runs[:-1] if is_beyond else runs, strict=False):
                    yield baseline, case, run
                    rest = rest[1:]
                if is_beyond:
                    break
            to_compile += [(baseline, case) for case in (cases if native else rest)]
        for baseline, case in to_compile:
            if case in baseline.cases:
                call = (baseline.signature, case.input.arguments)
                yield baseline, case, self.executor.run_natively(program, *call)

    def _difference(self, signature: Signature, case: Case, after: Run) -> Difference | None:
        name, before = f"@{signature.name}", case.run
        if isinstance(before, Stop):
            if isinstance(after, Stop):
                return None
            return Difference("lost assertion", f"lets {name} pass an assertion", (before.reason,))
        if isinstance(after, Stop):
            cause, effect = _EFFECTS[after.fate]
            return Difference(cause, effect.format(name), (after.reason,))
        is_strict = case.input.is_given or case.input.is_extreme or not signature.parameters
        tolerance = replace(self.tolerance, blurs_overflow=not is_strict)
        return first_difference(before, after, signature, tolerance, case.input.arguments)

    def _excuse(self, baseline: Baseline, case: Case, run: Run, program: bytes) -> str | None:
        """Why a difference leaves the function unjudged. An unfair input only gets skipped."""
        if isinstance(run, Observation) and self._is_unfair(baseline.signature, case):
            baseline.cases.remove(case)
            baseline.skipped.append(Case(case.input, Stop(Fate.UNSTABLE, "")))
            return None if baseline.finishes else "it differs, but only where rounding decides"
        if not run.is_native or case.run.is_native or not self.executor.needs_lowering(program):
            return None
        # If the original goes wrong too when it is compiled, the passes are not shown at fault.
        control = self.executor.run_natively(
            self.original, baseline.signature, case.input.arguments
        )
        if fate_of(control) is Fate.CANNOT_RUN:
            return None
        difference = self._difference(baseline.signature, case, control)
        if difference is None:
            return None
        return "\n".join(
            [
                f"the lowering to native code {difference.effect}, as it does without them",
                *difference.details,
                "'passloom-check --loom-lower' names the pass at fault",
            ]
        )

    def _is_unfair(self, signature: Signature, case: Case) -> bool:
        def run(arguments: Sequence[Value]) -> Run:
            if case.run.is_native:
                return self.executor.run_natively(self.original, signature, arguments)
            return self.executor.interpret(self.original, signature, [arguments], _STEP_LIMIT)[0]

        return (
            isinstance(case.run, Observation)
            and not case.input.is_given
            and is_unstable(run, case.input.arguments, case.run, signature, self.tolerance)
        )
