"""Compares a transformed program with the baselines of the original."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

from passloom.check.baseline import Baseline, Case
from passloom.check.comparison import (
    Difference,
    Observation,
    changed_patterns,
    copied_results,
    differences,
)
from passloom.check.execution import Executor, Fate, Run, Stop, fate_of
from passloom.check.interpreter.ties import FLIP_ALL, MOST_ENUMERATED, other_flips
from passloom.check.stability import unstable_parts
from passloom.check.values import Value

# Past this many steps, compiling is quicker.
_STEP_LIMIT = 500_000

_EFFECTS = {
    Fate.UNDEFINED: ("undefined behaviour", "gives {} undefined behaviour"),
    Fate.RACES: ("race or false fact", "gives {} a race or a false fact"),
    Fate.ASSERTED: ("failed assertion", "makes {} fail an assertion"),
    Fate.OVERFLOWED: ("index overflow", "makes {} outgrow an index width"),
    Fate.CRASHED: ("the program crashes", "makes {} go wrong as native code"),
    Fate.HUNG: ("the program hangs", "keeps {} from finishing"),
}
_REMARKS = {"stores other entries": changed_patterns, "returns a copy": copied_results}


@dataclass(frozen=True)
class Mismatch:
    baseline: Baseline
    case: Case
    difference: Difference
    is_native: bool

    @property
    def is_failed_assertion(self) -> bool:
        return self.difference.cause == _EFFECTS[Fate.ASSERTED][0]

    @property
    def is_hang(self) -> bool:
        return self.difference.cause == _EFFECTS[Fate.HUNG][0]


@dataclass
class Judgement:
    mismatch: Mismatch | None = None
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a function could not be compared, by its name."""
    native: dict[str, int] = field(default_factory=dict)
    """The functions that ran as native code, each with the most threads that it had."""
    remarks: dict[str, str] = field(default_factory=dict)
    """The changes that leave all values as they are, each with an example."""
    in_doubt: set[str] = field(default_factory=set)
    """Those that differ, perhaps through the fault of the lowering to native code."""

    def record(self, name: str, case: Case, run: Run) -> None:
        if run.is_native:
            threads = run.threads if isinstance(run, Observation) else 1
            self.native[name] = max(self.native.get(name, 1), threads)
        if isinstance(case.run, Observation) and isinstance(run, Observation):
            for remark, find in _REMARKS.items():
                for change in find(case.run, run):
                    example = f"on the input '{case.input.name}', {change}"
                    self.remarks.setdefault(f"@{name} {remark}", example)


