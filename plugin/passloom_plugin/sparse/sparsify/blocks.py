"""Products of matrices in blocks, whose terms gather a whole block at a time."""

from passloom_plugin.dialects.requests import Request
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.conflicts import next_conflict
from passloom_plugin.sparse.sparsify.kernel import Formula
from passloom_plugin.sparse.sparsify.plan import Plan


def plan_in_blocks(kernel: Formula, algebra: Algebra, reassociate: bool) -> Plan | None:
    """None unless the operands can stay as they are, and each term comes with a whole block."""
    output = kernel.output
    outer = sum(not each.within_block for each in output.variables)
    has_dense_blocks = not output.levels[outer - 1].is_full and all(
        variable.within_block and level.is_full
        for variable, level in zip(output.variables[outer:], output.levels[outer:], strict=True)
    )
    is_plain_sum = algebra.is_arithmetic and algebra.sampler is None and algebra.seed is None
    if not (has_dense_blocks and is_plain_sum) or kernel.equations or kernel.request != Request():
        return None
    plan = Plan.of(kernel, algebra, reassociate, gathers_blocks=True)
    if not (plan.combiner and plan.has_workspace) or next_conflict(plan, may_renumber=True):
        return None
    inner = range(plan.order.index(plan.result_variables[-1]) + 1, len(plan.order))
    are_full = (
        plan.order[depth].within_block and not plan.may_be_absent(depth, algebra.inputs)
        for depth in inner
    )
    return plan if all(are_full) else None
