"""Finds the operands that the planned loops cannot walk as they are stored."""

from dataclasses import dataclass, replace

from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sparsify.kernel import Operand
from passloom_plugin.sparse.sparsify.plan import Plan


@dataclass(frozen=True)
class OrderConflict:
    operand: int
    reason: str
    axes: tuple[Axis, ...]
    """The order of levels that the loops need."""
    needs_lookup: bool
    """Whether the loops return to its first level again and again, and so want it dense."""


def conflict_of(plan: Plan, number: int) -> OrderConflict | None:
    operand = plan.operands[number]
    wanted = tuple(each for each in plan.order if each.dimension in operand.dimensions)
    needs_lookup = len(wanted) > 1 and plan.order[0] != wanted[0] and _has_dense_row(plan)
    reason = _reason(plan, number, operand, wanted, needs_lookup)
    axes = (replace(each, dimension=operand.dimensions.index(each.dimension)) for each in wanted)
    return None if reason is None else OrderConflict(number, reason, tuple(axes), needs_lookup)


def _has_dense_row(plan: Plan) -> bool:
    """Otherwise nothing takes memory in proportion to a dimension, which may then be huge."""
    output = plan.kernel.output
    return plan.has_workspace if output.encoding else bool(output.dimensions)


def _reason(
    plan: Plan, number: int, operand: Operand, wanted: tuple[Axis, ...], needs_lookup: bool
) -> str | None:
    encoding = operand.encoding
    assert encoding is not None
    if set(wanted) != set(operand.variables):
        return "its blocks differ from those of the loops"
    if wanted != operand.variables:
        return "the loops need its dimensions in another order"
    if encoding.may_scatter_repeats:
        return "it may repeat an entry anywhere in its storage"
    for variable, level in zip(wanted, encoding.levels, strict=True):
        depth = plan.order.index(variable)
        if not level.ordered and _needs_order(plan, number, depth, level.unique):
            return "the loops need a 'nonordered' level in order"
    if needs_lookup and not encoding.levels[0].unique and is_merged(plan, number, wanted[0]):
        return "the loops look up its rows, which COO can only search for"
    return None


def _needs_order(plan: Plan, number: int, depth: int, is_unique: bool) -> bool:
    variable, result = plan.order[depth], plan.kernel.output.encoding
    if plan.kernel.is_reduction(variable) and plan.algebra.combiner is None:
        return True
    if depth and plan.confining(depth):
        return True
    if result is not None and not is_unique:
        return True
    if result is not None and depth < plan.entry_depth:
        is_last = depth == len(result.levels) - 1
        if depth == 0 or not is_last or result.levels[depth].ordered:
            return True
    return is_merged(plan, number, variable)


def is_merged(plan: Plan, number: int, variable: Axis) -> bool:
    depth, present = plan.order.index(variable), plan.algebra.all_present
    present = present if depth < plan.entry_depth else present & plan.algebra.inputs
    stepped = plan.may_be_absent(depth, present)
    meets_others = len(stepped) > 1 or plan.lattice(depth).matters(present - stepped)
    return number in stepped and meets_others
