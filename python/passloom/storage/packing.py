"""Builds the buffers of any format from a list of entries."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from passloom.storage.arrays import Array, check_addressable
from passloom.storage.format_checks import Placed, check_users_levels
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding, Level
from passloom_plugin.formats.layout import Field, FieldKind, layout_of


def pack(
    shape: tuple[int, ...], encoding: Encoding, coordinates: Sequence[Array], values: Array
) -> list[Array]:
    """The entries may come in any order; repeats add up. Indices come out as int64."""
    axes = encoding.axes
    assert axes is not None
    by_level = []
    for axis in axes:
        whole = coordinates[axis.dimension].astype(np.int64, copy=False)
        by_level.append(
            whole
            if axis.block == 1 and not axis.within_block
            else np.divmod(whole, axis.block)[int(axis.within_block)]
        )
    sizes = [axis.size(shape) for axis in axes]
    by_level, values = _sorted_and_summed(by_level, sizes, values)
    if not encoding.batch_rank:
        return _pack_levels(shape, encoding, by_level, values)

    batches = sizes[: encoding.batch_rank]
    batch_of = np.ravel_multi_index(by_level[: len(batches)], batches) if len(values) else values
    bounds = np.searchsorted(batch_of, np.arange(max(math.prod(batches), 1) + 1))
    packed = [
        _pack_levels(shape, encoding, [each[part] for each in by_level], values[part])
        for part in map(slice, bounds, bounds[1:])
    ]
    return [_stacked(field, batches) for field in zip(*packed, strict=True)]


def _sorted_and_summed(
    coordinates: list[Array], sizes: list[int], values: Array
) -> tuple[list[Array], Array]:
    if not len(values):
        return coordinates, values
    if math.prod(sizes) < 2**63:
        keys = np.ravel_multi_index(coordinates, sizes)
        if np.all(keys[1:] > keys[:-1]):
            return coordinates, values
        order = np.argsort(keys, kind="stable")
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


@dataclass(frozen=True)
class Children:
    """What a level's format packs, sorted by parent and then by coordinate."""

    parents: Array
    coordinates: Array
    parent_count: int
    size: int
    """Of the level: each coordinate is less."""
    traits: Level
    numpy = np
    """For our own formats, whose package imports no NumPy."""

    @functools.cached_property
    def counts(self) -> Array:
        """How many children each parent has."""
        return np.bincount(self.parents, minlength=self.parent_count)

    @functools.cached_property
    def starts(self) -> Array:
        """How many come before each parent, and then how many there are."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @functools.cached_property
    def ranks(self) -> Array:
        """The number of each child among those of its parent."""
        ranks: Array = np.arange(len(self.parents)) - self.starts[self.parents]
        return ranks

    @staticmethod
    def spread(values: Any, positions: Array, count: int) -> Array:
        """An array of `count` zeros, with the values at these positions."""
        check_addressable([count], np.asarray(values).dtype)
        array = np.zeros(count, np.asarray(values).dtype)
        array[positions] = values
        return array


def _pack_levels(
    shape: tuple[int, ...], encoding: Encoding, coordinates: list[Array], values: Array
) -> list[Array]:
    """Goes down the levels of one batch, tracking the position of each entry at the level above."""
    at, count = np.zeros(len(values), np.int64), 1
    stored: dict[tuple[str, int], Any] = {("entries", -1): [len(values)]}
    placed: dict[int, Placed] = {}
    for number, level in list(enumerate(encoding.levels))[encoding.batch_rank :]:
        # A non-unique level repeats its coordinate for each entry of the singletons below it.
        region = [n for n in range(len(coordinates)) if encoding.region_start(n) == number]
        keys = [at, *(coordinates[n] for n in ([number] if level.unique else region or [number]))]
        chosen, child_of = (slice(None),) * 2 if level.is_full else _distinct(keys)
        assert level.axis is not None
        children = Children(at[chosen], keys[1][chosen], count, level.axis.size(shape), level)
        buffers, positions, position_count = level.format.pack(children)
        if set(buffers) != set(level.format.buffers):
            names = ", ".join(level.format.buffers)
            raise PassloomError(f"`pack` of the format '{level.format}' must fill {names}")
        stored |= {(name, number): buffer for name, buffer in buffers.items()}
        positions, position_count = np.asarray(positions, np.int64), int(position_count)
        placed[number] = count, children.parents, children.coordinates, positions, position_count
        at, count = positions[child_of], position_count
    indices = [
        _numbers([stored[field.name, level] for level in field.levels or [-1]], field)
        for field in layout_of(encoding).fields[:-1]
    ]
    check_users_levels(shape, encoding, indices, placed)
    return [*indices, Children.spread(values, at, count)]


def _distinct(keys: list[Array]) -> tuple[Array, Array]:
    """One entry for each child, in the order of the parents, and the child of each entry."""
    is_new = _changes(keys)
    chosen, child_of = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    if np.any(np.diff(parents := keys[0][chosen]) < 0):  # The level above has permuted them.
        order = np.argsort(parents, kind="stable")
        chosen, child_of = chosen[order], np.argsort(order)[child_of]
    return chosen, child_of


def _numbers(columns: list[Any], field: Field) -> Array:
    """The coordinates of several levels may share a buffer."""
    numbers = np.stack(columns, axis=1)
    if numbers.ndim != 2 or (numbers.size and numbers.dtype.kind not in "biu"):
        raise PassloomError(f"the buffer '{field.name}' must be a vector of integers")
    if field.kind is not FieldKind.OTHER or (width := field.width or 64) == 64:
        return numbers.ravel().astype(np.int64, copy=False)
    if numbers.size and not 0 <= int(numbers.min()) <= int(numbers.max()) < 2**width:
        raise PassloomError(f"the buffer '{field.name}' does not fit {width} unsigned bits")
    return numbers.ravel().astype(f"u{width // 8}")
