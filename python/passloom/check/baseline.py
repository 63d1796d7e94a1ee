"""Runs the original program, to learn on which inputs it has a meaning, and what that is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from passloom.check.comparison import Observation, Tolerance, first_difference
from passloom.check.execution import FILLS, Executor, Fate, Run, Stop
from passloom.check.inputs.recipes import Input
from passloom.check.literals import spell_call
from passloom.runtime.signature import Signature

STEPS_FOR_GENERATED = 200_000
STEPS_FOR_GIVEN = 2_000_000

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
    cases: list[Case] = field(default_factory=list)
    """Those that end with a result, or with a failed assertion."""
    skipped: list[Case] = field(default_factory=list)

    @property
    def finishes(self) -> bool:
        return any(isinstance(case.run, Observation) for case in self.cases)


def measure(
    baseline: Baseline,
    inputs: Iterable[Iterable[Input]],
    program: bytes,
    executor: Executor,
    step_limit: int,
) -> None:
    """Of each series of attempts, the first that finishes becomes a case."""
    signature, seen = baseline.signature, set[str]()

    def fresh(attempts: Iterable[Input]) -> Iterator[Input]:
        for each in attempts:
            if (text := spell_call("", each.arguments)) in seen:
                return
            seen.add(text)
            yield each

    for attempts in inputs:
        case = None
        for each in fresh(attempts):
            run = executor.interpret(program, signature, each.arguments, step_limit)
            if isinstance(run, Stop) and run.fate is Fate.NOT_COVERED:
                run = _run_twice(program, signature, each, executor)
            elif isinstance(run, Stop) and run.fate is Fate.TOO_LONG and not each.is_given:
                step_limit = max(
                    step_limit // 2, _FEWEST_STEPS
                )  # Others are likely to be long too.
            case = Case(each, run)
            if isinstance(run, Observation) or run.fate is Fate.ASSERTED:
                baseline.cases.append(case)
                case = None
            if isinstance(run, Observation) or run.fate in (Fate.CANNOT_RUN, Fate.HUNG):
                break
        if case is not None:
            baseline.skipped.append(case)
    if not baseline.finishes:
        _compile_long_runs(baseline, program, executor)


def _compile_long_runs(baseline: Baseline, program: bytes, executor: Executor) -> None:
    for number, case in enumerate(baseline.skipped):
        if isinstance(case.run, Stop) and case.run.fate is Fate.TOO_LONG:
            run = _run_twice(program, baseline.signature, case.input, executor)
            baseline.skipped[number] = Case(case.input, run)
            if isinstance(run, Stop) and run.fate is Fate.HUNG:
                break
    baseline.cases += [case for case in baseline.skipped if isinstance(case.run, Observation)]
    baseline.skipped = [case for case in baseline.skipped if isinstance(case.run, Stop)]


def _run_twice(program: bytes, signature: Signature, given: Input, executor: Executor) -> Run:
    """Native code reports no undefined behaviour, but two runs on other garbage may disagree."""
    first = executor.run_natively(program, signature, given.arguments, FILLS[0])
    if isinstance(first, Stop):
        return first
    second = executor.run_natively(program, signature, given.arguments, FILLS[1])
    if isinstance(second, Stop):
        return second
    if first_difference(first, second, signature, _EXACT):
        return Stop(Fate.UNDEFINED, "two runs of its native code disagree", is_native=True)
    return first
