"""Runs the original program, to learn on which inputs it has a meaning, and what that is."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from passloom.check.comparison import Observation, Tolerance, differences
from passloom.check.execution import Executor, Fate, Run, Stop, fate_of
from passloom.check.inputs.recipes import Input
from passloom.check.native.memory import FILLS
from passloom.runtime.signature import Signature

_STEPS_FOR_GENERATED = 200_000
_STEPS_FOR_GIVEN = 2_000_000
_FEWEST_STEPS = 10_000
_EXACT = Tolerance(0, 0)


@dataclass(frozen=True, eq=False)
class Case:
    input: Input
    run: Run


@dataclass
class Baseline:
    """Of one function."""

    signature: Signature
    tolerance: Tolerance
    rounding: Tolerance
    """What rounding may change on a fair input. The user's tolerance must not decide that, or a
    tighter one would excuse more."""
    cases: list[Case] = field(default_factory=list)
    """Those that end with a result, or with a failed assertion."""
    skipped: list[Case] = field(default_factory=list)

    @property
    def finishes(self) -> bool:
        return any(isinstance(case.run, Observation) for case in self.cases)

    @property
    def is_mostly_skipped(self) -> bool:
        return len(self.skipped) > len(self.cases) or not self.finishes

    def skip(self, case: Case, fate: Fate) -> None:
        self.cases.remove(case)
        self.skipped.append(Case(case.input, Stop(fate, "")))


def measure(
    baseline: Baseline, inputs: Iterable[Iterable[Input]], program: bytes, executor: Executor
) -> Baseline:
    """Fills in a baseline with no cases. Each series of attempts is tried until one finishes."""
    signature, seen = baseline.signature, set[bytes]()
    waiting: list[tuple[Iterator[Input], Case | None]] = [(iter(each), None) for each in inputs]
    runner = _Runner(signature, program, executor)
    while waiting:
        batch = []
        for attempts, failed in waiting:
            attempt = next(attempts, None)
            if attempt is not None and (key := _digest(attempt)) not in seen:
                seen.add(key)
                batch.append((attempts, attempt))
            elif failed is not None:
                baseline.skipped.append(failed)
        waiting = []
        for (attempts, _), case in zip(
            batch, runner.cases([each for _, each in batch]), strict=True
        ):
            fate = fate_of(case.run)
            if fate in (None, Fate.ASSERTED):
                baseline.cases.append(case)
            if fate in (Fate.CANNOT_RUN, Fate.HUNG):
                baseline.skipped.append(case)
            elif fate is not None:
                waiting.append((attempts, None if fate is Fate.ASSERTED else case))
    if not baseline.finishes:
        _compile_long_runs(baseline, program, executor)
    return baseline


def _digest(given: Input) -> bytes:
    return hashlib.blake2b(pickle.dumps(given.arguments)).digest()


@dataclass
class _Runner:
    signature: Signature
    program: bytes
    executor: Executor
    step_limit: int = _STEPS_FOR_GENERATED

    def cases(self, inputs: list[Input]) -> Iterator[Case]:
        while inputs:
            is_own = inputs[0].is_given or not inputs[0].arguments
            limit = _STEPS_FOR_GIVEN if is_own else self.step_limit
            lists = [each.arguments for each in inputs]
            runs = self.executor.interpret(self.program, self.signature, lists, limit)
            for each, run in zip(inputs, runs, strict=False):
                if isinstance(run, Stop) and run.fate is Fate.NOT_COVERED:
                    run = self._natively(each, run.reason)
                elif fate_of(run) is Fate.TOO_LONG:  # Others are likely to be long too.
                    self.step_limit = max(self.step_limit // 2, _FEWEST_STEPS)
                yield Case(each, run)
            inputs = inputs[len(runs) :]

    def _natively(self, given: Input, why: str) -> Run:
        run = _run_twice(self.program, self.signature, given, self.executor)
        if isinstance(run, Stop) and run.fate is Fate.CANNOT_RUN:
            return replace(run, reason=f"{run.reason}\nthe interpreter stopped at: {why}")
        return run


def _compile_long_runs(baseline: Baseline, program: bytes, executor: Executor) -> None:
    for number, case in enumerate(baseline.skipped):
        if fate_of(case.run) is Fate.TOO_LONG:
            run = _run_twice(program, baseline.signature, case.input, executor)
            baseline.skipped[number] = Case(case.input, run)
            if fate_of(run) is Fate.HUNG:
                break
    baseline.cases += [case for case in baseline.skipped if isinstance(case.run, Observation)]
    baseline.skipped = [case for case in baseline.skipped if isinstance(case.run, Stop)]


def _run_twice(program: bytes, signature: Signature, given: Input, executor: Executor) -> Run:
    """Native code reports no undefined behaviour, but two runs on other garbage may disagree."""
    first = executor.run_natively(program, signature, given.arguments, FILLS[0], plainly=True)
    if isinstance(first, Stop):
        return first
    second = executor.run_natively(program, signature, given.arguments, FILLS[1], plainly=True)
    if isinstance(second, Stop):
        return second
    if any(differences(first, second, signature, _EXACT)):
        return Stop(Fate.UNDEFINED, "two runs of its native code disagree", is_native=True)
    return first
