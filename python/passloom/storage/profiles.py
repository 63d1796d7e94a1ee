"""Measures what decides how fast a matrix is in each format. No measure reads all its entries."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from passloom.storage.arrays import Array
from passloom.storage.children import Children
from passloom_plugin.formats.levels.slices import HEIGHT, runs_in
from passloom_plugin.formats.named import CSR_LEVELS

_LINE_BYTES = 64
_STRETCHES = 4
_SAMPLED_ENTRIES = 4096
_FEWEST_SAMPLES = 16
_GOLDEN = (5**0.5 - 1) / 2


class RunShares(NamedTuple):
    """The slots of each kind that `runs` takes, for one entry."""

    runs: float
    others: float


@dataclass(frozen=True)
class Profile:
    csr: Any
    """A canonical SciPy array with some entries."""

    @functools.cached_property
    def counts(self) -> Array:
        counts: Array = np.diff(self.csr.indptr)
        return counts

    @functools.cached_property
    def irregularity(self) -> float:
        """The share of the rows that have another length than the row before."""
        return np.count_nonzero(self.counts[1:] != self.counts[:-1]) / len(self.counts)

    @functools.cached_property
    def misses(self) -> tuple[float, float]:
        """The shares of the reads of x that miss the nearest cache, and the next one."""
        return self._misses(32 << 10), self._misses(512 << 10)

    def _misses(self, cache: int) -> float:
        """Judged by how many lines of x a stretch of entries reads."""
        if (size := self.csr.shape[1] * self.csr.dtype.itemsize) <= cache:
            return 0
        length = min(2 * cache // _LINE_BYTES, self.csr.nnz)
        starts = _spread(_STRETCHES, self.csr.nnz - length + 1)
        columns = np.stack([self.csr.indices[start : start + length] for start in starts])
        lines = np.sort(columns // (_LINE_BYTES // self.csr.dtype.itemsize))
        return (
            float(np.mean(lines[:, 1:] != lines[:, :-1]) * (1 - cache / size)) if length > 1 else 0
        )

    def widths(self, window: int) -> Array:
        """The slots of each slice, if the rows are sorted in windows of this size."""
        counts = _in_groups(self.counts, max(window, HEIGHT))
        if window > HEIGHT:
            return np.sort(counts)[:, ::-HEIGHT].ravel()[: -(-len(self.counts) // HEIGHT)]
        return functools.reduce(np.maximum, counts.T)  # type: ignore[no-any-return]

    def span(self, height: int) -> int:
        """At least how far apart two coordinates lie in any group of so many rows."""
        if self.csr.shape[1] <= 1 << 16:
            return int(self.csr.shape[1] - 1)
        first, last = self._ends
        groups = np.arange(0, len(first), height)
        return int((np.maximum.reduceat(last, groups) - np.minimum.reduceat(first, groups)).max())

    @functools.cached_property
    def _ends(self) -> tuple[Array, Array]:
        indices, indptr, is_empty = self.csr.indices, self.csr.indptr, self.counts == 0
        first = np.where(is_empty, self.csr.shape[1] - 1, indices.take(indptr[:-1], mode="clip"))
        return first, np.where(is_empty, 0, indices[indptr[1:] - 1])

    def run_shares(self) -> RunShares:
        sample = self._sample(HEIGHT)
        children = Children(*sample, self.csr.shape[1], CSR_LEVELS[1])
        buffers, _, others = runs_in(children)
        slots = len(buffers["run_mask"]), children.only(others).counts_by(HEIGHT).max(axis=1).sum()
        return RunShares(*(each / max(len(children.coordinates), 1) for each in slots))

    def may_have_blocks(self, side: int) -> bool:
        """Whether a sample consists of full square blocks."""
        if any(size % side for size in (*self.csr.shape, self.csr.nnz // side, self.csr.nnz)):
            return False
        if any((self.counts[n::side] != self.counts[::side]).any() for n in range(1, side)):
            return False
        counts, columns = self._sample(side)
        block_rows = (np.arange(len(counts)) // side).repeat(counts)
        blocks = np.unique(block_rows * (self.csr.shape[1] // side) + columns // side)
        return len(blocks) * side * side == len(columns)

    def _sample(self, height: int) -> tuple[Array, Array]:
        """The lengths and the coordinates of some groups of rows. Each row keeps its lane."""
        groups = len(self.counts) // height
        wanted = max(_SAMPLED_ENTRIES * groups // self.csr.nnz, _FEWEST_SAMPLES)
        chosen = _spread(wanted, groups) if wanted < groups else np.arange(groups)
        rows = (chosen[:, None] * height + np.arange(height)).ravel()
        counts = self.counts[rows]
        at = (self.csr.indptr[rows] - counts.cumsum() + counts).repeat(counts)
        return counts, self.csr.indices[at + np.arange(len(at))]


def _spread(count: int, limit: int) -> Array:
    """Numbers below `limit`, spread evenly but in step with no period of a grid."""
    return (np.arange(1, count + 1) * _GOLDEN % 1 * limit).astype(np.int64)


def _in_groups(counts: Array, size: int) -> Array:
    return np.concatenate([counts, np.zeros(-len(counts) % size, counts.dtype)]).reshape(-1, size)
