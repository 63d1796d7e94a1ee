"""Builds the scalar ops of an expression.

Beside the ufuncs and `cast` and `where`, these ops deal with entries that may be absent:

    filled(x, fill)      x, or `fill` where it is absent
    if_all(x, *gates)    x where all of the gates are present, and else absent
    if_any(x, *gates)    x where any is
    keep(x, condition)   x where it is present and the condition holds
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir

from passloom.array.emitter import scalars, termwise, ufuncs
from passloom.array.emitter.ufuncs import Scalar
from passloom.array.planner.program import Apply, Counter, Expression, Literal, Read
from passloom_plugin.core.building import Value, create


class Body:
    def __init__(
        self, leaf: Callable[[Read | Counter], Scalar], outside: ir.InsertionPoint
    ) -> None:
        """Constants go `outside`, as an absent entry's value must not come from a linalg body."""
        self._leaf, self._outside = leaf, outside
        self._built: dict[Expression, Scalar] = {}

    def build(self, expression: Expression) -> Scalar:
        if expression not in self._built:
            self._built[expression] = self._new(expression)
        return self._built[expression]

    def _new(self, expression: Expression) -> Scalar:
        if isinstance(expression, Literal):
            with self._outside:
                (number,) = np.frombuffer(expression.data, expression.dtype)
                return Scalar(scalars.number(number, expression.dtype), expression.dtype)
        if not isinstance(expression, Apply):
            return self._leaf(expression)
        op, operands = expression.op, list(map(self.build, expression.operands))
        if op in _ON_VALUES:
            return Scalar(_ON_VALUES[op]([each.value for each in operands]), expression.dtype)
        if op == "cast":
            return operands[0].astype(expression.dtype)
        if op == "where":
            return ufuncs.where(*operands)
        if op == "multiply":
            return functools.reduce(Scalar.__mul__, operands)
        return ufuncs.call(op, *operands)


def semiring(
    name: str,
    operands: Sequence[Value],
    to: ir.Type,
    regions: Sequence[Callable[..., Value] | None],
) -> Value:
    """An op of the sparse dialect. Each of the `regions` maps its arguments to what it yields."""
    op = create(f"sparse_tensor.{name}", operands, [to], regions=len(regions))
    types = [each.type for each in operands]
    signatures = {"unary": [types, []], "binary": [types, types[:1], types[1:]]}
    for region, build, own in zip(
        op.regions, regions, signatures.get(name, [types[:2]]), strict=True
    ):
        if build is not None:
            with ir.InsertionPoint(block := region.blocks.append(*own)):
                create("sparse_tensor.yield", [build(*block.arguments)])
    return op.result


def _filled(operands: Sequence[Value]) -> Value:
    element, fill = operands
    return semiring("unary", [element], fill.type, [lambda present: present, lambda: fill])


def _if_all(operands: Sequence[Value]) -> Value:
    def gated(value: Value, gate: Value) -> Value:
        return semiring("unary", [gate], value.type, [lambda _: value, None])

    return functools.reduce(gated, operands)


def _if_any(operands: Sequence[Value]) -> Value:
    value, *gates = operands

    def either(left: Value, right: Value) -> Value:
        return semiring("binary", [left, right], value.type, [lambda *_: value] * 3)

    return functools.reduce(either, gates) if gates[1:] else _if_all(operands)


def _keep(operands: Sequence[Value]) -> Value:
    element, condition = operands
    return semiring("select", [element], element.type, [lambda _: condition])


_ON_VALUES: dict[str, Callable[[Sequence[Value]], Value]] = {
    "filled": _filled,
    "if_all": _if_all,
    "if_any": _if_any,
    "keep": _keep,
    "signs_of": lambda operands: termwise.signs_of(*operands),
    "product_of_signs": termwise.product_of_signs,
    # Its operands are the factors, and then the signs of each.
    "termwise_product": lambda each: termwise.product(
        each[: len(each) // 2], each[len(each) // 2 :]
    ),
}
