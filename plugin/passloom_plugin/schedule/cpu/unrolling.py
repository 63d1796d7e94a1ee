"""Keeps LLVM from unrolling the loops that the schedule has left as they are."""

from mlir import ir

from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.facts import ANNOTATION, keep_as_scheduled
from passloom_plugin.schedule.loops import LOOPS, For, recipe


class LimitUnrolling(Pass, name="loom-limit-unrolling"):
    """Tell LLVM not to unroll loops of unknown length, nor to vectorize searches and scatters.

    Such code compiles slowly, and takes longer to set up than a short row takes to run.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [keep_loop_rolled])


@pattern(*LOOPS)
def keep_loop_rolled(op: ir.OpView) -> Rewrite:
    is_counted = op.operation.name == "scf.for"
    if ANNOTATION in op.attributes or (is_counted and For(op).trip_count is not None):
        return None
    may_vectorize = is_counted and not _scatters(For(op))
    facts.state(op, _keep_rolled() if may_vectorize else keep_as_scheduled())
    return MODIFIED


def _scatters(loop: For) -> bool:
    if facts.CONSECUTIVE not in loop.op.attributes or loop.initial or not loop.is_innermost:
        return False
    indices = (list(store.operands)[-1] for store in ops_in(loop.op, "memref.store"))
    recipes = (recipe(index, loop.op, [loop.counter]) or [] for index in indices)
    return any(each.name == "memref.load" for ops in recipes for each in ops)


def _keep_rolled() -> dict[str, ir.Attribute]:
    """LLVM may vectorize the loop, but not unroll it."""
    annotation = "#llvm.loop_annotation<interleave = <count = 1 : i32>, unroll = <disable = true>>"
    return {ANNOTATION: ir.Attribute.parse(annotation)}