@dataclass(frozen=True)
class Judge:
    original: bytes
    baselines: Sequence[Baseline]
    executor: Executor

    def judge(self, program: bytes, *, native: bool) -> Judgement:
        """With `native`, what the interpreter finds to be the same is compiled and run too."""
        judgement = Judgement()
        for baseline, case, run in self._runs(program, native):
            name = baseline.signature.name
            judgement.record(name, case, run)
            if isinstance(run, Stop) and run.fate is Fate.CANNOT_RUN:
                judgement.obstacles.setdefault(name, run.reason)
            elif case not in baseline.cases or not (found := _differences(baseline, case, run)):
                continue
            elif not all(_differences(baseline, each, run) for each in self._tied(baseline, case)):
                continue  # The original may do the same.
            elif case.run.ties > MOST_ENUMERATED and self._ties_matter(baseline, case):
                baseline.skip(case, Fate.TIED)
            elif (difference := self._fair(baseline, case, found)) is None:
                baseline.skip(case, Fate.UNSTABLE)
            elif excuse := self._excuse(baseline, case, run, program):
                judgement.obstacles.setdefault(name, excuse)
                judgement.in_doubt.add(name)
            else:
                judgement.mismatch = Mismatch(baseline, case, difference, run.is_native)
                break
        return judgement

    def probe(
        self, programs: Sequence[bytes], names: Container[str]
    ) -> tuple[int, Mismatch] | None:
        """Looks for undefined behaviour in those functions. Gives the first program that has it."""
        for baseline in (each for each in self.baselines if each.signature.name in names):
            cases = [
                c for c in baseline.cases if isinstance(c.run, Observation) and not c.run.is_native
            ]
            inputs = [case.input.arguments for case in cases]
            if fault := self.executor.probe(programs, baseline.signature, inputs):
                stage, number, stop = fault
                (difference,) = _differences(baseline, cases[number], stop)
                return stage, Mismatch(baseline, cases[number], difference, is_native=False)
        return None

    def _runs(self, program: bytes, native: bool) -> Iterator[tuple[Baseline, Case, Run]]:
        """Native ones come last, as they cost more and can spoil the worker."""
        to_compile = []
        for baseline in self.baselines:
            cases = rest = list(baseline.cases)
            is_long = False
            while rest:
                inputs = [case.input.arguments for case in rest]
                runs = self.executor.interpret(program, baseline.signature, inputs, _STEP_LIMIT)
                is_beyond = fate_of(runs[-1]) in (Fate.NOT_COVERED, Fate.TOO_LONG)
                for case, run in zip(rest, runs[:-1] if is_beyond else runs, strict=False):
                    yield baseline, case, run
                    if run.ties and (flipped := self._flipped(program, baseline, case, FLIP_ALL)):
                        yield baseline, case, flipped
                    rest = rest[1:]
                if is_beyond:
                    is_long = fate_of(runs[-1]) is Fate.TOO_LONG
                    break
            # The passes of `compile` would remove an endless loop that has no effect.
            plainly = is_long and not native
            to_compile += [(baseline, case, plainly) for case in (cases if native else rest)]
        for baseline, case, plainly in to_compile:
            if case in baseline.cases:
                call = (baseline.signature, case.input.arguments)
                yield baseline, case, self.executor.run_natively(program, *call, plainly=plainly)

    def _flipped(self, program: bytes, baseline: Baseline, case: Case, flips: int) -> Run | None:
        """None if the run is beyond the interpreter."""
        call = (baseline.signature, [case.input.arguments], _STEP_LIMIT, flips)
        (run,) = self.executor.interpret(program, *call)
        return None if fate_of(run) in (Fate.NOT_COVERED, Fate.TOO_LONG) else run

    def _tied(self, baseline: Baseline, case: Case) -> Iterator[Case]:
        """What else the original may do, if its ties between 0 and -0 go other ways."""
        for flips in other_flips(case.run.ties):
            if run := self._flipped(self.original, baseline, case, flips):
                yield Case(case.input, run)

    def _ties_matter(self, baseline: Baseline, case: Case) -> bool:
        exact = replace(baseline, tolerance=replace(baseline.tolerance, relative=0, absolute=0))
        return any(_differences(exact, case, each.run) for each in self._tied(baseline, case))

    def _fair(self, baseline: Baseline, case: Case, found: list[Difference]) -> Difference | None:
        """The first difference that the original's own rounding does not explain."""

        def run(arguments: Sequence[Value]) -> Run:
            if case.run.is_native:
                return self.executor.run_natively(self.original, signature, arguments, plainly=True)
            return self.executor.interpret(self.original, signature, [arguments], _STEP_LIMIT)[0]

        signature, given = baseline.signature, case.input
        if isinstance(case.run, Stop) or given.is_given:
            return found[0]
        if certain := [each for each in found if not each.may_be_rounding]:
            return certain[0]
        unstable = unstable_parts(run, given.arguments, case.run, signature, baseline.rounding)
        return next((each for each in found if each.part not in unstable), None)

    def _excuse(self, baseline: Baseline, case: Case, run: Run, program: bytes) -> str | None:
        """If the original goes wrong too when it is compiled, the passes are not shown at fault."""
        if not run.is_native or not self.executor.needs_lowering(program):
            return None
        control = self.executor.run_natively(
            self.original, baseline.signature, case.input.arguments
        )
        if fate_of(control) is Fate.CANNOT_RUN:
            return None
        if not (found := _differences(baseline, case, control)):
            return None
        return "\n".join(
            [
                f"the lowering to native code {found[0].effect}, as it does without them",
                *found[0].details,
                "'passloom-check --loom-lower' names the pass at fault",
            ]
        )


def _differences(baseline: Baseline, case: Case, after: Run) -> list[Difference]:
    signature, given, before = baseline.signature, case.input, case.run
    name = f"@{signature.name}"
    if isinstance(before, Stop):
        allows_anything = before.fate is not Fate.ASSERTED
        if allows_anything or fate_of(after) in (Fate.ASSERTED, Fate.OVERFLOWED):
            return []
        reasons = tuple(run.reason for run in (before, after) if isinstance(run, Stop))
        return [Difference("lost assertion", f"lets {name} pass an assertion", reasons)]
    if isinstance(after, Stop):
        cause, effect = _EFFECTS[after.fate]
        return [Difference(cause, effect.format(name), (after.reason,))]
    is_strict = given.is_given or given.is_extreme or not signature.parameters
    tolerance = replace(baseline.tolerance, blurs_overflow=not is_strict)
    return list(differences(before, after, signature, tolerance, given.arguments))
