"""The entries of a `sparse<...>` constant, which may be too large to make dense."""

import json
import re
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit, literal_of
from passloom_plugin.core.control import for_each
from passloom_plugin.core.traversal import clone, defining_op
from passloom_plugin.formats.axes import row_major
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sorting import Entries, Visit

# The bindings show it only as text. One number stands for coordinates that are all the same.
_LITERAL = re.compile(r"sparse<(?:(\d+|\[[\d, ]*\]|\[\[.*?\]\]), (.*))?> : tensor<")


def listed_entries(tensor: Value, axes: Sequence[Axis] | None) -> Entries | None:
    """Sorted by `axes`, or else row by row. None if the tensor is no such constant."""
    op = defining_op(tensor, "arith.constant")
    literal = None if op is None else literal_of(op)
    if isinstance(literal, ir.DenseElementsAttr | None):
        return None
    if (parts := _LITERAL.match(str(literal))) is None:
        return None
    of = ir.RankedTensorType(tensor.type)
    order, points = tuple(axes or row_major(of.rank)), _points(parts[1], of.rank)
    # Each row has an entry's coordinates, and then its place among the values.
    rows = sorted(
        ([*point, number] for number, point in enumerate(points)),
        key=lambda row: [divmod(row[x.dimension], x.block)[x.within_block] for x in order],
    )

    def each(visit: Visit) -> None:
        if not rows:
            return
        table = dense_constant(f"dense<{rows}> : tensor<{len(rows)}x{of.rank + 1}xindex>")
        values = dense_constant(f"dense<{parts[2]}> : tensor<{len(rows)}x{of.element_type}>")

        def body(row: Value) -> None:
            *at, number = (
                emit("tensor.extract", table, row, ix.value(n)) for n in range(of.rank + 1)
            )
            visit(at, emit("tensor.extract", values, number))

        for_each(0, len(rows), body)

    may_repeat = len(set(map(tuple, points))) < len(points)
    return Entries(each, of, of.shape, order, may_repeat, width=0)


def _points(text: str | None, rank: int) -> list[list[int]]:
    listed = json.loads(text or "[]")
    if isinstance(listed, int):
        return [[listed] * rank]
    return [each if isinstance(each, list) else [each] for each in listed]


def dense_constant(literal: str) -> Value:
    """From text, as the bindings refuse an attribute with complex elements."""
    return clone(ir.Operation.parse(f"%0 = arith.constant {literal}"), {}).result
