"""A kernel's workgroup and private memory, as views of scratch buffers."""

import math

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit, integer
from passloom_plugin.core.casts import cast
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.core.traversal import symbol_name
from passloom_plugin.tiles.cpu.memory import fill, scratch, without_space
from passloom_plugin.tiles.kernels import is_workgroup, require_not_carried, require_static
from passloom_plugin.tiles.sizes import MOST_THREADS

_ALIGNMENT = 64


class Buffers:
    """Makes the buffers of a block where it starts, and those of a thread where they are asked."""

    def __init__(self, over_subgroups: ir.Operation, thread: Value) -> None:
        self._over_subgroups, self._thread = over_subgroups, thread
        self.globals: dict[str, Value] = {}

    def new(self, of: ir.Type, is_shared: bool) -> Value:
        if not is_shared:
            return _private_buffer(of, self._thread)
        with ir.InsertionPoint(self._over_subgroups):
            return _workgroup_buffer(of)


@pattern("memref.alloc", "memref.alloca")
def place_allocation(op: ir.OpView, buffers: Buffers) -> Rewrite:
    require_not_carried(op)
    return buffers.new(op.result.type, is_workgroup(op.result.type))


@pattern("memref.get_global")
def place_global(op: ir.OpView, buffers: Buffers) -> Rewrite:
    if not is_workgroup(op.result.type):
        return None
    if (name := symbol_name(op, "name")) not in buffers.globals:
        buffers.globals[name] = buffers.new(op.result.type, is_shared=True)
    return buffers.globals[name]


@pattern("memref.dealloc")
def drop_deallocation(op: ir.OpView) -> Rewrite:
    return ERASE


def _workgroup_buffer(of: ir.Type) -> Value:
    """Build this where a block starts. All its bits are set, so a read before a write gives NaN."""
    memory = scratch([_bytes_of_buffer(of)], integer(8))
    fill(memory, constant(integer(8), -1))
    return _view(memory, 0, of)


def _private_buffer(of: ir.Type, thread: Value) -> Value:
    size = _bytes_of_buffer(of)
    return _view(scratch([MOST_THREADS * size], integer(8)), ix.mul(thread, size), of)


def _view(memory: Value, start: ix.Index, of: ir.Type) -> Value:
    view = emit("memref.view", memory, ix.value(start), to=without_space(of))
    return cast([view], [of])[0]


def _bytes_of_buffer(of: ir.Type) -> int:
    buffer = ir.MemRefType(of)
    require_static(buffer)
    size = math.prod(buffer.shape) * padded_bytes(buffer.element_type)
    return -(-size // _ALIGNMENT) * _ALIGNMENT
