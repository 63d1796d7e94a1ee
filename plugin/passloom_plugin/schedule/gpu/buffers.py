"""Moves a plan's buffers into the device's memory."""

from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    element_type,
    emit,
    segments,
    strided_metadata,
)
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.diagnostics import PassError, remark
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import is_buffer, strided_view
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    enclosing,
    move_here,
    ops_in,
    symbol_name,
    users,
)
from passloom_plugin.schedule.loops import LOOPS, address_of

# Upstream's deallocation compares addresses in this function, in arrays that only it reads.
_HELPER = "dealloc_helper"
_ACCESSES = ("memref.load", "memref.store")
_MAKERS = ("memref.alloc", "memref.alloca", "memref.get_global")
# These pass a buffer on, or read only its descriptor.
_TOUCH_NO_ELEMENT = (
    *("scf.", "cf.", "gpu.", "func.return", "arith.select", "builtin.unrealized_conversion_cast"),
    *(f"memref.{name}" for name in ("cast", "dim", "rank", "subview", "view", "reinterpret_cast")),
    *("memref.extract_", "memref.collapse_shape", "memref.expand_shape", "memref.reshape"),
)


def host_functions(module: ir.Operation) -> list[ir.Operation]:
    return [op for name, op in defined_functions(module).items() if not name.startswith(_HELPER)]


class PlaceBuffers(Pass, name="loom-place-buffers", anchor="builtin.module"):
    """Put the buffers of functions that launch kernels in the device's memory.

    Arguments and results are there too. Only what no kernel or caller sees stays on the host, such
    as a scalar. Where the host reads or writes an element on the device, it copies that element.
    """

    def run(self, root: ir.Operation) -> None:
        for function in host_functions(root):
            ops = [op for op in ops_in(function) if not enclosing(op, "gpu.launch")]
            makers = (op for op in ops if op.name in _MAKERS)
            on_host = {view for op in makers if _stays(op.result) for view in _views(op.result)}
            for op in ops:
                involved = [*op.operands, *(op.results if op.name in _MAKERS else ())]
                if any(is_buffer(each) and each not in on_host for each in involved):
                    with ir.InsertionPoint(op), op.location:
                        _place(op, function, root)


def _views(buffer: Value) -> Iterator[Value]:
    yield buffer
    for op in users(buffer):
        if op.name == "memref.cast":
            yield from _views(op.result)


def _stays(buffer: Value) -> bool:
    def is_hosts(op: ir.Operation) -> bool:
        if op.name == "func.call":
            return symbol_name(op, "callee").startswith(_HELPER)
        is_plain = op.name in (*_ACCESSES, "memref.cast", "memref.dealloc", "memref.dim")
        return is_plain and not enclosing(op, "gpu.launch")

    return all(is_hosts(op) for view in _views(buffer) for op in users(view))


def _place(op: ir.Operation, function: ir.Operation, module: ir.Operation) -> None:
    if op.name == "memref.alloc":
        op.result.replace_all_uses_with(_allocate(op.result.type, list(op.operands)))
    elif op.name == "memref.dealloc":
        create("gpu.dealloc", list(op.operands))
    elif op.name in _ACCESSES:
        _copy_element(op, function)
    elif op.name == "memref.get_global":
        if "constant" not in ir.SymbolTable(module)[symbol_name(op, "name")].attributes:
            raise PassError(op, "a GPU cannot use a global that may change: pass it as an argument")
        return _upload(op, function)
    elif op.name.startswith(_TOUCH_NO_ELEMENT) or _calls_own_function(op, module):
        return None
    else:
        what = f"@{symbol_name(op, 'callee')}" if op.name == "func.call" else f"'{op.name}'"
        raise PassError(op, f"{what} runs on the host, but its buffer is on the GPU")
    return op.erase()


def _calls_own_function(op: ir.Operation, module: ir.Operation) -> bool:
    return op.name == "func.call" and symbol_name(op, "callee") in defined_functions(module)


def _allocate(of: ir.Type, sizes: Values) -> Value:
    return emit("gpu.alloc", *sizes, to=of, operandSegmentSizes=segments(0, len(sizes), 0))


def _upload(constant: ir.Operation, function: ir.Operation) -> None:
    """The copy lasts as long as the call."""
    with ir.InsertionPoint.at_block_begin(body_of(function)):
        copy = _allocate(constant.result.type, [])
        constant.result.replace_all_uses_with(copy)
    with ir.InsertionPoint.after(copy.owner):
        move_here(constant)
    with ir.InsertionPoint.after(constant):
        create("gpu.memcpy", [copy, constant.result])
    for end in ops_in(function, "func.return"):
        with ir.InsertionPoint(end):
            create("gpu.dealloc", [copy])


def _copy_element(access: ir.Operation, function: ir.Operation) -> None:
    buffer, *indices = address_of(access)
    if indices and any(op.name in LOOPS for op in ancestors(access)):
        remark(access, "the host copies this element by itself, in each step of a loop")
    with ir.InsertionPoint.at_block_begin(body_of(function)):
        cell = allocate([], element_type(buffer), stack=True)
    base, offset, *shape = strided_metadata(buffer)
    place: Index = offset
    for index, stride in zip(indices, shape[len(indices) :], strict=True):
        place = ix.add(place, ix.mul(index, stride))
    anywhere = ir.StridedLayoutAttr.get(ir.ShapedType.get_dynamic_size(), [])
    element = strided_view(
        base, ir.MemRefType.get([], element_type(buffer), anywhere), place, [], []
    )
    if access.name == "memref.store":
        create("memref.store", [access.operands[0], cell])
        create("gpu.memcpy", [element, cell])
    else:
        create("gpu.memcpy", [cell, element])
        access.result.replace_all_uses_with(emit("memref.load", cell))
