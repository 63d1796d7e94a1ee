"""Lists the entries that the buffers of any format hold."""

from collections.abc import Sequence

import numpy as np

from passloom.storage.arrays import Array
from passloom_plugin.formats.encoding import Encoding, Format
from passloom_plugin.formats.layout import FieldKind, layout_of


def unpack(
    shape: tuple[int, ...], encoding: Encoding, buffers: Sequence[Array]
) -> tuple[list[Array], Array]:
    """One array of coordinates for each dimension, and the values, in storage order."""
    layout, axes = layout_of(encoding), encoding.axes
    assert axes is not None
    by_level: list[Array] = []
    positions = np.zeros(1, np.int64)

    def read(kind: FieldKind, level: int | None, at: Array) -> Array:
        number = layout.find(kind, level)
        assert number is not None
        elements: Array = buffers[number][(*by_level[: layout.batch_rank], at)]
        return elements if kind is FieldKind.VALUES else elements.astype(np.int64)

    for number, (level, axis) in enumerate(zip(encoding.levels, axes, strict=True)):
        if level.has_positions:
            first = positions * (2 if level.format is Format.LOOSE_COMPRESSED else 1)
            begin = read(FieldKind.POSITIONS, number, first)
            counts = read(FieldKind.POSITIONS, number, first + 1) - begin
        else:
            width = axis.size(shape) if level.is_full else level.stored_per_block or 1
            begin, counts = positions * width, np.full(len(positions), width)
        parents = np.repeat(np.arange(len(positions)), counts)
        offsets = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        by_level = [coordinates[parents] for coordinates in by_level]
        positions = (begin[parents] + offsets) * (level.format is not Format.BATCH)
        if level.is_full:
            by_level.append(offsets)
        else:
            shared = layout.coordinates(number).levels
            slots = positions * len(shared) + shared.index(number)
            by_level.append(read(FieldKind.COORDINATES, number, slots))

    by_dimension = [np.zeros(len(positions), np.int64) for _ in shape]
    for axis, coordinates in zip(axes, by_level, strict=True):
        by_dimension[axis.dimension] += coordinates * (1 if axis.within_block else axis.block)
    return by_dimension, read(FieldKind.VALUES, None, positions)
