"""In the worker: proves that one function means the same in two programs."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mlir import ir

from passloom.check.comparison import Observation, changed_patterns, copied_results
from passloom.check.defaults import Bounds
from passloom.check.entries import entry_in
from passloom.check.interpreter import (
    AbortError,
    FalseFactError,
    InterpreterError,
    LimitError,
    NotCoveredError,
    Program,
)
from passloom.check.interpreter.scalars import Float
from passloom.check.interpreter.ties import breaking_ties
from passloom.check.interpreting import observe
from passloom.check.leeway import leave_for
from passloom.check.programs import CONTEXT, load
from passloom.check.prove import terms
from passloom.check.prove.arguments import Arguments, type_of_variable
from passloom.check.prove.cases import Case, Plan, full_plan, given_plan, listed, spelled
from passloom.check.prove.conversions import open_conversions
from passloom.check.prove.leave import Leave, added_flags, recording, watch
from passloom.check.prove.merging import tie_variable
from passloom.check.prove.outcomes import Counterexample, Obstacle, Proof
from passloom.check.prove.paths import Path, TooManyPaths, current, explore
from passloom.check.prove.refinement import DISAGREEMENT, Refinement, pairs_in
from passloom.check.prove.solver import search
from passloom.check.prove.statement import Seen, statement
from passloom.check.prove.terms import Term
from passloom.check.survey import Traits
from passloom.check.values import Value
from passloom.runtime.signature import Signature
from passloom.workers import note
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ops_in

_STEP_LIMIT = 500_000
_DEEPEST_TERM = 10_000
_CASES_AT_A_TIME = 256

Run = tuple[Observation | InterpreterError, Leave]


def prove(
    before: bytes,
    after: bytes,
    signature: Signature,
    given: Sequence[Sequence[Value]],
    bounds: Bounds,
    traits: Traits,
) -> Proof | Counterexample | Obstacle:
    def plan() -> Plan:
        has_shapes = any(each.type.shape is not None for each in signature.parameters)
        if given and has_shapes:
            return given_plan(given)
        return full_plan(signature, bounds, traits)

    try:
        with open_conversions(), _deep_recursion():
            old, new = _Side(before, signature), _Side(after, signature)
            types = old.function.attributes["function_type"].inputs
            arguments = Arguments(signature, types, bounds.size)
            while True:
                try:
                    return _Prover(old, new, arguments, traits).follow(plan())
                except TooManyPaths as error:
                    if not arguments.take_for_counts(error.variables):
                        return Obstacle(error.reason)
    except InterpreterError as error:
        return Obstacle("the prover stops at an op", error)
    except PassloomError as error:
        return Obstacle(str(error))
    except RecursionError:
        return Obstacle("its formulas nest too deeply")


@contextmanager
def _deep_recursion() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(_DEEPEST_TERM)
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


class _Side:
    def __init__(self, program: bytes, signature: Signature) -> None:
        with CONTEXT, ir.Location.unknown():
            module = load(program)
            self._entry, self._program = entry_in(module, signature), Program(module)
            self.has_kernels = bool(ops_in(module.operation, "gpu.func", "gpu.launch"))
        if self._entry.is_lowered:
            raise PassloomError("the passes lower its signature: prove it through a caller")
        self.function = self._program.function(self._entry.symbol)
        watch(self._program.root)

    def run(self, arguments: Sequence[Any]) -> Run:
        with recording() as leave, breaking_ties(tie_variable("of constants")):
            try:
                return observe(self._program, self._entry, arguments, _STEP_LIMIT), leave
            except NotCoveredError:
                raise
            except LimitError as error:
                raise TooManyPaths(current.get().truths, error.reason) from None
            except InterpreterError as error:
                return error, leave


def _is_assertion(outcome: object) -> bool:
    return isinstance(outcome, AbortError) and outcome.is_own


class _Prover:
    def __init__(self, old: _Side, new: _Side, arguments: Arguments, traits: Traits) -> None:
        self._old, self._new, self._arguments, self._traits = old, new, arguments, traits
        self._seen, self._finishes = Seen(), False
        self._first_stop: InterpreterError | None = None

    def follow(self, plan: Plan) -> Proof | Counterexample | Obstacle:
        for case in self._cases(plan):
            for path, runs in explore(lambda: self._runs(case)):  # noqa: B023
                if runs and (outcome := self._compare(case, path, *runs)):
                    return outcome
        if not self._finishes:
            return Obstacle("the original finishes on none of the inputs", self._first_stop)
        return statement(plan, self._arguments, self._old.function, self._traits, self._seen)

    def _cases(self, plan: Plan) -> Iterator[Case]:
        for number, case in (each for group in plan.groups for each in enumerate(group)):
            if number % _CASES_AT_A_TIME == 0:
                note(listed([spelled(each) for each in case.shapes if each]))
            self._seen.cases += 1
            yield case

    def _runs(self, case: Case) -> tuple[Run, Run] | None:
        """None where the original allows anything."""
        arguments = self._arguments.of(case)
        outcome, _ = before = self._old.run(arguments)
        if isinstance(outcome, FalseFactError) and self._old.has_kernels:
            # Threads may store the same value, which two symbols may or may not be.
            raise outcome
        if isinstance(outcome, InterpreterError):
            self._first_stop = self._first_stop or outcome
            if not _is_assertion(outcome):
                self._seen.undefined = True
                return None
        else:
            self._finishes = True
        return before, self._new.run(arguments)

    def _compare(
        self, case: Case, path: Path, before: Run, after: Run
    ) -> Counterexample | Obstacle | None:
        (old, leave), (new, new_leave), copy = before, after, None
        if isinstance(old, Observation) and isinstance(new, Observation):
            pairs, copy = pairs_in(old, new, path.spelled), next(copied_results(old, new), None)
            self._seen.other_entries = self._seen.other_entries or next(
                changed_patterns(old, new), None
            )
        else:
            pairs = [] if _is_assertion(old) and isinstance(new, AbortError) else [DISAGREEMENT]
        self._seen.floats |= any(each.old.is_float for each in pairs)
        open_pairs = [each for each in pairs if each.old is not each.new]
        if open_pairs and (failure := self._failure(Refinement([*path.truths], open_pairs), leave)):
            has_unknowns = any(each.operation == "unknown" for each in terms.parts_of(failure))
            return Counterexample(self._example(case, failure), has_unknowns)
        if copy:
            return Obstacle(f"it returns a copy, which a caller can tell by a write: {copy}")
        if added := added_flags(leave, new_leave):
            used = terms.parts_of([*path.truths, *(each.new for each in pairs)])
            if flags := set[str]().union(*(added.get(each, ()) for each in used)):
                return Obstacle(f"the passes {leave_for(flags)}, and the original does not")
        return None

    def _failure(self, exact: Refinement, leave: Leave) -> frozenset[Term] | None:
        sparse = self._traits.leeway if self._traits.has_sparse else None
        if not ((leave.met or sparse) and exact.has_floats):
            return next(exact.failures(), None)
        loose = exact.with_any_zero(leave, sparse)
        if any(loose.regrouped(leave).failures()) and (found := next(loose.failures(), None)):
            return found
        self._seen.leave |= leave.met | ({"nsz"} if sparse else set())
        return None

    def _example(self, case: Case, truths: frozenset[Term]) -> tuple[Value, ...]:
        """Small whole floats are the easiest to read, and no rounding explains their difference."""
        variables = sorted(set().union(*map(terms.variables_of, truths)), key=lambda v: v.serial)
        floats = [each for each in variables if isinstance(type_of_variable(each), Float)]
        for numbers in (range(2, 2 + len(floats)), [math.inf] * len(floats), []):
            pins = [
                terms.equal(each, terms.integer(type_of_variable(each).to_bits(float(number))))
                for each, number in zip(floats, numbers, strict=False)
            ]
            if (values := search([*truths, *pins], variables)) is not None:
                break
        found = dict(zip(variables, values or (), strict=True))
        return self._arguments.example(case, lambda variable: found.get(variable, 0))
