"""Brings a GPU's sparse operands into forms whose rows its threads can walk side by side.

Sorting would take one thread, so the caller brings an operand in any other order that is needed.
"""

from collections.abc import Callable
from dataclasses import replace

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, allocate
from passloom_plugin.core.control import bisect, for_each
from passloom_plugin.core.traversal import (
    outside_loops,
)
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import assemble, buffers_of, level_sizes
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.forms import is_argument, kept_form
from passloom_plugin.formats.named import CSR_LEVELS, nested_levels
from passloom_plugin.formats.types import encoding_of, with_format
from passloom_plugin.formats.views import source_of
from passloom_plugin.sparse.sparsify.conflicts import conflict_of, is_merged
from passloom_plugin.sparse.sparsify.kernel import Operand
from passloom_plugin.sparse.sparsify.plan import Plan

_CONVERTED = "is converted on the host, and a passloom.Tensor keeps that form"


def for_threads(plan: Plan, number: int, explain: Callable[[str], None]) -> Value:
    """An operand, or another form of it if that serves better and is to be had."""
    operand, conflict = plan.operands[number], conflict_of(plan, number)
    repeats = not all(level.unique for level in operand.levels)
    source = source_of(operand.value)
    if source and conflict is None and number == plan.algebra.sampler:
        explain(f"{_CONVERTED}: the result has its pattern")
        return plain_form(operand.value)
    if conflict is None:
        top = operand.variables[0]
        steps_through = repeats or (not operand.levels[0].is_full and is_merged(plan, number, top))
        if number == plan.algebra.sampler or not steps_through:
            return operand.value
        if _is_dense_anywhere(plan, top.dimension) and _can_index_rows(operand):
            with outside_loops(operand.value):
                return _with_all_rows(operand.value)
        if not repeats:
            return operand.value
    if not is_argument(source or operand.value):
        return operand.value
    reason = conflict.reason if conflict else "a GPU cannot share out runs of equal coordinates"
    explain(f"{_CONVERTED}: {reason}")
    return kept_form(source or operand.value, _in_loop_order(plan, operand))


def plain_form(view: Value) -> Value:
    source, encoding = source_of(view), encoding_of(view.type)
    assert source is not None and encoding is not None
    return kept_form(source, encoding)


def _is_dense_anywhere(plan: Plan, loop: int) -> bool:
    """If not, the dimension may be far too long for an array."""
    dense = (each for each in (*plan.kernel.inputs, plan.kernel.output) if not each.encoding)
    tops = (each for each in plan.operands.values() if each.levels[0].is_full)
    return any(loop in each.dimensions for each in dense) or any(
        each.variables[0].dimension == loop for each in tops
    )


def _can_index_rows(operand: Operand) -> bool:
    top, *below = operand.levels
    if top.format.positions_per_parent != 1 or not top.ordered or not below:
        return False
    if top.unique:
        return below[0].format == top.format
    return below[0].soa and below[0].unique


def _with_all_rows(tensor: Value) -> Value:
    """COO or DCSR as CSR, on the same entries. Each row finds its position by itself."""
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    top, second, *deeper = encoding.levels
    ends, rows, *rest = buffers_of(tensor)
    row_starts = rest.pop(0) if top.unique else None
    sizes = level_sizes(tensor)
    count = ix.value(ix.add(sizes[0], 1))
    positions = allocate([count], ix.of_width(encoding.position_width))

    def locate(row: Value) -> None:
        first = bisect(0, ix.load(ends, [1]), lambda at: ix.less(ix.load(rows, [at]), row))
        ix.store(ix.load(row_starts, [first]) if row_starts else first, positions, [row])

    for_each(0, count, locate, facts.parallel())
    levels = replace(CSR_LEVELS[0], axis=top.axis), replace(second, format=top.format, soa=False)
    viewed = with_format(tensor.type, replace(encoding, levels=(*levels, *deeper)))
    return assemble(viewed, sizes, [positions, *rest])


def _in_loop_order(plan: Plan, operand: Operand) -> Encoding:
    """A dense block stays dense. Any other dense level but the first would add entries."""
    assert operand.encoding is not None
    wanted = [each for each in plan.order if each.dimension in operand.dimensions]
    blocks = [each for each in operand.variables if each.within_block]
    is_blocked = set(wanted) == set(operand.variables) and all(
        level.is_full for level in operand.levels[len(wanted) - len(blocks) :]
    )

    def is_dense(variable: Axis) -> bool:
        is_top = variable == wanted[0] and len(wanted) > 1
        return (is_blocked and variable in blocks) or (
            is_top and _is_dense_anywhere(plan, variable.dimension)
        )

    axes = (replace(each, dimension=operand.dimensions.index(each.dimension)) for each in wanted)
    widths = operand.encoding.position_width, operand.encoding.coordinate_width
    positions, coordinates = (width and max(width, 32) for width in widths)
    return Encoding(nested_levels(axes, map(is_dense, wanted)), positions, coordinates)
