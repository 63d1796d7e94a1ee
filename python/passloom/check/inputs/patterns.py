"""Chooses which elements of a tensor are entries."""

import enum
import itertools
import math

import numpy as np

from passloom.storage.arrays import Array
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels import SINGLETON

_MOST_ENTRIES, _MANY_ENTRIES = 1024, 6000
_LONG = 1 << 20
_LANDMARKS = 7


class Sparsity(enum.Enum):
    EMPTY = enum.auto()
    ONE_ENTRY = enum.auto()
    EMPTY_ROWS = enum.auto()
    THIN = enum.auto()
    HALF = enum.auto()
    FULL = enum.auto()
    MANY = enum.auto()
    """Thousands, if the shape has room."""
    CORNERS = enum.auto()
    """The least, the middle and the greatest coordinates."""


_DENSITIES = {Sparsity.THIN: 0.15, Sparsity.HALF: 0.6, Sparsity.EMPTY_ROWS: 0.6}


def is_long(size: int) -> bool:
    """Whether the entries of two tensors would hardly ever meet, if they lay at random."""
    return size >= _LONG


def room(shape: tuple[int, ...]) -> tuple[int, ...]:
    """How many coordinates of each dimension the entries use."""
    return tuple(_LANDMARKS if is_long(size) else size for size in shape)


def places(
    pattern: Sparsity,
    shape: tuple[int, ...],
    encoding: Encoding | None,
    random: np.random.Generator,
) -> Array:
    """One row of coordinates for each entry. They are distinct, and the format can hold them."""
    extent = shape if encoding is None else _reach(shape, encoding)
    reach = room(extent)
    if pattern is Sparsity.EMPTY or 0 in shape:
        chosen = np.zeros((0, len(shape)), np.int64)
    elif pattern is Sparsity.ONE_ENTRY:
        chosen = random.integers(0, reach, (1, len(shape)))
    elif pattern is Sparsity.CORNERS:
        chosen = _grid([sorted({0, (size - 1) // 2, size // 2, size - 1}) for size in reach])
    elif math.prod(reach) > _MOST_ENTRIES:
        count = _MANY_ENTRIES if pattern is Sparsity.MANY else _MOST_ENTRIES
        chosen = np.unique(random.integers(0, reach, (count, len(shape))), axis=0)
    else:
        chosen = _grid([list(range(size)) for size in reach])
    if pattern is Sparsity.EMPTY_ROWS and shape:
        # The first and the last are empty, and so is one between two that are not.
        row = encoding.axes[0].dimension if encoding and encoding.axes else 0
        rows = chosen[:, row]
        chosen = chosen[(rows % 2 == 1) & ((rows < reach[row] - 1) | (rows == 1))]
    if density := _DENSITIES.get(pattern):
        chosen = chosen[random.random(len(chosen)) < density]
    for dimension, size in enumerate(extent):
        if is_long(size):  # Neighbours, and coordinates that differ only in their high bits.
            landmarks = np.array([0, 1, size // 3, size // 2, size // 2 + 1, size - 2, size - 1])
            chosen[:, dimension] = landmarks[chosen[:, dimension]]
    return chosen if encoding is None else fitted(random.permutation(chosen), shape, encoding)


def fitted(chosen: Array, shape: tuple[int, ...], encoding: Encoding) -> Array:
    """Those of the places that the format can hold. Only an unordered one keeps their order."""
    axes = encoding.axes
    assert axes is not None
    chosen = chosen[(chosen < _reach(shape, encoding)).all(axis=1)]
    if 0 < encoding.position_width < 64:
        chosen = chosen[: 2**encoding.position_width - 1]
    for number, level in enumerate(encoding.levels):
        is_lone = level.format == SINGLETON and encoding.levels[number - 1].unique
        if most := level.stored_per_block or is_lone:
            by_level = [
                divmod(chosen[:, axis.dimension], axis.block)[axis.within_block] for axis in axes
            ]
            chosen = chosen[_first_children(by_level[:number], by_level[number], most)]
    if all(level.ordered for level in encoding.levels):
        return chosen[np.lexsort(chosen.T[::-1])]
    return chosen


def _first_children(parents: list[Array], children: Array, most: int) -> list[int]:
    seen: dict[tuple[int, ...], set[int]] = {}
    kept = []
    for number, (*parent, child) in enumerate(zip(*parents, children, strict=True)):
        siblings = seen.setdefault(tuple(parent), set())
        if child in siblings or len(siblings) < most:
            siblings.add(child)
            kept.append(number)
    return kept


def _reach(shape: tuple[int, ...], encoding: Encoding) -> tuple[int, ...]:
    """The shape, less what the coordinates are too narrow to name."""
    reach = list(shape)
    for level in encoding.levels if 0 < encoding.coordinate_width < 64 else ():
        if (axis := level.axis) and not level.is_full and not axis.within_block:
            most = axis.block << encoding.coordinate_width
            reach[axis.dimension] = min(reach[axis.dimension], most)
    return tuple(reach)


def _grid(sides: list[list[int]]) -> Array:
    return np.array(list(itertools.product(*sides)), np.int64)
