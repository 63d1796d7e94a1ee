"""What a level's format packs: the children of all its parents, with ways to arrange them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from passloom.storage.arrays import Array, aligned_zeros
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Level


@dataclass(frozen=True)
class Children:
    """They are sorted by parent, and then by coordinate."""

    counts: Array
    """How many children each parent has."""
    coordinates: Array
    size: int
    """Of the level: each coordinate is less."""
    traits: Level
    weights: Array | int = 1
    """The number of entries at or below each child."""
    numpy = np
    """For our own formats, whose package imports no NumPy."""

    @property
    def parent_count(self) -> int:
        return len(self.counts)

    @functools.cached_property
    def parents(self) -> Array:
        return np.arange(self.parent_count).repeat(self.counts)

    @functools.cached_property
    def starts(self) -> Array:
        """How many come before each parent, and then how many there are."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @functools.cached_property
    def ranks(self) -> Array:
        """The number of each child among those of its parent."""
        return self.counted_from(np.zeros_like(self.counts), 1)

    @staticmethod
    def spread(values: Any, positions: Array, count: int) -> Array:
        """An array of `count` zeros, with the values at these positions."""
        array = aligned_zeros(int(count), np.asarray(values).dtype)
        array[positions] = values
        return array

    def counted_from(self, firsts: Array, step: int) -> Array:
        """For each child, its parent's number in `firsts` plus `step` times its rank."""
        numbers: Array = (firsts[: self.parent_count] - step * self.starts[:-1]).repeat(self.counts)
        numbers += np.arange(0, step * len(numbers), step)
        return numbers

    def counts_by(self, height: int) -> Array:
        """`counts` with a row for each slice of `height` parents. The last is filled with 0."""
        return np.pad(self.counts, (0, -self.parent_count % height)).reshape(-1, height)

    def only(self, chosen: Array) -> "Children":
        """Those with these rising numbers."""
        counts = np.diff(chosen.searchsorted(self.starts))
        return replace(self, counts=counts, coordinates=self.coordinates[chosen], weights=1)

    def spans(self, height: int) -> tuple[Array, Array]:
        """The least and the greatest coordinate in each slice. An empty slice has zeros."""
        edges = np.append(self.starts[:-1:height], self.starts[-1])
        has_any, (least, greatest) = edges[:-1] < edges[1:], np.zeros((2, len(edges) - 1), np.int64)
        least[has_any] = np.minimum.reduceat(self.coordinates, edges[:-1][has_any])
        greatest[has_any] = np.maximum.reduceat(self.coordinates, edges[:-1][has_any])
        return least, greatest

    def as_offsets(self, height: int, bits: int) -> tuple[Array, Array]:
        """The least coordinate in each slice, and what each child adds to that."""
        least, greatest = self.spans(height)
        if (span := int((greatest - least).max(initial=0))) >> bits:
            raise PassloomError(
                f"the format '{self.traits.format}' cannot hold it: coordinates that share a base "
                f"lie {span} apart, which does not fit {bits} bits"
            )
        narrow = np.dtype(f"u{bits // 8}")  # Both wrap round, and their difference does not.
        bases = least.astype(narrow).repeat(self.counts_by(height).sum(axis=1))
        return least, self.coordinates.astype(narrow) - bases

    def by_diagonal(self, height: int) -> tuple[Array, Array, Array]:
        """The diagonals that have a child in each slice of parents.

        It gives where each slice's diagonals start, the coordinate of each in the slice's first
        row, and for each of its rows 1 + the number of the child there, or else 0.
        """
        count, rows = len(self.coordinates), -(-self.parent_count // height) * height
        dtype = np.int32 if max(self.size + height, count, rows) < 2**31 - 1 else np.int64
        shifts = np.tile(np.arange(height, 0, -1, dtype=np.int8), rows // height)[
            : self.parent_count
        ]
        keys = np.add(self.coordinates, shifts.repeat(self.counts), dtype=dtype, casting="unsafe")
        names, width = None, self.size + height
        if width > 4 * (count + rows):  # SciPy needs room for each key.
            names, keys = np.unique(keys, return_inverse=True)
            width = max(len(names), 1)
        starts = np.pad(self.starts, (0, rows - self.parent_count), "edge").astype(dtype)
        numbers = np.arange(1, count + 1, dtype=dtype)
        grid = scipy.sparse.csr_array((numbers, keys, starts), (rows, width)).tobsr((height, 1))
        bases = grid.indices if names is None else names[grid.indices]
        return grid.indptr, bases - height, grid.data.reshape(-1, height)
