"""Workgroup, private and scratch memory, as ordinary buffers of the function that runs a kernel."""

import math
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    allocate,
    constant,
    create,
    element_type,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import for_each
from passloom_plugin.core.conversion import CAST, cast, convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.traversal import ancestors, blocks_of, body_of, ops_in, ops_of
from passloom_plugin.tiles.kernels import MOST_THREADS, require_static

_ALIGNMENT = 64


def scratch(shape: Sequence[int], element: ir.Type) -> Value:
    """A buffer that lives as long as the function being built. The stack could overflow."""
    owner = ir.InsertionPoint.current.block.owner.operation
    function = next((op for op in (owner, *ancestors(owner)) if op.name == "func.func"), None)
    if function is None:
        raise PassError(None, "on the CPU, a tile op must be in a 'func.func' or a 'gpu.func'")
    with ir.InsertionPoint.at_block_begin(body_of(function)):
        buffer = allocate(shape, element)
    for block in blocks_of(function):
        if (last := block.operations[len(block.operations) - 1]).operation.name == "func.return":
            with ir.InsertionPoint(last):
                create("memref.dealloc", [buffer])
    return buffer


def workgroup_buffer(of: ir.Type) -> Value:
    """Build this where a block starts. All its bits are set, so a read before a write gives NaN."""
    memory = scratch([_bytes_of_buffer(of)], integer(8))
    fill(memory, constant(integer(8), -1))
    return _view(memory, 0, of)


def private_buffer(of: ir.Type, thread: Value) -> Value:
    size = _bytes_of_buffer(of)
    return _view(scratch([MOST_THREADS * size], integer(8)), ix.mul(thread, size), of)


def fill(buffer: Value, element: Value, outer: Sequence[Value] = ()) -> None:
    if len(outer) == ir.MemRefType(buffer.type).rank:
        create("memref.store", [element, buffer, *outer])
    else:
        size = ix.size_of(buffer, len(outer))
        for_each(0, size, lambda index: fill(buffer, element, [*outer, index]))


def drop_memory_spaces(root: ir.Operation) -> None:
    convert_types(root, _without_space, retype=lambda name: name != CAST)
    for op in ops_of(body_of(root)):
        if op.name == "memref.global":
            of = ir.TypeAttr(op.attributes["type"]).value
            op.attributes["type"] = ir.TypeAttr.get(_without_space(of) or of)


def relax_alignment(root: ir.Operation) -> None:
    """LLVM expects a vector at a multiple of its size, which neither NumPy nor malloc promises."""
    for op in ops_in(root, "memref.load", "memref.store", "vector.load", "vector.store"):
        element = element_type(op.operands[op.name.endswith("store")])
        if isinstance(element, ir.VectorType):
            op.attributes["alignment"] = integer_attr(padded_bytes(element.element_type))


def _view(memory: Value, start: ix.Index, of: ir.Type) -> Value:
    view = emit("memref.view", memory, ix.value(start), to=_without_space(of))
    return cast([view], [of])[0]


def _without_space(of: ir.Type) -> ir.Type | None:
    if isinstance(of, ir.MemRefType):
        return ir.MemRefType.get(of.shape, of.element_type, of.layout)
    if isinstance(of, ir.UnrankedMemRefType):
        return ir.UnrankedMemRefType.get(of.element_type, None)
    return None


def _bytes_of_buffer(of: ir.Type) -> int:
    buffer = ir.MemRefType(of)
    require_static(buffer)
    size = math.prod(buffer.shape) * padded_bytes(buffer.element_type)
    return -(-size // _ALIGNMENT) * _ALIGNMENT
