"""Speaks up for the schedules that an op seems to want, and that no loop nest will see."""

from mlir import ir

from passloom_plugin.core.diagnostics import remark
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects.requests import ORDER, THREAD_LOOP, Request, refuse_requests
from passloom_plugin.dialects.tasks import THREADS_HELP
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.kernel import Formula, UnsupportedError, indexing_maps, loop_of
from passloom_plugin.sparse.sparsify.lattice import TooManyPointsError
from passloom_plugin.sparse.sparsify.plan import Plan


class CheckRequests(Pass, name="loom-check-requests"):
    """Fail on a schedule request that is malformed, or is not on a structured linalg op.

    A `linalg.generic` whose loops look interchanged, but will run in another order, gets a remark.
    """

    threads: int = option(1, THREADS_HELP, minimum=1)

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root):
            if not (maps := indexing_maps(op)):
                refuse_requests(op, f"'{op.name}' is not a structured linalg op")
                continue
            request = Request.of(op, maps[0].n_dims)
            if request.thread_loop is not None and self.threads == 1:
                remark(op, f"{THREAD_LOOP} changes nothing, as there is only one thread")
            if op.name == "linalg.generic" and not request.order and _looks_interchanged(maps):
                _remark_on_other_order(op)


def _looks_interchanged(maps: list[ir.AffineMap]) -> bool:
    """People number loops as they first meet them, from the first input or from the result."""
    habits = (
        [loop_of(subscript) for each in operands for subscript in each.results]
        for operands in (maps, [maps[-1], *maps])
    )
    firsts = ([loop for loop in dict.fromkeys(each) if loop is not None] for each in habits)
    return all(each != sorted(each) for each in firsts)


def _remark_on_other_order(op: ir.Operation) -> None:
    try:
        kernel = Formula.of(op)
        plan = Plan.of(kernel, Algebra(kernel), reassociate=True)
    except (UnsupportedError, TooManyPointsError):
        return
    chosen = [each.dimension for each in plan.order if not each.within_block]
    if chosen != kernel.loops and not kernel.equations:
        advice = f"to run them as they are numbered, state {ORDER} = {kernel.loops}"
        remark(op, f"the loops look interchanged, but run in the order {chosen}: {advice}")
