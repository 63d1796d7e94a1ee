"""Frees each temporary as soon as the loops are done with it."""

from mlir import ir

from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.pure_ops import names
from passloom_plugin.core.traversal import ancestors, defining_op, ops_in, users

# After any other use, something may still hold the buffer's address.
_PASSING_USES = names(
    memref="load store copy dim prefetch dealloc subview cast reshape expand_shape collapse_shape"
)


class FreeEarly(Pass, name="loom-free-early"):
    """Move each deallocation up to the last use of its buffer.

    Upstream puts them all at the end of their block, so a chain of ops would hold all of its
    temporaries at once. A buffer that is more than read, written and viewed stays until then.
    """

    def run(self, root: ir.Operation) -> None:
        for free in ops_in(root, "memref.dealloc"):
            if (last := _last_use(free)) is not None:
                free.move_after(last)


def _last_use(free: ir.Operation) -> ir.Operation | None:
    """Or the op around it, in the block of `free`."""
    last = defining_op(free.operands[0], "memref.alloc")
    if last is None or last.block != free.block:
        return None
    views = dependents([last.result], is_buffer)
    for user in (user for view in views for user in users(view) if user != free):
        outer = next((n for n in (user, *ancestors(user)) if n.parent == free.parent), None)
        is_stored = user.name == "memref.store" and user.operands[0] in views
        if user.name not in _PASSING_USES or is_stored or not outer or outer.block != free.block:
            return None
        last = outer if last.is_before_in_block(outer) else last
    return last
