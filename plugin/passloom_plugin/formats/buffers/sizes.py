"""The sizes and the coordinates of dimensions, from those of levels and back."""

import functools
from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.indices import Index
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.formats.assembly import level_size, level_size_in
from passloom_plugin.formats.axes import axes_of, joined, split
from passloom_plugin.formats.types import encoding_of, is_sparse, read_encoding


@pattern("tensor.dim")
def lower_dim(op: ir.OpView) -> Rewrite:
    tensor, which = op.operands
    if not is_sparse(tensor.type):
        return None
    return _chosen(which, ir.ShapedType(tensor.type).rank, lambda at: dimension_size(tensor, at))


def dimension_size(tensor: Value, dimension: int) -> Index:
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    levels = (n for n, axis in enumerate(axes_of(encoding)) if axis.dimension == dimension)
    return functools.reduce(ix.mul, [level_size(tensor, level) for level in levels], 1)


@pattern("sparse_tensor.lvl")
def lower_level_size(op: ir.OpView, operands: list[Values]) -> Value:
    tensor, which = op.operands
    encoding, shaped = encoding_of(tensor.type), ir.ShapedType(tensor.type)
    assert encoding is not None, "the verifier admits only sparse tensors here"

    def size(level: int) -> Index:
        axis = encoding.levels[level].axis
        if axis and (axis.within_block or not shaped.is_dynamic_dim(axis.dimension)):
            return axis.size(shaped.shape)
        return level_size_in(operands[0][-1], level)

    return _chosen(which, len(encoding.levels), size)


def _chosen(which: Value, count: int, size: Callable[[int], Index]) -> Value:
    """One of `count` sizes, by a number that may be known only at run time."""
    if (known := ix.known(which)) is not None and known in range(count):
        return ix.value(size(known))
    chosen = ix.value(size(0))
    for number in range(1, count):
        chosen = ix.select(ix.equal(which, number), size(number), chosen)
    return chosen


@pattern("sparse_tensor.crd_translate")
def lower_translation(op: ir.OpView) -> Values:
    """Upstream's inverse of a level map that blocks only some dimensions permutes them."""
    encoding, given = read_encoding(op.attributes["encoder"]), list(op.operands)
    assert encoding is not None
    axes = axes_of(encoding)
    if "dim_to_lvl" in str(op.attributes["direction"]):
        return [split(axis, given[axis.dimension]) for axis in axes]
    coordinates = dict(zip(axes, given, strict=True))
    return [joined(coordinates, dimension) for dimension in range(len(op.results))]
