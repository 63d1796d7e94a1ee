"""Rules for ops on numbers, which also apply to each element of vectors and tensors."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from passloom.check.interpreter.arrays import array_of, require_same_shape
from passloom.check.interpreter.code import Name, Op
from passloom.check.interpreter.machine import RULES, Frame, Rule, Step, not_covered, step_of
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.symbols import Primitive, is_infinite, is_nan
from passloom.check.interpreter.ties import with_either_sign
from passloom.check.interpreter.types import Opaque, Shaped, element_of

Function = Callable[..., Any]
_Function = TypeVar("_Function", bound=Function)

FUNCTIONS: dict[str, Function] = {}
"""By op name. Each takes an op and numbers, for those rules that are built from others."""

evaluate = Primitive(lambda function, op, *numbers: function(op, *numbers))
"""Calls such a function. On symbols, it joins all the ways through it into one result."""

_PLAIN = frozenset({int, float, complex})


def elementwise(*names: str, takes_poison: bool = False) -> Callable[[_Function], _Function]:
    """Declares a function of the op and one number for each operand.

    The op that it gets has scalar types. Unless it takes poison, poison in gives poison out.
    """

    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(names, functools.partial(_step, function, takes_poison)))
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def ieee(ufunc: Callable[..., Any], *numbers: complex) -> Any:
    """NumPy answers with inf or NaN where Python raises."""
    with np.errstate(all="ignore"):
        return ufunc(*numbers).item()


def _step(function: Function, takes_poison: bool, op: Op) -> Step:
    for name in op.operands + op.results:
        if isinstance(of := element_of(name.type), Opaque) and op.name != "arith.select":
            return not_covered(f"there is no arithmetic on {of.spelling}")
    on_numbers = _on_numbers(function, takes_poison, op.attributes.get("fastmath", ""))
    if isinstance(op.operands[0].type, Shaped):
        return step_of(functools.partial(_on_arrays, on_numbers.rule, op.on_elements()), True)
    is_simple = len(op.operands) <= 2 and len(op.results) == 1
    return on_numbers.shortcut if is_simple else on_numbers.step


class _OnNumbers(NamedTuple):
    rule: Rule
    step: Step
    shortcut: Step
    """The same in half the time, for one or two operands and one result. Most ops come here."""


@functools.cache
def _on_numbers(function: Function, takes_poison: bool, fast_math: str) -> _OnNumbers:
    if re.search(r"\b(nnan|ninf|fast)\b", fast_math):
        function = functools.partial(_keeping_promises, function)
    if re.search(r"\b(nsz|fast)\b", fast_math):
        function = functools.partial(_ignoring_zero_sign, function)

    def rule(_: Frame, op: Op, *numbers: Any) -> Any:
        if _PLAIN.issuperset(map(type, numbers)):
            return function(op, *numbers)
        if takes_poison or Poison not in map(type, numbers):
            return evaluate(function, op, *numbers)
        poison = next(number for number in numbers if type(number) is Poison)
        return [poison] * len(op.results) if op.results[1:] else poison

    step = step_of(rule, True)

    def shortcut(frame: Frame, op: Op, values: dict[Name, Any]) -> None:
        names = op.operands
        left, right = values[names[0]], values[names[-1]]
        if type(left) not in _PLAIN or type(right) not in _PLAIN:
            step(frame, op, values)
        elif len(names) == 2:
            values[op.results[0]] = function(op, left, right)
        else:
            values[op.results[0]] = function(op, left)

    return _OnNumbers(rule, step, shortcut)


def _on_arrays(on_numbers: Rule, scalar_op: Op, frame: Frame, op: Op, *operands: Any) -> Any:
    for operand in operands:
        if type(operand) is Poison:
            return [operand] * len(op.results)
    shape = operands[0].shape
    require_same_shape(*(each.shape for each in operands))
    frame.machine.spend(math.prod(shape))
    columns = [each.flat for each in operands]
    rows = [on_numbers(frame, scalar_op, *numbers) for numbers in zip(*columns, strict=True)]
    return [
        array_of(shape, (row[number] for row in rows) if op.results[1:] else rows)
        for number in range(len(op.results))
    ]


def _ignoring_zero_sign(function: Function, op: Op, *numbers: Any) -> Any:
    return with_either_sign(function(op, *numbers))


def _keeping_promises(function: Function, op: Op, *numbers: Any) -> Any:
    """The other fast-math flags only allow results that are near the exact one."""
    result, flags = function(op, *numbers), op.flags("fastmath")
    floats = [each for each in (*numbers, result) if isinstance(each, float | complex)]
    for flag, is_excluded in (("nnan", is_nan), ("ninf", is_infinite)):
        if (flag in flags or "fast" in flags) and any(map(is_excluded, floats)):
            poison = Poison(op, f"a value that '{flag}' rules out")
            return [poison] * len(op.results) if op.results[1:] else poison
    return result
