"""Finds the numbers at which a program changes its mind, by working back from its comparisons.

For `x + 1000 == 77777` that is 76777, which none of the program's constants is near.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mlir import ir

from passloom.check.signatures import scalar_of
from passloom_plugin.core.building import Value
from passloom_plugin.core.traversal import defining_op

Number = int | float
_Inverse = Callable[[Any, Any, int], Iterable[Any]]
"""From a result, the other operand and the width, to operands that give about that result."""

_MOST, _DEPTH = 96, 6
_COMPARISONS = ("arith.cmp", "arith.max", "arith.min", "index.cmp", "index.max", "index.min")


def _factor(product: int, other: int, width: int) -> list[int]:
    """The plain quotient, and the factor that wraps around to the product."""
    twos = math.gcd(other, 1 << width)
    return [product // other, product // twos * pow(other // twos, -1, 1 << width)]


def _dividend(quotient: int, divisor: int, _: int) -> list[int]:
    return [quotient * divisor, (quotient + 1) * divisor]


# By an op's name without its dialect and its letters for the type, and for its first operand.
_INVERSES: dict[str, _Inverse] = {
    "add": lambda result, other, _: [result - other],
    "sub": lambda result, other, _: [result + other],
    "xor": lambda result, other, _: [result ^ other],
    "and": lambda result, other, _: [result, result | ~other],
    "or": lambda result, other, _: [result, result & ~other],
    "mulf": lambda result, other, _: [result / other],
    "divf": lambda result, other, _: [result * other],
    "mul": _factor,
    **dict.fromkeys(["div", "floordiv", "ceildiv"], _dividend),
    "rem": lambda result, other, _: [result, result + other, result - other],
    "shl": lambda result, amount, width: [result >> amount % width],
    "shr": lambda result, amount, width: _dividend(result, 1 << amount % width, width),
    "neg": lambda result, *_: [-result],
    "abs": lambda result, *_: [result, -result],
}
_COMMUTATIVE = ("add", "xor", "and", "or", "mulf", "mul")


def landmarks(ops: Iterable[ir.Operation]) -> tuple[Number, ...]:
    """Those that a comparison or a switch asks for come before those that make an op overflow."""
    asked, extreme = list[Number](), list[Number]()
    for op in ops:
        if op.name.startswith(_COMPARISONS):
            for value, other in zip(op.operands, list(op.operands)[::-1], strict=True):
                asked += _causes(value, _constant(other) or 0)
        elif op.name == "scf.index_switch":
            for case in ir.DenseI64ArrayAttr(op.attributes["cases"]):
                asked += _causes(op.operands[0], case)
        elif op.name.startswith(("arith.", "index.")) and len(op.operands) == 2:
            half = 1 << _width(result := op.results[0]) - 1
            for end in (0, half, half - 1) if not _is_float(result) else (0,):
                extreme += _causes(result, end)
    return tuple(dict.fromkeys(asked + extreme))[:_MOST]


def _causes(value: Value, target: Number, depth: int = _DEPTH) -> Iterator[Number]:
    """What the arguments and elements behind `value` may hold, for it to be about `target`."""
    if not math.isfinite(target) or _constant(value) is not None:
        return
    half = 1 << _width(value) - 1
    target = float(target) if _is_float(value) else (int(target) + half) % (2 * half) - half
    op = defining_op(value)
    if op is None or depth == 0 or not op.name.startswith(("arith.", "index.", "math.")):
        yield target
        return
    name = op.name.partition(".")[2]
    kind = next((each for each in _INVERSES if name.startswith(each)), None)
    for number, operand in enumerate(op.operands):
        other = _constant(op.operands[-1 - number]) if len(op.operands) == 2 else None
        if kind is None or (len(op.operands) == 2 and not other):
            sources: Iterable[Any] = [target]  # The other operand will be tried as 0 and as 1.
        elif number == 0 or kind in _COMMUTATIVE:
            sources = _INVERSES[kind](target, other, _width(value))
        else:
            sources = [other - target if other and kind == "sub" else target]
        for source in sources:
            yield from _causes(operand, source, depth - 1)


def _constant(value: Value) -> Number | None:
    op = defining_op(value, "arith.constant", "index.constant")
    attribute: Any = op and op.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    is_number = isinstance(attribute, ir.IntegerAttr | ir.FloatAttr) and _width(value) <= 64
    return attribute.value if is_number else None


def _width(value: Value) -> int:
    return max(getattr(scalar_of(value.type), "width", 64), 1)


def _is_float(value: Value) -> bool:
    return isinstance(scalar_of(value.type), ir.FloatType)
