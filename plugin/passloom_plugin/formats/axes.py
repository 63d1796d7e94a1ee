"""Index arithmetic between dimensions and the axes into which a format splits them."""

import functools
from collections.abc import Mapping

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Axis, Encoding

Coordinates = Mapping[Axis, Value]


def axes_of(encoding: Encoding) -> tuple[Axis, ...]:
    if encoding.axes is None:
        raise PassError(None, "a level map must be a permutation or a blocking of the dimensions")
    return encoding.axes


def row_major(rank: int) -> tuple[Axis, ...]:
    return tuple(map(Axis, range(rank)))


def axis_size(axis: Axis, dimension_size: Index) -> Index:
    return axis.block if axis.within_block else ix.div(dimension_size, axis.block)


def split(axis: Axis, index: Value) -> Value:
    """The coordinate along `axis` of an index into its dimension."""
    return ix.rem(index, axis.block) if axis.within_block else ix.value(ix.div(index, axis.block))


def joined(coordinates: Coordinates, dimension: int) -> Value:
    """The index into a dimension, from its block and its place in the block if it is split."""
    parts = (
        ix.mul(value, 1 if axis.within_block else axis.block)
        for axis, value in coordinates.items()
        if axis.dimension == dimension
    )
    return ix.value(functools.reduce(ix.add, parts, 0))
