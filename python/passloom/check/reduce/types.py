"""Moves that change a type everywhere: plainer formats, and smaller shapes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from mlir import ir

from passloom.check.inputs.patterns import is_long
from passloom.check.reduce.data import cropped
from passloom.check.reduce.draft import Draft, Edit, InapplicableError, runs
from passloom.check.values import SparseValue
from passloom_plugin.core.traversal import body_of, values_defined_by
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED, DENSE
from passloom_plugin.formats.types import encoding_of, sparse_type, with_encoding

_Shaped = ir.RankedTensorType | ir.MemRefType
_MOST_CROPS = 15  # For one size: its halves, quarters and eighths.


def shaped_types(draft: Draft) -> list[_Shaped]:
    types = (value.type for op in draft.ops() for value in values_defined_by(op))
    return [of for of in dict.fromkeys(types) if isinstance(of, _Shaped)]


def oddities(encoding: Encoding) -> int:
    """In how many ways a format differs from CSR, or from its like in other ranks."""
    plain = _plain_levels(len(encoding.levels))
    return (
        bool(encoding.position_width)
        + bool(encoding.coordinate_width)
        + sum(
            (level.format != model.format) + (level.axis != model.axis)
            for level, model in zip(encoding.levels, plain, strict=True)
        )
        + sum(not level.unique or not level.ordered for level in encoding.levels)
    )


def simplify_formats(draft: Draft) -> Iterator[Edit]:
    sparse = {of.encoding: of for of in shaped_types(draft) if isinstance(of, ir.RankedTensorType)}
    has_long_shape = any(is_long(size) for of in shaped_types(draft) for size in of.shape)
    for attribute, tensor in sparse.items():
        encoding = encoding_of(tensor)
        if attribute is not None and encoding and encoding.axes and not encoding.is_slice:
            if not has_long_shape:
                yield partial(_make_dense, draft, attribute)
            for simpler in dict.fromkeys(_simpler(encoding, tensor.rank)):
                yield partial(_change_format, draft, tensor, simpler)


def shrink_shapes(draft: Draft) -> Iterator[Edit]:
    """Crops all dimensions of one size, or only those that have one number too."""
    shapes = [tuple(of.shape) for of in shaped_types(draft)]
    shapes += [argument.shape for argument in draft.arguments or ()]
    axes = sorted({(size, axis) for shape in shapes for axis, size in enumerate(shape) if size > 1})
    for size in sorted({size for size, _ in axes}, reverse=True):
        numbers = [axis for each, axis in axes if each == size]
        for chosen in [numbers, *([axis] for axis in numbers if numbers[1:])]:
            yield from (partial(_crop, draft, size, chosen, kept) for kept in _parts(size))


def _parts(size: int) -> Iterator[Sequence[range]]:
    """Ways to keep some of `range(size)`."""
    for length in (1, 2, 4):
        if length < size:
            yield from ([range(length)], [range(size - length, size)])
    for _, dropped in zip(range(_MOST_CROPS), runs(size), strict=False):
        if len(dropped) < size:
            yield [range(dropped.start), range(dropped.stop, size)]


def _plain_levels(rank: int) -> tuple[Level, ...]:
    formats = [DENSE if rank > 1 else COMPRESSED, *[COMPRESSED] * (rank - 1)]
    return tuple(Level(each, Axis(number)) for number, each in enumerate(formats))


def _simpler(encoding: Encoding, rank: int) -> Iterator[Encoding]:
    levels, plain = encoding.levels, _plain_levels(len(encoding.levels))
    yield Encoding(_plain_levels(rank))
    yield replace(encoding, position_width=0)
    yield replace(encoding, coordinate_width=0)
    if len(levels) == rank:
        in_order = (replace(level, axis=Axis(number)) for number, level in enumerate(levels))
        yield replace(encoding, levels=tuple(in_order))
    for number, level in enumerate(levels):
        for new in (Level(plain[number].format, level.axis), replace(level, ordered=True)):
            yield replace(encoding, levels=(*levels[:number], new, *levels[number + 1 :]))


def _change_format(draft: Draft, tensor: ir.RankedTensorType, encoding: Encoding) -> None:
    new = ir.RankedTensorType(sparse_type(tensor.shape, tensor.element_type, encoding)).encoding
    assert tensor.encoding is not None and new is not None
    _retype(draft, partial(with_encoding, old=tensor.encoding, new=new))


def _make_dense(draft: Draft, encoding: ir.Attribute) -> None:
    def convert(of: ir.Type) -> ir.Type:
        if isinstance(of, ir.RankedTensorType) and encoding_of(of) and of.encoding == encoding:
            return ir.RankedTensorType.get(of.shape, of.element_type)
        return of

    _retype(draft, convert)
    for entry in filter(draft.is_entry, draft.ops()):
        for number, argument in enumerate(arguments := draft.arguments or []):
            is_dense_now = encoding_of(body_of(entry).arguments[number].type) is None
            if isinstance(argument, SparseValue) and is_dense_now:
                arguments[number] = argument.toarray()


def _crop(draft: Draft, size: int, axes: list[int], kept: Sequence[range]) -> None:
    def matching(shape: Sequence[int]) -> list[int]:
        return [axis for axis in axes if axis < len(shape) and shape[axis] == size]

    def convert(of: ir.Type) -> ir.Type:
        if not isinstance(of, _Shaped):
            return of
        shape, changed = of.shape, matching(of.shape)
        shape = [sum(map(len, kept)) if n in changed else old for n, old in enumerate(shape)]
        if isinstance(of, ir.MemRefType):
            return ir.MemRefType.get(shape, of.element_type, of.layout, of.memory_space)
        return ir.RankedTensorType.get(shape, of.element_type, of.encoding)

    for op in draft.ops("arith.constant"):
        literal, new = op.attributes["value"], convert(op.result.type)
        if new == op.result.type:
            continue
        if not isinstance(literal, ir.DenseElementsAttr):
            raise InapplicableError
        if literal.is_splat:
            op.attributes["value"] = ir.DenseElementsAttr.get_splat(new, literal.get_splat_value())
        else:
            array: Any = np.array(literal)
            array = np.ascontiguousarray(cropped(array, matching(array.shape), kept))
            op.attributes["value"] = ir.DenseElementsAttr.get(array, type=new)
    _retype(draft, convert)
    if draft.arguments is not None:
        draft.arguments = [cropped(each, matching(each.shape), kept) for each in draft.arguments]


def _retype(draft: Draft, convert: Callable[[ir.Type], ir.Type]) -> None:
    for op in draft.ops():
        for value in values_defined_by(op):
            value.set_type(convert(value.type))
        if "function_type" in op.attributes:
            old = ir.TypeAttr(op.attributes["function_type"]).value
            if isinstance(old, ir.FunctionType):
                inputs, results = (
                    [convert(of) for of in side] for side in (old.inputs, old.results)
                )
                op.attributes["function_type"] = ir.TypeAttr.get(
                    ir.FunctionType.get(inputs, results)
                )
