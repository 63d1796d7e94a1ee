"""Builds `sparse_tensor.foreach`, and reduces it to a walk over a sparse tensor as it is stored."""

from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, element_type, types_of
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern
from passloom_plugin.core.traversal import body_of, inline_block
from passloom_plugin.formats.axes import row_major
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import axes_in, is_sparse
from passloom_plugin.sparse.iteration.ops import FOREACH
from passloom_plugin.sparse.sorting import Entries, Visit, sorted_tensor
from passloom_plugin.sparse.streams.dense import Step, walk_elements
from passloom_plugin.sparse.streams.listed import listed_entries


def foreach(tensor: Value, carried: Values, step: Step) -> Values:
    types, rank = types_of(carried), ir.ShapedType(tensor.type).rank
    op = create(FOREACH, [tensor, *carried], types, regions=1)
    block = op.regions[0].blocks.append(*[ir.IndexType.get()] * rank, element_type(tensor), *types)
    arguments: Values = list(block.arguments)
    with ir.InsertionPoint(block):
        yielded = step(arguments[:rank], arguments[rank], arguments[rank + 1 :])
        create("sparse_tensor.yield", yielded)
    return list(op.results)


def each_stored(tensor: Value, visit: Visit) -> None:
    """Unlike `iterate`, it does not add up the entries that have equal coordinates."""

    def step(at: Values, value: Value, _: Values) -> Values:
        visit(at, value)
        return []

    foreach(tensor, [], step)


def stored_entries(tensor: Value) -> Entries:
    return replace(Entries.of(tensor), each=lambda v: each_stored(tensor, v), may_repeat=True)


@pattern(FOREACH)
def simplify_foreach(op: ir.OpView) -> Rewrite:
    tensor, *carried = op.operands
    order = _order(op) if "order" in op.attributes else None
    entries = listed_entries(tensor, order)
    if not entries and not is_sparse(tensor.type):
        return walk_elements(
            tensor,
            order or row_major(ir.ShapedType(tensor.type).rank),
            carried,
            lambda at, value, values: inline_block(body_of(op), [*at, value, *values]),
        )
    if entries:
        op.operands[0] = sorted_tensor(entries, entries.order, has_dense_top=False)
    elif order and order != (stored := stored_entries(tensor)).order:
        op.operands[0] = sorted_tensor(stored, order, has_dense_top=False)
    if order:
        del op.attributes["order"]
    return MODIFIED


def _order(op: ir.OpView) -> tuple[Axis, ...]:
    order = ir.AffineMapAttr(op.attributes["order"]).value
    axes, rank = axes_in(order), ir.ShapedType(op.operands[0].type).rank
    if axes is None or {axis.dimension for axis in axes} != set(range(rank)):
        raise PassError(op, "its order must be a permutation or a blocking of the dimensions")
    return axes
