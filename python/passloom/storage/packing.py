"""Builds the buffers of any format from a list of entries."""

import math
from collections.abc import Sequence

import numpy as np

from passloom.storage.arrays import Array
from passloom.storage.children import Children
from passloom.storage.narrowing import narrowed
from passloom.storage.packer import Packer
from passloom_plugin.formats.encoding import Encoding


def pack(
    shape: tuple[int, ...], encoding: Encoding, coordinates: Sequence[Array], values: Array
) -> list[Array]:
    """The entries may come in any order; repeats add up. Indices may still be too wide."""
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


def _pack_levels(
    shape: tuple[int, ...], encoding: Encoding, coordinates: list[Array], values: Array
) -> list[Array]:
    """Goes down the levels of one batch, tracking the position of each entry at the level above."""
    packer, at = Packer(shape, encoding), np.zeros(len(values), np.int64)
    for number, level in list(enumerate(encoding.levels))[encoding.batch_rank :]:
        # A non-unique level repeats its coordinate for each entry of the singletons below it.
        region = [n for n in range(len(coordinates)) if encoding.region_start(n) == number]
        keys = [at, *(coordinates[n] for n in ([number] if level.unique else region or [number]))]
        chosen, child_of = _distinct(keys)
        counts = np.bincount(at[chosen], minlength=packer.position_count)
        at = packer.add_level(number, counts, keys[1][chosen], np.bincount(child_of))[child_of]
    return packer.finish(
        Children.spread(narrowed(values, encoding), at, packer.position_count), values.dtype
    )


def _distinct(keys: list[Array]) -> tuple[Array, Array]:
    """One entry for each child, in the order of the parents, and the child of each entry."""
    is_new = _changes(keys)
    chosen, child_of = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    if np.any(np.diff(parents := keys[0][chosen]) < 0):  # The level above has permuted them.
        order = np.argsort(parents, kind="stable")
        chosen, child_of = chosen[order], np.argsort(order)[child_of]
    return chosen, child_of
