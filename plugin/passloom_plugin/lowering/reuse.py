"""Lets an element-wise op write over an input that nothing needs afterwards."""

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import ancestors, ops_in, users
from passloom_plugin.sparse.sparsify.kernel import Formula, UnsupportedError, linalg_names


class ReuseBuffers(Pass, name="loom-reuse-buffers"):
    """Make an input that dies at an element-wise op the destination of its result.

    The vectors of an iterative solver are then updated in place. This is only a hint:
    bufferization still allocates wherever writing in place would be unsafe.
    """

    def run(self, root: ir.Operation) -> None:
        # Bufferization cannot see who else reads a buffer that the program itself names.
        views = ops_in(root, "bufferization.to_buffer", "bufferization.to_tensor")
        if not any(op.name.endswith("to_buffer") or "writable" in op.attributes for op in views):
            apply_once(root, [pattern(*linalg_names(root))(reuse_input)])


def reuse_input(op: ir.OpView) -> Rewrite:
    try:
        kernel = Formula.of(op) if len(op.results) == 1 else None
    except UnsupportedError:
        return None
    if (
        kernel is None
        or kernel.sparse_inputs
        or kernel.has_reductions
        or kernel.reads(kernel.output)
    ):
        return None
    output = kernel.output
    dying = [
        each.value
        for each in kernel.inputs
        if (each.value.type, each.subscripts) == (output.value.type, output.subscripts)
        and _dies_at(each.value, op.operation)
    ]
    if not dying or output.encoding or output.value in dying:
        return None
    # A loop's own value comes first: it can then keep its buffer from one step to the next.
    op.operands[len(kernel.inputs)] = min(
        dying, key=lambda each: not isinstance(each.owner, ir.Block)
    )
    return MODIFIED


def _dies_at(value: Value, op: ir.Operation) -> bool:
    owner = value.owner
    block = owner if isinstance(owner, ir.Block) else owner.operation.block
    is_argument = isinstance(owner, ir.Block) and block.owner.operation.name == "func.func"
    if block != op.block or is_argument:
        return False
    for user in users(value):
        sibling = next(
            (each for each in (user, *ancestors(user)) if each.parent == op.parent), user
        )
        if sibling != op and not (sibling.block == block and sibling.is_before_in_block(op)):
            return False
    return True
