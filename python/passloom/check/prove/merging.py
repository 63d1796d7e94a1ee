"""Joins the ways through the rule of one op on numbers, so that a `select` doubles no paths.

Only poison and undefined behaviour still part the runs, and so are exactly what they are on
numbers.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import passloom.check.prove.primitives  # noqa: F401 (Importing it declares them.)
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.elementwise import Function, evaluate
from passloom.check.interpreter.scalars import Float
from passloom.check.interpreter.symbols import complex_of
from passloom.check.interpreter.ties import breaking_ties
from passloom.check.prove import terms
from passloom.check.prove.leave import note_terms
from passloom.check.prove.numbers import number_of
from passloom.check.prove.paths import Path, decide, following, refuse
from passloom.check.prove.terms import Term, term_of


def tie_variable(*name: object) -> Any:
    """Its bits say how ties between 0 and -0 go."""
    return number_of(terms.variable(("tie", *name), -(1 << 61), (1 << 61) - 1))


def is_tie(variable: Term) -> bool:
    return bool(variable.operands[0][0] == "tie")


class _Way(Path):
    """Within one rule the solver is not asked. A way that no input takes does no harm."""

    def allows(self, truth: Term) -> bool:
        return True

    def value_of(self, count: Term) -> int:
        refuse("a rule that needs the number itself")


@dataclass
class _Joined:
    result: Any = None
    exits: list[tuple[Term, Any]] = field(default_factory=list)
    """When it gives something that is no number, or raises an exception; and what."""
    made: tuple[Term, ...] = ()


@evaluate.on_symbols
def _evaluate(function: Function, op: Op, *numbers: Any) -> Any:
    if all(isinstance(each, int | float | complex) for each in numbers):
        joined = _on_terms(function, op, *map(_key, numbers))
    else:
        joined = _join(lambda: function(op, *numbers))
    note_terms(joined.made)
    for condition, outcome in joined.exits:
        if decide(condition):
            if isinstance(outcome, Exception):
                raise outcome.with_traceback(None)
            return outcome
    return joined.result


def _key(number: Any) -> Term | tuple[Term, ...]:
    return tuple(terms_in(number)) if isinstance(number, complex) else term_of(number)


def terms_in(value: Any) -> list[Term]:
    """Of a number, or of a list of them."""
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if type(value) is list:
        return [term for each in value for term in terms_in(each)]
    return [term_of(value)]


@functools.lru_cache(maxsize=1 << 14)
def _on_terms(function: Function, op: Op, *keys: Any) -> _Joined:
    """The same op meets the same symbols in many patterns."""
    numbers = [
        complex_of(*map(number_of, each)) if type(each) is tuple else number_of(each)
        for each in keys
    ]
    operands = terms_in(numbers)
    # A pure op gives one answer for the same operands, in either program.
    flips = tie_variable(op.name, *sorted(each.serial for each in operands))

    def run() -> Any:
        with breaking_ties(flips):
            result = function(op, *numbers)
        is_float = isinstance(result, float) and isinstance(op.type, Float)
        return op.type.fit(result) if is_float else result

    joined = _join(run)
    if joined.result is not None:
        made = terms.parts_of(terms_in(joined.result), operands)
        joined.made = tuple(each for each in made if each.is_float and each.constant is None)
    return joined


def _join(run: Callable[[], Any]) -> _Joined:
    joined, waiting = _Joined(), [list[Term]()]
    while waiting:
        way = _Way(waiting.pop())
        try:
            outcome = following(way, run)
        except Exception as error:
            outcome = error
        waiting += way.forks
        if not _is_numbers(outcome):
            joined.exits.append((terms.all_of(way.truths), outcome))
        elif joined.result is None:
            joined.result = outcome
        else:
            joined.result = _choice(terms.all_of(way.truths), outcome, joined.result)
    return joined


def _is_numbers(outcome: Any) -> bool:
    listed = outcome if type(outcome) is list else [outcome]
    return all(isinstance(each, int | float | complex) for each in listed)


def _choice(condition: Term, then: Any, otherwise: Any) -> Any:
    if type(then) is list:
        return list(map(_choice, itertools.repeat(condition), then, otherwise))
    pairs: Iterable[tuple[Term, Term]] = zip(terms_in(then), terms_in(otherwise), strict=True)
    parts = [number_of(terms.choice(condition, *pair)) for pair in pairs]
    return complex_of(*parts) if isinstance(then, complex) else parts[0]
