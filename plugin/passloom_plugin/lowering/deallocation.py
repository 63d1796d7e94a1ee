"""Frees the buffers that bufferization and sparse codegen allocate."""

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core.diagnostics import PassError, remark
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import blocks_of, function_type, ops_in, symbol_name

# With dynamic ownership a private function can return its argument without copying it.
_PIPELINE = "builtin.module(buffer-deallocation-pipeline{private-function-dynamic-ownership})"


class FreeBuffers(Pass, name="loom-free-buffers", anchor="builtin.module"):
    """Free every buffer after its last use, in place of the program's own deallocations.

    This sets up upstream's ownership-based deallocation, which accepts no `memref.dealloc`,
    `cf.switch` or loop made of branches. A module with the last two keeps its own deallocations.
    """

    def run(self, root: ir.Operation) -> None:
        allocations = ops_in(root, "memref.alloc")
        if not allocations:
            return
        functions = ops_in(root, "func.func")
        for unstructured in (*filter(_has_branch_loop, functions), *ops_in(root, "cf.switch")):
            remark(unstructured, "temporary buffers are not freed: write this control flow in scf")
            return
        called = {symbol_name(call, "callee") for call in ops_in(root, "func.call")}
        for function in functions:
            if symbol_name(function) in called and _returns_buffer(function):
                function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        known = set(map(symbol_name, functions))
        apply_once(root, [erase_deallocation])
        try:
            PassManager.parse(_PIPELINE).run(root)
        except ir.MLIRError:  # type: ignore[attr-defined]
            raise PassError(root, "cannot work out where to free the buffers") from None
        _erase_unused_helper(root, known)


@pattern("memref.dealloc")
def erase_deallocation(op: ir.OpView) -> Rewrite:
    return ERASE


def _erase_unused_helper(root: ir.Operation, known: set[str]) -> None:
    """Upstream defines one for deallocations that it then folds away."""
    needed = known | {symbol_name(call, "callee") for call in ops_in(root, "func.call")}
    for function in ops_in(root, "func.func"):
        if symbol_name(function) not in needed:
            function.erase()


def _returns_buffer(function: ir.Operation) -> bool:
    signature = function_type(function)
    is_called_from_c = "llvm.emit_c_interface" in function.attributes
    return not is_called_from_c and any(isinstance(of, ir.MemRefType) for of in signature.results)


def _has_branch_loop(function: ir.Operation) -> bool:
    """Removes blocks that nothing branches to, until none is left or only cycles are."""
    waiting = {block: len(block.predecessors) for block in blocks_of(function)}
    ready = [block for block, count in waiting.items() if count == 0]
    while ready:
        for successor in ready.pop().successors:
            waiting[successor] -= 1
            if waiting[successor] == 0:
                ready.append(successor)
    return any(waiting.values())
