"""Has the worker prove each function of a program, and puts the outcomes into words."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from passloom.check import reporting
from passloom.check.defaults import Bounds
from passloom.check.execution import Executor, last_words
from passloom.check.literals import args_line, as_arguments
from passloom.check.prove.outcomes import Counterexample, Obstacle, Proof
from passloom.check.survey import Survey, SurveyedFunction
from passloom.check.transforming import SinglePass, Stage
from passloom.check.verdict import Kind, Verdict
from passloom.workers import WorkerFailedError
from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError

_UNCONFIRMED = "the solver's counterexample shows no difference when it is run"
_UNKNOWNS = "it may rest on a function such as 'math.exp', which the solver does not know"
_LEEWAY = "floats may round otherwise or give the other zero there, which only the tests allow"


def checked(prove: bool | Bounds) -> Bounds:
    if importlib.util.find_spec("bitwuzla") is None:
        raise PassloomError("proving needs an SMT solver: pip install 'passloom[prove]'")
    bounds = prove if isinstance(prove, Bounds) else Bounds()
    if min(bounds) < 1:
        raise PassloomError("the size and the number of cases of a proof must be at least 1")
    return bounds


class Attempt:
    def __init__(
        self,
        bounds: Bounds,
        found: Survey,
        stages: Sequence[Stage],
        calls: Sequence[tuple[str | None, Sequence[Any]]],
        executor: Executor,
        promises: Mapping[str, str],
    ) -> None:
        """`promises` are those that the passes add and no run can test, by the function."""
        self._bounds, self._found, self._calls, self._executor = bounds, found, calls, executor
        self._changed = bool(stages)
        self._proofs: dict[str, Proof] = {}
        self._obstacles: dict[str, str] = {}
        self.counterexamples: dict[str, Counterexample] = {}
        for function in found.functions if stages else ():
            match self._prove(function, stages[-1].program):
                case Proof() if function.name in promises:
                    self._obstacles[function.name] = promises[function.name]
                case Proof() as proof:
                    self._proofs[function.name] = proof
                case Counterexample(arguments, has_unknowns) as example:
                    self.counterexamples[function.name] = example
                    line = args_line(function.name, arguments)
                    why = _UNKNOWNS if has_unknowns else _LEEWAY
                    self._obstacles[function.name] = f"{_UNCONFIRMED}\n{why}\n{line:.300}"
                case Obstacle(reason, error):
                    where = f":\n{executor.stop(error).reason}" if error else ""
                    self._obstacles[function.name] = reason + where

    def _prove(self, function: SurveyedFunction, after: bytes) -> Proof | Counterexample | Obstacle:
        from passloom.check.prove.proving import prove  # Only this needs the solver.

        if isinstance(signature := function.signature, str):
            return Obstacle(signature)
        given = [as_arguments(each, signature) for n, each in self._calls if n in function.named_as]
        call = (self._found.program, after, signature, given, self._bounds)
        try:
            return self._executor.call(prove, *call, function.traits).value
        except WorkerFailedError as error:
            where = f" for arguments of {error.note}" if error.note else ""
            return Obstacle(f"the proof{where} {last_words(error)}")

    @property
    def covers_everything(self) -> bool:
        """An `interpret` method could treat a symbol unlike a number, so it is run on both."""
        is_total = all(each.is_total for each in self._proofs.values())
        return is_total and not self._obstacles and not registry.users_dialects()

    def verdict(self, passes: Sequence[SinglePass]) -> Verdict:
        required = {each.name for each in self._found.functions if each.is_required}
        required |= self.counterexamples.keys()
        if fatal := {name: why for name, why in self._obstacles.items() if name in required}:
            return reporting.unknown(fatal)
        if self._changed and not self._proofs:
            return Verdict(Kind.UNKNOWN, "the module defines no function to prove", (), "not run")
        details = [
            "\n  ".join([f"@{name}: {proof.headline}", *proof.details])
            for name, proof in self._proofs.items()
        ]
        details += reporting.through_callers(self._obstacles)
        return Verdict(Kind.PROVED, reporting.kept(passes, changed=self._changed), tuple(details))
