"""Finds the operands that the planned loops cannot walk as they are stored."""

from dataclasses import dataclass, replace

from passloom_plugin.core.building import Value
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.forms import keeps_forms, kept_form
from passloom_plugin.formats.named import nested_levels
from passloom_plugin.formats.views import source_of
from passloom_plugin.sparse.sparsify.kernel import Operand
from passloom_plugin.sparse.sparsify.plan import Plan
from passloom_plugin.sparse.sparsify.renumbering import can_renumber, has_room


@dataclass(frozen=True)
class OrderConflict:
    operand: int
    reason: str
    axes: tuple[Axis, ...]
    """The order of levels that the loops need."""
    top: Axis
    """The loop over the first of them."""
    wants_dense_top: bool


def next_conflict(plan: Plan, may_renumber: bool) -> OrderConflict | None:
    """A dense top may renumber other operands, which could then not be sorted outside loops."""
    conflicts = filter(None, (conflict_of(plan, n, may_renumber) for n in plan.operands))
    return min(conflicts, key=lambda each: each.wants_dense_top, default=None)


def conflict_of(plan: Plan, number: int, may_renumber: bool = False) -> OrderConflict | None:
    operand = plan.operands[number]
    wanted = tuple(each for each in plan.order if each.dimension in operand.dimensions)
    may_be_dense = len(wanted) > 1 and (
        has_room(plan, wanted[0].dimension)
        or (may_renumber and can_renumber(plan, wanted[0].dimension))
    )
    # The loops return to its first level again and again.
    needs_lookup = may_be_dense and plan.order[0] != wanted[0] and _has_dense_row(plan)
    if (reason := _reason(plan, number, operand, wanted, needs_lookup)) is None:
        return None
    axes = (replace(each, dimension=operand.dimensions.index(each.dimension)) for each in wanted)
    output = plan.kernel.output
    is_results_top = output.variables[:1] == wanted[:1] and output.levels[0].is_full
    is_dense = may_be_dense and (needs_lookup or is_results_top or operand.levels[0].is_full)
    return OrderConflict(number, reason, tuple(axes), wanted[0], is_dense)


def form_from_caller(plan: Plan, conflict: OrderConflict) -> Value | None:
    """An argument in the order of the loops, if the caller would keep that form."""
    operand = plan.operands[conflict.operand]
    argument, own = source_of(operand.value) or operand.value, operand.encoding
    is_blocked = any(each.block > 1 for each in conflict.axes)
    if own is None or own.pads or is_blocked or not keeps_forms(argument):
        return None
    are_dense = [conflict.wants_dense_top, *[False] * (len(conflict.axes) - 1)]
    positions, coordinates = (n and max(n, 32) for n in (own.position_width, own.coordinate_width))
    return kept_form(
        argument, Encoding(nested_levels(conflict.axes, are_dense), positions, coordinates)
    )


def _has_dense_row(plan: Plan) -> bool:
    """Otherwise the loops merge whole operands, and seldom come back to a row."""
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
        if not level.ordered and needs_order(plan, number, depth, level.unique):
            return "the loops need a 'nonordered' level in order"
    if needs_lookup and not encoding.levels[0].unique and is_merged(plan, number, wanted[0]):
        return "the loops look up its rows, which COO can only search for"
    return None


def needs_order(plan: Plan, number: int, depth: int, is_unique: bool = True) -> bool:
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
    # Below a reduction, the result still takes its entries in the order of its mask's.
    is_mask = number == plan.algebra.sampler and depth >= plan.entry_depth
    if result is not None and is_mask and result.levels[-1].ordered:
        return True
    # As in a row's maximum, the absent entries are only counted.
    is_alone = result is None and len(plan.operands) == 1 and not plan.kernel.equations
    if is_alone and plan.only_reductions_from(depth) and plan.algebra.one_visit_covers_absence():
        return not is_unique
    return is_merged(plan, number, variable)


def is_merged(plan: Plan, number: int, variable: Axis) -> bool:
    depth, present = plan.order.index(variable), plan.algebra.all_present
    present = present if depth < plan.entry_depth else present & plan.algebra.inputs
    stepped = plan.may_be_absent(depth, present)
    meets_others = len(stepped) > 1 or plan.lattice(depth).matters(present - stepped)
    return number in stepped and meets_others
