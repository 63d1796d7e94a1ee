"""What the type of a buffer says about its memory, and views of that memory."""

import math
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit, segments
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index


def is_buffer(value: Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def is_plain(buffer: ir.MemRefType) -> bool:
    """Whether it has the default layout: row-major with no gaps."""
    return buffer.layout == ir.AffineMapAttr.get(ir.AffineMap.get_identity(buffer.rank))


def has_no_gaps(buffer: ir.MemRefType) -> bool:
    """Like `is_plain`, but with any offset. A dynamic stride fails: nothing proves it right."""
    if is_plain(buffer):
        return True
    if not isinstance(buffer.layout, ir.StridedLayoutAttr):
        return False
    for at, stride in enumerate(buffer.layout.strides):
        inner = range(at + 1, buffer.rank)
        is_known = not any(map(buffer.is_dynamic_dim, inner))
        if buffer.shape[at] != 1 and not (is_known and stride == math.prod(buffer.shape[at + 1 :])):
            return False
    return True


def strides_of(buffer: ir.MemRefType) -> list[int] | None:
    """None if its layout is not strided. The mark of a dynamic stride is negative."""
    try:
        return buffer.get_strides_and_offset()[0]
    except RuntimeError:
        return None


def at_any_offset(buffer: ir.MemRefType, strides: list[int]) -> ir.MemRefType:
    layout = ir.StridedLayoutAttr.get(ir.ShapedType.get_dynamic_stride_or_offset(), strides)
    return ir.MemRefType.get(buffer.shape, buffer.element_type, layout, buffer.memory_space)


def strided_view(
    base: Value, of: ir.MemRefType, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> Value:
    """The memory of `base` as an `of`. The numbers given serve where that type has none."""
    static_strides, static_offset = of.get_strides_and_offset()
    static = {"offsets": [static_offset], "sizes": of.shape, "strides": static_strides}
    dynamic = [
        [each for each, known in zip(given, fixed, strict=True) if of.is_dynamic_size(known)]
        for given, fixed in zip(([offset], sizes, strides), static.values(), strict=True)
    ]
    return emit(
        "memref.reinterpret_cast",
        base,
        *(ix.value(each) for group in dynamic for each in group),
        to=of,
        operandSegmentSizes=segments(1, *map(len, dynamic)),
        **{f"static_{name}": ir.DenseI64ArrayAttr.get(each) for name, each in static.items()},
    )


def cast_buffer(buffer: Value, to: ir.Type) -> Value:
    return buffer if buffer.type == to else emit("memref.cast", buffer, to=to)


def front(buffer: Value, length: Index) -> Value:
    """The first `length` elements along the last dimension of a plain buffer."""
    return subview(buffer, 0, length, 1)


def subview(buffer: Value, offset: int, length: Index, stride: int) -> Value:
    """A part of the last dimension of a plain buffer, with all of the others."""
    of, unknown = ir.MemRefType(buffer.type), ir.ShapedType.get_dynamic_size()
    outer = of.rank - 1
    sizes = [ix.size_of(buffer, at) for at in range(outer) if of.is_dynamic_dim(at)]
    shape, strides = [*of.shape[:outer], unknown], [*of.get_strides_and_offset()[0][:outer], stride]
    layout = None if (offset, strides) == (0, [1]) else ir.StridedLayoutAttr.get(offset, strides)
    return emit(
        "memref.subview",
        buffer,
        *sizes,
        ix.value(length),
        to=ir.MemRefType.get(shape, of.element_type, layout),
        operandSegmentSizes=segments(1, 0, len(sizes) + 1, 0),
        static_offsets=ir.DenseI64ArrayAttr.get([*[0] * outer, offset]),
        static_sizes=ir.DenseI64ArrayAttr.get(shape),
        static_strides=ir.DenseI64ArrayAttr.get([*[1] * outer, stride]),
    )


def buffer_for(tensor: Value, **attributes: ir.Attribute) -> Value:
    """The elements of a dense tensor, in a plain buffer."""
    shaped = ir.ShapedType(tensor.type)
    buffer = ir.MemRefType.get(shaped.shape, shaped.element_type)
    return emit("bufferization.to_buffer", tensor, to=buffer, **attributes)


def tensor_view(buffer: Value, tensor: ir.Type) -> Value:
    # Not `writable`: folding can hide a later read of the buffer from the bufferizer.
    return emit("bufferization.to_tensor", buffer, to=tensor, restrict=ir.UnitAttr.get())


def tensor_copy(tensor: Value) -> Value:
    counts = segments(0, 1, 0)
    return emit("bufferization.alloc_tensor", tensor, to=tensor.type, operandSegmentSizes=counts)


def padded_bytes(element: ir.Type) -> int:
    """The distance between two elements of a buffer. LLVM pads each to a power of two."""
    if isinstance(element, ir.VectorType):
        *outer, last = element.shape or [1]
        return math.prod(outer) * _power_of_two(last * padded_bytes(element.element_type))
    if isinstance(element, ir.ComplexType):
        return 2 * padded_bytes(element.element_type)
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return _power_of_two(-(-element.width // 8))
    if isinstance(element, ir.IndexType):
        return 8
    raise PassError(None, f"this buffer must hold numbers or vectors, not {element}")


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
