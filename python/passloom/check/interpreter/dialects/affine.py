"""The affine dialect."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.affine_maps import positive
from passloom.check.interpreter.code import Op, split
from passloom.check.interpreter.dialects import arith, memref, scf
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.scalars import INDEX, Float, Integer
from passloom.check.interpreter.types import Type


def _results(op: Op, inputs: Sequence[int], attribute: str = "map") -> list[int]:
    return list(map(INDEX.fit, op.attributes[attribute](list(map(defined, inputs)))))


rule("affine.apply")(lambda frame, op, *inputs: _results(op, inputs))
rule("affine.min")(lambda frame, op, *inputs: min(_results(op, inputs)))
rule("affine.max")(lambda frame, op, *inputs: max(_results(op, inputs)))
rule("affine.prefetch")(lambda frame, op, *operands: None)


@rule("affine.load")
def load(frame: Frame, op: Op, view: View, *inputs: int) -> Any:
    return memref.load(frame, op, view, *_results(op, inputs))


@rule("affine.store", takes_poison=True)
def store(frame: Frame, op: Op, element: Any, view: View, *inputs: int) -> None:
    memref.store(frame, op, element, view, *_results(op, inputs))


@rule("affine.for", takes_poison=True)
def for_(frame: Frame, op: Op, *operands: Any) -> list[Any]:
    lower_inputs, upper_inputs, state = op.segments(operands)
    lower = max(_results(op, lower_inputs, "lowerBoundMap"))
    upper = min(_results(op, upper_inputs, "upperBoundMap"))
    for index in scf.steps(lower, upper, op.attributes["step"]):
        state = frame.run(op.regions[0], index, *state)
    return state


@rule("affine.if")
def if_(frame: Frame, op: Op, *inputs: int) -> list[Any]:
    return scf.if_(frame, op, inputs in op.attributes["condition"])


@rule("affine.parallel")
def parallel(frame: Frame, op: Op, *inputs: int) -> list[Any]:
    def bounds(side: str, inputs: Sequence[int]) -> list[list[int]]:
        counts = op.attributes[f"{side}BoundsGroups"].array([len(steps)], Integer(32))
        return split(_results(op, inputs, f"{side}BoundsMap"), list(counts))

    steps, cut = op.attributes["steps"], op.attributes["lowerBoundsMap"].input_count
    lower = list(map(max, bounds("lower", inputs[:cut])))
    upper = list(map(min, bounds("upper", inputs[cut:])))
    rows = scf.run_in_parallel(frame, op, lower, upper, steps)
    totals = []
    for number, result in enumerate(op.results):
        kind = arith.RMW_KINDS[op.attributes["reductions"][number]]
        combine = functools.partial(arith.combine, kind, op, result.type)
        terms = (row[number] for row in rows)
        totals.append(functools.reduce(combine, terms, _identity(kind, result.type)))
    return totals


def _identity(kind: str, of: Type) -> Any:
    if isinstance(of, Float):
        extremes = {"maximumf": -math.inf, "minimumf": math.inf}
        return ({"addf": 0.0, "mulf": 1.0} | extremes).get(kind, math.nan)
    extremes = {"maxsi": of.lowest, "minsi": ~of.lowest, "minui": -1}
    return of.fit(({"muli": 1, "andi": -1} | extremes).get(kind, 0))


@rule("affine.delinearize_index")
def delinearize_index(frame: Frame, op: Op, index: int, *sizes: int) -> list[int]:
    digits = []
    for size in op.mixed("static_basis", sizes)[::-1][: len(op.results) - 1]:
        index, digit = divmod(index, positive(size))
        digits.append(digit)
    return [index, *reversed(digits)]


@rule("affine.linearize_index")
def linearize_index(frame: Frame, op: Op, *operands: int) -> Any:
    (total, *digits), sizes = op.segments(operands)
    basis = op.mixed("static_basis", sizes)
    for digit, size in zip(digits, basis[len(basis) - len(digits) :], strict=True):
        if "disjoint" in op.attributes and not 0 <= digit < size:
            return Poison(op, "an index that is not below its size")
        total = total * size + digit
    return INDEX.fit(total)
