"""The expression for one element of a `Map`, which is absent wherever the node has no entry."""

from collections.abc import Sequence

import numpy as np

from passloom.array.graph.nodes import (
    Map,
)
from passloom.array.graph.numbers import is_zero
from passloom.array.planner.program import (
    Apply,
    Expression,
)


def element_of(node: Map, raw: Sequence[Expression], filled: Sequence[Expression]) -> Expression:
    """`raw` has the operands' elements, which may be absent, and `filled` their values."""
    gates, op = [raw[each] for each in node.gates], node.op
    if op in ("same", "detach"):
        return (gates or filled)[0]
    if op == "keep":
        return Apply(op, (raw[0], filled[1]), node.dtype)
    if gates and _knows_absence(node):
        mixed = (raw[n] if n in node.gates else each for n, each in enumerate(filled))
        return Apply(op, tuple(mixed), node.dtype)
    value = filled[1] if op == "mask" else Apply(op, tuple(filled), node.dtype)
    gate = "if_all" if node.needs_all else "if_any"
    return Apply(gate, (value, *gates), node.dtype) if gates else value


def _knows_absence(node: Map) -> bool:
    """Whether the sparsifier's own arithmetic leaves out just the entries that the node lacks."""
    if node.op == "cast":
        source = node.operands[0].dtype
        return bool(np.can_cast(source, node.dtype)) or source.kind == node.dtype.kind == "f"
    if node.op in ("add", "subtract"):
        return all(each.sparsity and is_zero(each.fill) for each in node.operands)
    return node.op == "multiply" and all(is_zero(node.operands[n].fill) for n in node.gates)


def drops_entries(expression: Expression) -> bool:
    return isinstance(expression, Apply) and (
        expression.op == "keep" or any(map(drops_entries, expression.operands))
    )
