"""Checks one program against one pipeline."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlir import ir

from passloom.check import reporting
from passloom.check.baseline import Baseline, measure
from passloom.check.blame import blame
from passloom.check.comparison import Tolerance, default_tolerance
from passloom.check.defaults import DEFAULT_MEMORY, DEFAULT_SECONDS, Bounds
from passloom.check.execution import Executor, last_words
from passloom.check.inputs.recipes import Input, generate
from passloom.check.inputs.sampling import sample
from passloom.check.judging import Judge, Judgement
from passloom.check.literals import as_arguments, calls_in, read_call
from passloom.check.promises import Promises
from passloom.check.prove import prover
from passloom.check.prove.outcomes import Counterexample
from passloom.check.survey import Survey, SurveyedFunction, Traits, promises_in, survey
from passloom.check.sweeping import Swept, sweep
from passloom.check.transforming import SinglePass, Stage, single_passes, transform
from passloom.check.verdict import Kind, Verdict
from passloom.pipeline.pipeline import Passes
from passloom.pipeline.source import Source
from passloom.runtime.signature import Signature
from passloom.workers import Limits, Worker, WorkerCrashedError, WorkerFailedError
from passloom_plugin.core.errors import PassloomError

_CHECKS_PER_PROCESS = 500

Calls = Sequence[tuple[str | None, Sequence[Any]]]
"""The names of functions, each with one list of arguments. None names the entry."""


class Checker(AbstractContextManager["Checker"]):
    """It keeps one worker process for all its checks. Use one checker for each thread.

    Args:
        timeout: The seconds that one pass, or one run of the program, may take.
        memory: The bytes that it may allocate.
        rtol, atol: The tolerance for floats. By default floats must keep every bit, unless the
            original gives leave to round otherwise. There it suits the narrowest float.
        worker: One that was started early, and knows dialects. The checker will close it.
    """

    def __init__(
        self,
        *,
        timeout: float = DEFAULT_SECONDS,
        memory: int = DEFAULT_MEMORY,
        rtol: float | None = None,
        atol: float | None = None,
        worker: Worker | None = None,
    ) -> None:
        if not (timeout > 0 and memory > 0):
            raise PassloomError("the limits of time and memory must be positive")
        if not all(each is None or each >= 0 for each in (rtol, atol)):
            raise PassloomError("a tolerance must be zero or more")
        self._limits, self._rtol, self._atol = Limits(timeout, memory), rtol, atol
        self._worker = worker or Worker(["passloom.check.preload"], knows_dialects=True)
        self._worker.start()
        self._count = 0

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def check(
        self,
        source: str | Path | ir.Module | Source,
        passes: Passes,
        *,
        entry: str | None = None,
        arguments: Iterable[Sequence[Any]] | None = None,
        seed: int = 0,
        native: bool = False,
        quick: bool = False,
        prove: bool | Bounds = False,
    ) -> Verdict:
        """Does the program mean the same after the passes?

        Raises `PassloomError` if the source, a pass's name or an argument is wrong.

        Args:
            source: MLIR text, the path of a file, or a module, which is left unchanged.
            passes: Pipeline text, a pass, a list of those, or a `Pipeline`.
            entry: The one function to call. By default, every public one.
            arguments: Lists of arguments for the entry, or calls as text: "@f(3, [1.5, 2])". By
                default the source's `// ARGS:` lines. A function with none gets generated ones.
            seed: Varies the generated arguments.
            native: Whether to compile and run the result even if it can be interpreted.
            quick: Whether to try only four of the generated inputs, as if they were given.
            prove: Whether to prove it, and within what bounds. The verdict is then never "same".
        """
        if seed < 0:
            raise PassloomError(f"the seed must be zero or more, not {seed}")
        bounds = prover.checked(prove) if prove else None
        text = Source.of(source)
        calls = calls_in(text.lines) if arguments is None else _calls(arguments)
        request = _Request(text, single_passes(passes), entry, calls, seed, native, quick, bounds)
        if self._count % _CHECKS_PER_PROCESS == 0:
            self._worker.restart()  # Its context keeps every type and attribute that it has seen.
        self._count += 1
        verdict = self._examine(request)
        if verdict.kind is Kind.CRASHED and self._count > 1:
            # An earlier check's pass may have corrupted the process. This one is new.
            return self._examine(request)
        return verdict

    def _examine(self, request: "_Request") -> Verdict:
        executor = Executor(self._worker, self._limits, request.source)
        try:
            verdict = _Check(request, executor, self._rtol, self._atol).verdict()
        finally:
            executor.drop_native_code()
        return replace(verdict, ran_natively=executor.ran_natively)


def _calls(inputs: Iterable[Sequence[Any]]) -> Calls:
    calls: list[tuple[str | None, Sequence[Any]]] = []
    for each in [inputs] if isinstance(inputs, str) else inputs:
        if not isinstance(each, Sequence):
            kind = type(each).__name__
            raise PassloomError(f"each input is a list of arguments, as in [[3]], not {kind}")
        calls.append(read_call(each) if isinstance(each, str) else (None, each))
    if not calls:
        raise PassloomError("there is nothing to check: give at least one list of arguments")
    return calls


@dataclass(frozen=True)
class _Request:
    source: Source
    passes: list[SinglePass]
    entry: str | None
    calls: Calls
    seed: int
    native: bool
    quick: bool
    bounds: Bounds | None


@dataclass(frozen=True)
class _Check:
    request: _Request
    executor: Executor
    rtol: float | None
    atol: float | None
    only: Input | None = None
    """The one input to try."""

    def verdict(self) -> Verdict:
        request = self.request
        named = frozenset(name for name, _ in request.calls)
        try:
            found = self.executor.call(survey, request.source, request.entry, named).value
        except WorkerFailedError as error:
            what, *stderr = last_words(error).splitlines()
            return Verdict(Kind.UNKNOWN, f"reading the program {what}", tuple(stderr), "not read")
        stages, broken = transform(found.program, request.passes, self.executor, request.source)
        if broken is not None and not stages:
            return broken
        verdict = (self._prove if request.bounds and not broken else self._compare)(found, stages)
        # A pass that breaks may only be the victim of an earlier one.
        verdict = verdict if broken is None or verdict.is_failure else broken
        return replace(verdict, changed=bool(stages))

    def _prove(self, found: Survey, stages: list[Stage]) -> Verdict:
        request = self.request
        assert request.bounds is not None
        # The prover follows the flags of each op itself.
        assumed = self._added(found, stages, Promises.assumed_beyond)
        attempt = prover.Attempt(
            request.bounds, found, stages, request.calls, self.executor, assumed
        )
        for name, example in attempt.counterexamples.items():
            if (replay := self._replay(found, stages, name, example)).is_failure:
                return replay
        # Tests reach what lies beyond a proof: larger sizes, the rounding of sums, native code.
        is_enough = attempt.covers_everything and not request.native
        if not is_enough and (tested := self._compare(found, stages)).is_failure:
            return tested
        return attempt.verdict(request.passes)

    def _added(
        self,
        found: Survey,
        stages: list[Stage],
        beyond: Callable[[Promises, Promises], Iterable[str]],
    ) -> dict[str, str]:
        """The promises that the passes add, by the name of the function."""
        old = {each.name: each.traits.promises for each in found.functions}
        new = self.executor.call(promises_in, stages[-1].program, [*old]).value if stages else {}
        added = {name: "; ".join(beyond(each, old[name])) for name, each in new.items()}
        return {name: f"{what}, and the original does not" for name, what in added.items() if what}

    def _replay(
        self, found: Survey, stages: list[Stage], name: str, example: Counterexample
    ) -> Verdict:
        check = replace(self, only=Input("found by the solver", example.arguments, is_extreme=True))
        functions = tuple(each for each in found.functions if each.name == name)
        return check._compare(replace(found, functions=functions), stages)

    def _compare(self, found: Survey, stages: list[Stage]) -> Verdict:
        if not found.functions:
            reason = "the module defines no 'func.func' or kernel to call"
            return Verdict(Kind.UNKNOWN, reason, cause="not run")
        for function in found.functions:
            is_lost = stages and function.name not in stages[-1].symbols
            if is_lost and function.is_required and function.is_public:
                culprit = next(each for each in stages if function.name not in each.symbols)
                return reporting.removed(culprit.made_by, function.name)
        added = self._added(found, stages, Promises.beyond)
        baselines, obstacles = self._baselines(found)
        # Only compiled code uses a new promise, such as that a sum may be regrouped.
        native = self.request.native or bool(added)
        judge = Judge(found.program, baselines, self.executor)
        self.executor.drop_native_code()
        # The original has been run, so a program that no pass has changed needs no second run.
        judgement = judge.judge(stages[-1].program, native=native) if stages else Judgement()
        mismatch, swept = judgement.mismatch, dict[str, Swept]()
        programs = [each.program for each in stages]
        try:
            hidden = None if mismatch else judge.probe(programs, judgement.native)
        except WorkerCrashedError as error:
            what, *stderr = last_words(error).splitlines()
            return Verdict(Kind.UNKNOWN, f"the search for races {what}", tuple(stderr), "not run")
        if hidden:
            return reporting.different([stages[hidden[0]].made_by], hidden[1])
        if not mismatch and stages and not (self.request.quick or self.only):
            swept = sweep(found, judge, programs[-1], judgement, self.request.seed)
            mismatch = next((each.mismatch for each in swept.values() if each.mismatch), None)
        if mismatch is not None:
            return reporting.different(*blame(judge, stages, mismatch, native=native))
        obstacles |= {name: f"after the passes, {why}" for name, why in judgement.obstacles.items()}
        for baseline in baselines:
            if stages and baseline.is_mostly_skipped:
                obstacles.setdefault(baseline.signature.name, reporting.mostly_skipped(baseline))
        # A difference that was seen stays in doubt, even if the function's callers show none.
        required = {each.name for each in found.functions if each.is_required} | judgement.in_doubt
        if fatal := {name: reason for name, reason in obstacles.items() if name in required}:
            return reporting.unknown(fatal)
        floats = {each.name for each in found.functions if each.traits.float_bits}
        judgement.remarks |= {f"@{name} has a new promise": what for name, what in added.items()}
        passes = self.request.passes
        return reporting.same(
            passes, baselines, judgement, swept, obstacles, floats, changed=bool(stages)
        )

    def _baselines(self, found: Survey) -> tuple[list[Baseline], dict[str, str]]:
        """Those of the functions that finish on some input, and why the others do not."""
        signatures = (each.signature for each in found.functions)
        self.executor.expect([each for each in signatures if not isinstance(each, str)])
        baselines, obstacles = [], {}
        for function in found.functions:
            outcome = self._baseline(function, found)
            if isinstance(outcome, str):
                obstacles[function.name] = outcome
            else:
                baselines.append(outcome)
        return baselines, obstacles

    def _baseline(self, function: SurveyedFunction, found: Survey) -> Baseline | str:
        signature = function.signature
        if isinstance(signature, str):
            return signature
        inputs: list[Iterable[Input]] = [
            [Input("given", as_arguments(arguments, signature), is_given=True)]
            for name, arguments in self.request.calls
            if name in function.named_as
        ]
        try:
            inputs = (
                [[self.only]]
                if self.only
                else inputs or self._generated(signature, function.traits)
            )
        except PassloomError as error:
            return str(error)
        default = default_tolerance(function.traits.float_bits or 64)
        tolerance = Tolerance(
            default.relative if self.rtol is None else self.rtol,
            default.absolute if self.atol is None else self.atol,
            leeway=None if self.rtol or self.atol else function.traits.leeway,
        )
        blank = Baseline(signature, tolerance, default)
        baseline = measure(blank, inputs, found.program, self.executor)
        has_meaning = baseline.finishes or (self.only and baseline.cases)
        return baseline if has_meaning else reporting.no_meaning(baseline)

    def _generated(self, signature: Signature, traits: Traits) -> list[Iterable[Input]]:
        kinds = generate(signature, traits, self.request.seed)
        if self.request.quick:
            return [[each] for each in sample(kinds, self.request.seed)]
        return list(kinds)
