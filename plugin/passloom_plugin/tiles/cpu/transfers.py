"""Loads and stores of tiles, as vector transfers that reinterpret the bytes of the buffer."""

import itertools
import math
from collections.abc import Iterator, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    element_type,
    emit,
    integer,
    integer_attr,
    segments,
)
from passloom_plugin.core.control import require
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.cpu.checks import AccessStart
from passloom_plugin.tiles.ops import LOAD, STORE
from passloom_plugin.tiles.types import packed_bytes


@pattern(LOAD)
def load_tile(op: ir.OpView, _: Values) -> Rewrite:
    access = Access(op.operation)
    lines = _reinterpret(read(_window(access)), access.tile.scalar, access.lines.length)
    return _transposed(lines) if access.by_columns else lines


@pattern(STORE)
def store_tile(op: ir.OpView, operands: Values) -> Rewrite:
    access = Access(op.operation)
    lines = _transposed(operands[0]) if access.by_columns else operands[0]
    window = _window(access)
    whole = _held(window)
    if _line_bytes(whole) > access.lines.length:
        # A line ends within an element of the buffer, whose other bytes stay as they are.
        old = _bitcast(read(window), integer(8))
        lines = emit(
            "vector.insert_strided_slice",
            _bitcast(lines, integer(8)),
            old,
            offsets=_numbers(0, 0),
            strides=_numbers(1, 1),
        )
    write(_bitcast(lines, whole.element_type), window)
    return ERASE


def read(window: Value) -> Value:
    """All of a 2-D buffer. If it holds vectors, those of a row are joined."""
    held, buffer = _held(window), ir.MemRefType(window.type)
    if not isinstance(buffer.element_type, ir.VectorType):
        padding = emit("ub.poison", to=held.element_type)
        operands = [window, *ix.values([0, 0]), padding]
        return emit("vector.transfer_read", *operands, to=held, **_transfer(1, 2, 1, 0))
    pieces = emit("ub.poison", to=_in_pieces(buffer))
    for at in _positions(buffer.shape):
        piece = emit("memref.load", window, *ix.values(at))
        pieces = emit("vector.insert", piece, pieces, static_position=ir.DenseI64ArrayAttr.get(at))
    return emit("vector.shape_cast", pieces, to=held)


def write(held: Value, window: Value) -> None:
    buffer = ir.MemRefType(window.type)
    if not isinstance(buffer.element_type, ir.VectorType):
        operands = [held, window, *ix.values([0, 0])]
        create("vector.transfer_write", operands, regions=0, **_transfer(1, 1, 2, 0))
        return
    pieces = emit("vector.shape_cast", held, to=_in_pieces(buffer))
    for at in _positions(buffer.shape):
        piece = emit("vector.extract", pieces, static_position=ir.DenseI64ArrayAttr.get(at))
        create("memref.store", [piece, window, *ix.values(at)])


def _window(access: Access) -> Value:
    """The elements of the buffer that hold the tile, with a row for each of its lines."""
    element, lines, name = element_type(access.buffer), access.lines, access.op.name
    size = packed_bytes(element)
    shape, strides = [lines.count, -(-lines.length // size)], [access.lead, 1]
    place = AccessStart.of(access.buffer, access.indices)
    span = (lines.count - 1) * access.lead + shape[1]
    require(place.holds(span), f"'{name}' goes outside its buffer")
    if size % lines.alignment:
        require(
            ix.equal(ix.rem(ix.mul(place.offset, size), lines.alignment), 0),
            f"'{name}' has a start that is not a multiple of {lines.alignment} bytes",
        )
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    return emit(
        "memref.reinterpret_cast",
        place.allocation,
        ix.value(place.offset),
        to=ir.MemRefType.get(shape, element, ir.StridedLayoutAttr.get(dynamic, strides)),
        static_offsets=ir.DenseI64ArrayAttr.get([dynamic]),
        static_sizes=ir.DenseI64ArrayAttr.get(shape),
        static_strides=ir.DenseI64ArrayAttr.get(strides),
        operandSegmentSizes=segments(1, 1, 0, 0),
    )


def _reinterpret(lines: Value, element: ir.Type, length: int) -> Value:
    """The first `length` bytes of each line, as elements of another type."""
    of = ir.VectorType(lines.type)
    if _line_bytes(of) > length:
        lines = emit(
            "vector.extract_strided_slice",
            _bitcast(lines, integer(8)),
            to=ir.VectorType.get([of.shape[0], length], integer(8)),
            offsets=_numbers(0, 0),
            sizes=_numbers(of.shape[0], length),
            strides=_numbers(1, 1),
        )
    return _bitcast(lines, element)


def _bitcast(lines: Value, element: ir.Type) -> Value:
    of = ir.VectorType(lines.type)
    to = ir.VectorType.get([of.shape[0], _line_bytes(of) // packed_bytes(element)], element)
    return lines if to == of else emit("vector.bitcast", lines, to=to)


def _transposed(lines: Value) -> Value:
    of = ir.VectorType(lines.type)
    to = ir.VectorType.get(of.shape[::-1], of.element_type)
    return emit("vector.transpose", lines, to=to, permutation=ir.DenseI64ArrayAttr.get([1, 0]))


def _line_bytes(lines: ir.VectorType) -> int:
    return lines.shape[1] * packed_bytes(lines.element_type)


def _held(window: Value) -> ir.VectorType:
    pieces = _in_pieces(ir.MemRefType(window.type))
    return ir.VectorType.get([pieces.shape[0], math.prod(pieces.shape[1:])], pieces.element_type)


def _in_pieces(buffer: ir.MemRefType) -> ir.VectorType:
    element = buffer.element_type
    if isinstance(element, ir.VectorType):
        return ir.VectorType.get([*buffer.shape, *element.shape], element.element_type)
    return ir.VectorType.get(buffer.shape, element)


def _positions(shape: Sequence[int]) -> Iterator[list[int]]:
    return map(list, itertools.product(*map(range, shape)))


def _transfer(*operand_counts: int) -> dict[str, ir.Attribute]:
    return {
        "operandSegmentSizes": segments(*operand_counts),
        "permutation_map": ir.AffineMapAttr.get(ir.AffineMap.get_identity(2)),
        "in_bounds": ir.ArrayAttr.get([ir.BoolAttr.get(True)] * 2),
    }


def _numbers(*numbers: int) -> ir.Attribute:
    return ir.ArrayAttr.get([integer_attr(each) for each in numbers])
