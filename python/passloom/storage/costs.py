"""Predicts the time of a product with a vector in each format. See docs/formats.md for the method.

Times are nanoseconds on a Zen 4 core, and only their ratios count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from passloom.devices.processor import gathers_fast
from passloom.storage.arrays import Array
from passloom.storage.profiles import Profile
from passloom_plugin.formats.levels import DENSE, LevelFormat, Offsets, Runs, Slices, Sorted
from passloom_plugin.formats.levels.slices import HEIGHT
from passloom_plugin.formats.named import Levels, bsr_levels, levels_named

_CALL, _SECOND_FORMAT = 5000, 1000
_CACHED_BYTE, _STREAMED_BYTE, _LAST_CACHE = 0.012, 0.035, 16 << 20
_ROW, _IRREGULAR_ROW, _SLICE, _SORTED_SLICE = 1.2, 3.0, 3.0, 6.0
_RUN, _BLOCK, _BLOCK_ENTRY, _BLOCK_ROW = 0.8, 0.3, 0.08, 5.0
_FORESEEN_ROWS = 20_000  # The branch predictor learns the lengths of fewer rows.
_WINDOWS = (256, 4096)
_BLOCK_SIDES = (4, 3, 2)
# No thread can take part of a row or of a slice, so the longest must leave work for the others.
_THREADS = 4


class _Step(NamedTuple):
    """Its time, and what that grows by if x misses the nearest cache, and the next one."""

    cached: float
    near: float
    far: float
    streamed: float = 1
    """How much more those misses cost while the matrix itself comes from memory."""


_ENTRY = _Step(0.25, 0.4, 1.2)
_SLOT, _GATHERED_SLOT = _Step(1.4, 3.5, 5.0, 1.8), _Step(4.2, 2.0, 2.0)


class Estimate(NamedTuple):
    time: float
    bytes: float
    levels: Levels


@dataclass(frozen=True)
class CostModel:
    profile: Profile
    value_bytes: int

    def csr_time(self) -> float:
        csr, counts, entry = self.profile.csr, self.profile.counts, self._time(_ENTRY)
        unforeseen = self.profile.irregularity * min(len(counts) / _FORESEEN_ROWS, 1)
        rows = len(counts) * (_ROW + _IRREGULAR_ROW * unforeseen)
        size = csr.nnz * (4 + csr.dtype.itemsize) + 4 * len(counts)
        return _total(csr.nnz * entry + rows, int(counts.max()) * entry, size) - _SECOND_FORMAT

    def estimates(self) -> Iterator[Estimate]:
        unsorted = self.profile.widths(1)
        yield from self._slices(DENSE, HEIGHT, unsorted)
        for window in _WINDOWS:
            if unsorted.sum() * HEIGHT > 1.05 * self.profile.csr.nnz:
                yield from self._slices(Sorted(window), window, self.profile.widths(window))
        if len(self.profile.counts) >= HEIGHT:
            yield self._runs(unsorted)
        if self.profile.csr.dtype.kind == "f":
            side = next(filter(self.profile.may_have_blocks, _BLOCK_SIDES), None)
            yield from [self._blocks(side)] if side else []

    def _slices(self, rows: LevelFormat, window: int, widths: Array) -> Iterator[Estimate]:
        slots, is_sorted = int(widths.sum()), rows != DENSE
        fixed = len(widths) * (_SORTED_SLICE if is_sorted else _SLICE) + self._last_rows(widths)
        choices = [(self._bits(window), _SLOT)]
        choices += (
            [(0, _GATHERED_SLOT)] if self.profile.csr.dtype.kind == "f" and gathers_fast() else []
        )
        for bits, step in choices:
            size = slots * self._slot_bytes(bits) + len(widths) * (8 + 4 * HEIGHT * is_sorted)
            slot = self._time(step)
            time = _total(slots * slot + fixed, int(widths.max()) * slot, size)
            yield Estimate(time, size, levels_named((rows, Slices(bits)), 2))

    def _runs(self, widths: Array) -> Estimate:
        runs, others = (share * self.profile.csr.nnz for share in self.profile.run_shares())
        bits, slot = self._bits(HEIGHT), self._time(_SLOT)
        size = runs * (5 + HEIGHT * self.value_bytes) + others * self._slot_bytes(bits)
        size += 12 * len(widths)
        # Two loops for each slice, whose lengths the processor must foresee.
        fixed = len(widths) * _SLICE * (1.2 + min(others / max(runs, 1), 1)) + self._last_rows(
            widths
        )
        work = runs * (_RUN + (slot - _SLOT.cached) / HEIGHT) + others * slot
        longest = int(widths.max()) * work / (runs + others or 1)
        # The sample may have missed a long row.
        missed = max(int(widths.sum()) - runs - others, 0) * slot
        time = _total(work + missed + fixed, longest, size)
        return Estimate(time, size, levels_named((DENSE, Runs(bits)), 2))

    def _blocks(self, side: int) -> Estimate:
        counts, bits = self.profile.counts, self._bits(side, side)
        blocks, rows = self.profile.csr.nnz // side**2, len(counts) // side
        block = _BLOCK + side**2 * _BLOCK_ENTRY + self._time(_ENTRY) - _ENTRY.cached
        size = blocks * (bits // 8 + side**2 * self.value_bytes) + 8 * rows
        time = _total(blocks * block + rows * _BLOCK_ROW, int(counts.max()) / side * block, size)
        top, second, *within = bsr_levels(side, side)
        return Estimate(time, size, (top, replace(second, format=Offsets(bits)), *within))

    def _time(self, step: _Step) -> float:
        near, far = self.profile.misses
        is_streamed = self.profile.csr.nnz * (2 + self.value_bytes) > _LAST_CACHE
        missing = near * step.near + far * step.far
        return step.cached + missing * (step.streamed if is_streamed else 1)

    def _last_rows(self, widths: Array) -> float:
        """Those that fill no slice run one by one, on one thread."""
        left = len(self.profile.counts) % HEIGHT
        return left * int(widths[-1]) * _THREADS * 2 * self._time(_ENTRY)

    def _bits(self, height: int, block: int = 1) -> int:
        return 16 if self.profile.span(height) // block + (block > 1) < 1 << 16 else 32

    def _slot_bytes(self, bits: int) -> int:
        return 1 + HEIGHT * ((bits or 32) // 8 + self.value_bytes)


def _total(work: float, longest: float, size: float) -> float:
    streaming = size * _STREAMED_BYTE if size > _LAST_CACHE else 0
    return _CALL + max(work + size * _CACHED_BYTE, streaming, longest * _THREADS)
