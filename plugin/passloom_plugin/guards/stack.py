"""Keeps a program's recursion and its `memref.alloca` ops from overflowing the stack."""

from mlir import ir

from passloom_plugin.core.building import emit, integer, read_integer
from passloom_plugin.core.call_graph import callees_first, defined_functions, runtime_function
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    AnyOp,
    ancestors,
    attributes_of,
    body_of,
    function_type,
    ops_in,
    users,
)
from passloom_plugin.dialects.runtime import STACK_HAS_ROOM
from passloom_plugin.guards.allocations import static_bytes
from passloom_plugin.guards.failures import require

# Well within the room that support.mlir keeps free.
_MOST_BYTES = 16 << 10


class GuardStack(Pass, name="loom-guard-stack", anchor="builtin.module"):
    """Guard recursion and `memref.alloca` against overflowing the stack.

    These guards call `loom_stack_has_room`, which only passloom's runtime has.
    """

    def run(self, root: ir.Operation) -> None:
        names = {op.name for op in ops_in(root)}
        if "memref.alloca" in names:
            apply_once(root, [_guard_alloca])
        functions = defined_functions(root)
        if "func.call_indirect" in names:
            recursive = list(functions)
        else:
            recursive = callees_first(functions)[1] if "func.call" in names else []
        for name in recursive:
            function = functions[name]
            with ir.InsertionPoint.at_block_begin(body_of(function)), function.location:
                _require_room(function, f"the recursion in @{name} overflows the stack")


@pattern("memref.alloca")
def _guard_alloca(op: ir.OpView) -> Rewrite:
    """A buffer that may be large, or may be returned, moves to the heap."""
    function = next((each for each in ancestors(op) if each.name == "func.func"), None)
    if function is None:
        return None
    if _may_be_large(op) or _may_be_returned(op, function):
        return emit("memref.alloc", *op.operands, to=op.result.type, **attributes_of(op))
    if op.operation.block == body_of(function):
        return None
    _require_room(op, "'memref.alloca' overflows the stack: move it out of its loop")
    return MODIFIED


def _may_be_large(alloca: ir.OpView) -> bool:
    of = ir.ShapedType(alloca.result.type)
    size = static_bytes(of)
    size += read_integer(alloca, "alignment") if "alignment" in alloca.attributes else 0
    return not of.has_static_shape or size > _MOST_BYTES


def _may_be_returned(alloca: ir.OpView, function: ir.Operation) -> bool:
    returns_array = any(isinstance(of, ir.ShapedType) for of in function_type(function).results)
    return returns_array and not all(
        user.name.endswith((".load", ".store")) for user in users(alloca.result)
    )


def _require_room(op: AnyOp, message: str) -> None:
    callee = runtime_function(op, STACK_HAS_ROOM, [], [integer(1)])
    require(emit("func.call", to=integer(1), callee=callee), op, message)
