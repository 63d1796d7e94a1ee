"""Keeps what a kernel allocates for each coordinate of a loop in proportion to the entries."""

import functools
import math
from collections.abc import Iterable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit
from passloom_plugin.core.control import branch, negate, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import outside_loops
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.counting import Team
from passloom_plugin.sparse.numbering import Numbering, Use, of_any_size
from passloom_plugin.sparse.sorting import Entries, sorted_tensor
from passloom_plugin.sparse.sparsify.dense import loop_sizes
from passloom_plugin.sparse.sparsify.equations import Equation
from passloom_plugin.sparse.sparsify.kernel import Operand
from passloom_plugin.sparse.sparsify.plan import Plan

SLACK = 32
SLACK_HELP = "A workspace has at most this many coordinates for each entry, or they are renumbered"

# A static size needs no test if this many entries would justify it.
_FEW_ENTRIES = 128
# With larger ones, a subscript reaches far beyond the sizes of its loops.
_LARGEST_STRIDE = 64


def renumbered(plan: Plan, loop: int, slack: int) -> Plan:
    """The same plan, with a loop that at run time is not much longer than the operands."""
    if not can_renumber(plan, loop) or loop in plan.numberings:
        return plan
    if (is_long := is_too_long(plan, loop, slack)) is None:
        return plan
    operands = {n: each for n, each in plan.operands.items() if loop in each.dimensions}
    uses = [Use(each.value, level_of(each, loop)) for each in operands.values()]
    axes = (axis for each in (*operands.values(), plan.kernel.output) for axis in each.variables)
    unit = math.lcm(*(axis.block for axis in axes if axis.dimension == loop))
    numbering = Numbering(uses, loop_sizes(plan.kernel)[loop], unit, is_long)
    changed = {
        number: replace(operand, value=tensor)
        for (number, operand), tensor in zip(operands.items(), numbering.tensors, strict=True)
    }
    numberings = {**plan.numberings, loop: numbering}
    return replace(plan, operands=plan.operands | changed, numberings=numberings)


def level_of(operand: Operand, loop: int) -> int:
    """The level of a loop, or of its blocks."""
    axes = enumerate(operand.variables)
    return next(level for level, axis in axes if axis.dimension == loop and not axis.within_block)


def is_too_long(plan: Plan, loop: int, slack: int) -> Value | None:
    """A test at run time, or None if it cannot be."""
    if has_room(plan, loop):
        return None
    size = loop_sizes(plan.kernel)[loop]
    if isinstance(size, int) and size <= slack * _FEW_ENTRIES:
        return None
    return _is_long(size, (each.value for each in plan.operands.values()), slack)


def has_room(plan: Plan, loop: int) -> bool:
    """Whether something already takes memory, or the loops time, for each coordinate of a loop."""
    kernel, algebra = plan.kernel, plan.algebra

    def is_dense(loop: int) -> bool:
        # The caller's form of an operand may have a dense level that the operand lacks.
        forms = () if loop in plan.numberings else plan.operands.values()
        return any(_stores_densely(n, loop) for n in (*kernel.inputs, kernel.output, *forms))

    def bounds_it(equation: Equation) -> bool:
        others = {each: factor for each, factor in equation.factors.items() if each != loop}
        is_small = all(abs(each) <= _LARGEST_STRIDE for each in others.values())
        return loop in equation.factors and is_small and all(map(is_dense, others))

    if plan.for_gpu or is_dense(loop) or any(map(bounds_it, kernel.equations)):
        return True
    users = {n for n, each in plan.operands.items() if loop in each.loops}
    follows_entries = algebra.sampler in users or all(case & users for case in algebra.cases)
    return not (follows_entries or kernel.is_tied(loop))


def can_renumber(plan: Plan, loop: int) -> bool:
    encodings = (each.encoding for each in plan.operands.values() if loop in each.dimensions)
    return not (plan.kernel.is_tied(loop) or any(each and each.batch_rank for each in encodings))


def _stores_densely(operand: Operand, loop: int) -> bool:
    if not operand.encoding:
        return loop in operand.dimensions or None in operand.dimensions
    return loop in operand.dimensions and operand.levels[level_of(operand, loop)].is_full


def with_dense_top(
    plan: Plan, number: int, axes: tuple[Axis, ...], team: Team, slack: int
) -> Value:
    """An operand in another order. As far as it can be, it is sorted outside enclosing loops."""
    operand, dimension = plan.operands[number], axes[0].dimension
    loop = operand.dimensions[dimension]
    assert loop is not None, "a sparse operand is indexed by loops"
    numbering = plan.numberings.get(loop)
    source = numbering.source_of(operand.value) if numbering else None

    def convert() -> list[Value]:
        return [sorted_tensor(Entries.of(operand.value), axes, True, team)]

    if source is None or outside_loops(source).block == ir.InsertionPoint.current.block:
        with outside_loops(operand.value):
            return convert()[0]
    # The numbers depend on other operands. Only if there will be none can the sort come early.
    with outside_loops(source):
        entries = Entries.of(source)
        shape = list(entries.shape)
        is_long = _is_long(shape[dimension], [source], slack)
        shape[dimension] = ix.select(is_long, 0, shape[dimension])
        if_short = replace(
            entries,
            each=lambda visit: when(negate(is_long), lambda: entries.each(visit)),
            tensor=of_any_size(source.type, dimension),
            shape=shape,
        )
        early = sorted_tensor(if_short, axes, True, team)
    return branch(is_long, [early.type], convert, lambda: [early])[0]


def _is_long(size: Index, tensors: Iterable[Value], slack: int) -> Value:
    counts: list[Index] = [emit("sparse_tensor.number_of_entries", each) for each in tensors]
    return ix.less(ix.mul(functools.reduce(ix.add, counts), slack), size)
