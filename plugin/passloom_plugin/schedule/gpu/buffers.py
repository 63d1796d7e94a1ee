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
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.diagnostics import PassError, remark
from passloom_plugin.core.effects import is_itself_pure
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import is_buffer, strided_view
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    defining_op,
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
_GIVE_ADDRESS = ("memref.extract_aligned_pointer_as_index", "builtin.unrealized_conversion_cast")


def host_functions(module: ir.Operation) -> list[ir.Operation]:
    return [op for name, op in defined_functions(module).items() if not name.startswith(_HELPER)]


class PlaceBuffers(Pass, name="loom-place-buffers", anchor="builtin.module"):
    """Put the buffers of functions that launch kernels in the device's memory.

    Arguments and results are there too. Only what no kernel or caller sees stays on the host, such
    as a scalar. Where the host reads or writes an element on the device, it copies that element.
    Any other op of the host that has an effect on such a buffer is an error.
    """

    def run(self, root: ir.Operation) -> None:
        for function in host_functions(root):
            ops = [op for op in ops_in(function) if not enclosing(op, "gpu.launch")]
            makers = (op for op in ops if op.name in _MAKERS)
            on_host = {view for op in makers if _stays(op.result) for view in _views(op.result)}
            for op in ops:
                involved = [*op.operands, *op.results]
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
    elif op.name in _GIVE_ADDRESS:
        return _check_address(op, module) if is_buffer(op.operands[0]) else None
    elif _passes_on(op, module):
        return None
    else:
        raise _host_error(op)
    return op.erase()


def _check_address(source: ir.Operation, module: ir.Operation) -> None:
    """The host may compute with it, and give it to the runtime."""

    def may_be_address(value: Value) -> bool:
        return not (is_buffer(value) or defining_op(value, "func.call"))

    addresses = dependents(list(source.results), may_be_address)
    for op in (user for value in addresses for user in users(value)):
        is_runtime = op.name == "func.call" and symbol_name(op, "callee").startswith("loom_")
        if not (is_runtime or op.name in _ACCESSES or _passes_on(op, module)):
            raise _host_error(op)


def _host_error(op: ir.Operation) -> PassError:
    what = f"@{symbol_name(op, 'callee')}" if op.name == "func.call" else f"'{op.name}'"
    return PassError(op, f"{what} runs on the host, but its buffer is on the GPU")


def _passes_on(op: ir.Operation, module: ir.Operation) -> bool:
    if op.name == "func.call":
        return symbol_name(op, "callee") in defined_functions(module)
    return is_itself_pure(op)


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
