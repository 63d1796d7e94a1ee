"""Where a tile lies in memory."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, Values, element_type, emit, integer
from passloom_plugin.core.casts import cast
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.nvvm.spaces import address_space
from passloom_plugin.tiles.types import packed_bytes

_DYNAMIC_INDEX = -(2**31)  # Stands for an operand among the indices of llvm.getelementptr.


@dataclass(frozen=True)
class Place:
    address: Value
    pitch: int
    """The bytes from one line to the next."""
    by_columns: bool
    """Whether those lines are the tile's columns, not its rows."""

    @staticmethod
    def of(access: Access) -> "Place":
        pitch = access.lead * _unpadded_size(element_type(access.buffer))
        return Place(address_of(access.buffer, access.indices), pitch, access.by_columns)


def address_of(buffer: Value, indices: Values) -> Value:
    """No memref op gives a pointer, so this reads the descriptor that the buffer will become."""
    of = ir.MemRefType(buffer.type)
    word, pointer = integer(64), llvm.pointer_type(address_space(of))
    try:
        strides, start = of.get_strides_and_offset()
    except RuntimeError:
        raise PassError(None, f"a tile needs a strided buffer, not {of}") from None
    lists = [llvm.array_type(of.rank, word)] * 2 if of.rank else []
    (descriptor,) = cast([buffer], [llvm.struct_type([pointer, pointer, word, *lists])])

    def field(known: int, *position: int) -> ix.Index:
        if known != ir.ShapedType.get_dynamic_stride_or_offset():
            return known
        return ix.cast(llvm.extract(descriptor, position, word), ir.IndexType.get())

    offset = field(start, 2)
    for dimension, (index, stride) in enumerate(zip(indices, strides, strict=True)):
        offset = ix.add(offset, ix.mul(index, field(stride, 4, dimension)))
    offset = ix.mul(offset, _unpadded_size(of.element_type))
    return advance(llvm.extract(descriptor, [1], pointer), ix.cast(ix.value(offset), word))


def advance(address: Value, size: Value) -> Value:
    """`address` plus `size` bytes. A vector of sizes gives a vector of addresses."""
    shape = size.type.shape if isinstance(size.type, ir.VectorType) else None
    return emit(
        "llvm.getelementptr",
        address,
        size,
        to=ir.VectorType.get(shape, address.type) if shape else address.type,
        rawConstantIndices=ir.DenseI32ArrayAttr.get([_DYNAMIC_INDEX]),
        elem_type=ir.TypeAttr.get(integer(8)),
    )


def _unpadded_size(element: ir.Type) -> int:
    size = packed_bytes(element)
    if size != padded_bytes(element):
        raise PassError(None, f"CUDA pads each {element} in memory, so a tile cannot lie in them")
    return size
