"""Frees the buffers that bufferization and the storage lowering allocate."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.casts import change_type
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    attributes_of,
    function_type,
    has_body,
    ops_in,
    symbol_name,
    users,
)
from passloom_plugin.lowering.branches import structure_branches

# With dynamic ownership a private function can return its argument without copying it.
_PIPELINE = "builtin.module(buffer-deallocation-pipeline{private-function-dynamic-ownership})"


class FreeBuffers(Pass, name="loom-free-buffers", anchor="builtin.module"):
    """Free every buffer at the end of its block, in place of the program's own deallocations.

    This sets up upstream's ownership-based deallocation, for which loops made of branches become
    scf. What an external function returns is freed only if the program deallocates it.
    """

    stack: bool = option(True, "Keep `memref.alloca`; if false, it becomes an allocation too")

    def run(self, root: ir.Operation) -> None:
        if not self.stack:
            apply_once(root, [move_to_heap])
        if not ops_in(root, "memref.alloc"):
            return
        structure_branches(root)
        functions = ops_in(root, "func.func")
        called = {symbol_name(call, "callee") for call in ops_in(root, "func.call")}
        for function in functions:
            if symbol_name(function) in called and _returns_buffer(function):
                function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        known = set(map(symbol_name, functions))
        manager = PassManager.parse(_PIPELINE)
        manager.enable_verifier(False)  # A disguised call disagrees with its callee.
        with _disguised(_borrowed_buffers(root), root):
            apply_once(root, [erase_deallocation])
            try:
                manager.run(root)
            except ir.MLIRError:  # type: ignore[attr-defined]
                raise PassError(root, "cannot work out where to free the buffers") from None
        _erase_unused_helper(root, known)


@contextmanager
def _disguised(buffers: Values, root: ir.Operation) -> Iterator[None]:
    """Upstream frees any buffer that a call returns, but none that is cast from a tuple."""
    real: dict[ir.Type, ir.Type] = {}
    for buffer in buffers:
        disguise = ir.TupleType.get_tuple([buffer.type])
        real[disguise] = buffer.type
        change_type(buffer, disguise)
    yield
    if real:
        convert_types(root, real.get, retype=lambda name: name == "func.call")


def _borrowed_buffers(root: ir.Operation) -> Values:
    external = {symbol_name(each) for each in ops_in(root, "func.func") if not has_body(each)}
    calls = (call for call in ops_in(root, "func.call") if symbol_name(call, "callee") in external)
    buffers = (result for call in calls for result in call.results if is_buffer(result))
    return [buffer for buffer in buffers if not _is_deallocated(buffer)]


def _is_deallocated(buffer: Value) -> bool:
    views = dependents([buffer], is_buffer)
    return any(user.name == "memref.dealloc" for view in views for user in users(view))


@pattern("memref.alloca")
def move_to_heap(op: ir.OpView) -> Rewrite:
    return emit("memref.alloc", *op.operands, to=op.result.type, **attributes_of(op))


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
