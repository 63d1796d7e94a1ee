"""Builds the buffers of any format from a list of entries."""

import math
from collections.abc import Sequence

import numpy as np

from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding, Format
from passloom_plugin.formats.layout import FieldKind, layout_of


def pack(
    shape: tuple[int, ...], encoding: Encoding, coordinates: Sequence[Array], values: Array
) -> list[Array]:
    """The entries may come in any order; repeated ones add up. Indices come out as int64."""
    axes = encoding.axes
    assert axes is not None
    by_level = []
    for axis in axes:
        block, within = np.divmod(coordinates[axis.dimension].astype(np.int64), axis.block)
        by_level.append(within if axis.within_block else block)
    sizes = [axis.size(shape) for axis in axes]
    by_level, values = _sorted_and_summed(by_level, sizes, values)
    if not encoding.batch_rank:
        return _Packer(encoding, sizes, by_level).buffers(values)

    batches = sizes[: encoding.batch_rank]
    batch_of = np.ravel_multi_index(by_level[: len(batches)], batches) if len(values) else values
    bounds = np.searchsorted(batch_of, np.arange(max(math.prod(batches), 1) + 1))
    packed = [
        _Packer(encoding, sizes, [each[part] for each in by_level]).buffers(values[part])
        for part in map(slice, bounds, bounds[1:])
    ]
    return [_stacked(field, batches) for field in zip(*packed, strict=True)]


def _sorted_and_summed(
    coordinates: list[Array], sizes: list[int], values: Array
) -> tuple[list[Array], Array]:
    if not len(values):
        return coordinates, values
    if math.prod(sizes) < 2**63:
        order = np.argsort(np.ravel_multi_index(coordinates, sizes), kind="stable")
    else:
        order = np.lexsort(coordinates[::-1])
    coordinates = [each[order] for each in coordinates]
    starts = np.flatnonzero(_changes(coordinates))
    sums = np.add.reduceat(values[order], starts, dtype=values.dtype.type)
    return [each[starts] for each in coordinates], sums


def _changes(keys: Sequence[Array]) -> Array:
    """Which entries differ from the one before them in any key."""
    differs = np.ones(len(keys[0]), bool)
    differs[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return differs


def _stacked(buffers: Sequence[Array], batches: list[int]) -> Array:
    """One buffer for each batch, padded to the longest."""
    length = max(map(len, buffers))
    rows = np.stack([np.pad(buffer, (0, length - len(buffer))) for buffer in buffers])
    return rows[: math.prod(batches)].reshape(*batches, length)


class _Packer:
    """Goes down the levels, tracking the position of each entry at the level above."""

    def __init__(self, encoding: Encoding, sizes: list[int], coordinates: list[Array]) -> None:
        self._encoding, self._sizes, self._coordinates = encoding, sizes, coordinates
        self._at: Array = np.zeros(len(coordinates[0]), np.int64)
        self._count = 1
        self._stored: dict[tuple[FieldKind, int], Array] = {}

    def buffers(self, values: Array) -> list[Array]:
        steps = {
            Format.DENSE: self._dense,
            Format.COMPRESSED: self._compressed,
            Format.LOOSE_COMPRESSED: self._compressed,
            Format.SINGLETON: self._singleton,
            Format.STRUCTURED: self._structured,
        }
        for number in range(self._encoding.batch_rank, len(self._sizes)):
            steps[self._encoding.levels[number].format](number)
        indices = [
            np.stack([self._stored[field.kind, level] for level in field.levels], axis=1).ravel()
            for field in layout_of(self._encoding).fields[:-1]
        ]
        return [*indices, self._scattered(values)]

    def _dense(self, number: int) -> None:
        self._at = self._at * self._sizes[number] + self._coordinates[number]
        self._count *= self._sizes[number]

    def _compressed(self, number: int) -> None:
        level, levels = self._encoding.levels[number], range(number, len(self._sizes))
        # A non-unique level repeats its coordinate for each entry of the singletons below it.
        region = [n for n in levels if self._encoding.region_start(n) == number]
        keys = [self._coordinates[n] for n in (region[:1] if level.unique else region)]
        is_new = _changes([self._at, *keys])
        ends = np.cumsum(np.bincount(self._at[is_new], minlength=self._count))
        positions = np.concatenate([[0], ends])
        if level.format is Format.LOOSE_COMPRESSED:
            positions = np.repeat(positions, 2)[1:-1]
        self._stored[FieldKind.POSITIONS, number] = positions
        self._stored[FieldKind.COORDINATES, number] = keys[0][is_new]
        self._at, self._count = np.cumsum(is_new) - 1, int(is_new.sum())

    def _singleton(self, number: int) -> None:
        stored = self._stored[FieldKind.COORDINATES, number] = self._scattered(
            self._coordinates[number]
        )
        if np.any(stored[self._at] != self._coordinates[number]):
            raise PassloomError(f"singleton level {number} can hold only one entry for each parent")

    def _structured(self, number: int) -> None:
        kept, block = self._encoding.levels[number].stored_per_block, self._sizes[number]
        is_stored = np.zeros((self._count, block), bool)
        is_stored[self._at, self._coordinates[number]] = True
        spare = kept - is_stored.sum(axis=1, keepdims=True)
        if np.any(spare < 0):
            raise PassloomError(f"a block has more entries than the {kept}:{block} format stores")
        is_stored |= np.cumsum(~is_stored, axis=1) <= spare
        self._stored[FieldKind.COORDINATES, number] = np.nonzero(is_stored)[1]
        self._at = np.cumsum(is_stored)[self._at * block + self._coordinates[number]] - 1
        self._count *= kept

    def _scattered(self, per_entry: Array) -> Array:
        per_position = np.zeros(self._count, per_entry.dtype)
        per_position[self._at] = per_entry
        return per_position
