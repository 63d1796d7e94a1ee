"""Takes SciPy's compressed matrices as they are, if a native check finds them fit for a kernel.

None says only that the thorough check must decide. It sorts, and finds the words for any fault.
"""

import array
import ctypes
from typing import Any, NamedTuple

import numpy as np

from passloom.storage.arrays import Array, address_of
from passloom_plugin.dialects.runtime import Demand

CHECK_ALL_ROWS = "loom_check_all_rows"

_LIMITS = {np.dtype(np.int32): 2**31, np.dtype(np.int64): 2**63 - 1}
# Finding repeats takes a mark for each column, which must be in proportion to the entries.
_MARKS_PER_ENTRY = 32
# Entries in a strip, on average. In a loop they are few, so that its prefetches serve the check.
_STRIP_IN_LOOP, _STRIP_ALONE = 512, 8192


class Record(array.array):  # type: ignore[type-arg]
    """As row_checks.mlir reads it."""

    @property
    def address(self) -> int:
        return self.buffer_info()[0]


class Rows(NamedTuple):
    """Arrays whose lengths agree, but whose indices no one has read yet."""

    indptr: Array
    indices: Array
    values: Array
    bound: int

    @staticmethod
    def of(matrix: Any, block: tuple[int, ...]) -> "Rows | None":
        """For CSR, CSC, or BSR with that shape of block."""
        indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
        if not type(indptr) is type(indices) is type(data) is np.ndarray:
            return None
        rows, bound = matrix.shape[::-1] if matrix.format == "csc" else matrix.shape
        if block:
            if rows % block[0] or bound % block[1]:
                return None
            rows, bound = rows // block[0], bound // block[1]
        if not (
            indptr.shape == (rows + 1,)
            and indptr.dtype == indices.dtype
            and bound <= _LIMITS.get(indices.dtype, -1)
            and indices.shape == (indptr[-1],)
            and data.shape == indices.shape + block
            and indptr[0] == 0
            and indptr.flags.c_contiguous
            and indices.flags.c_contiguous
            and indptr.flags.aligned
            and indices.flags.aligned
        ):
            return None
        return Rows(indptr, indices, data.reshape(-1) if block else data, bound)

    def record(self, must_be_sorted: bool, marks: int = 0, strip: int = _STRIP_IN_LOOP) -> Record:
        indptr, indices, _, bound = self
        arrays = address_of(indptr), address_of(indices), indices.itemsize, len(indices)
        rows_in_strip = strip * len(indptr) // (len(indices) + 1) + 1
        return Record("q", (*arrays, bound, must_be_sorted, marks, rows_in_strip, 0))


class QuickCheck:
    def __init__(self, address: int) -> None:
        """That of `CHECK_ALL_ROWS`."""
        self._check = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(address)

    def __call__(self, rows: Rows, demand: Demand) -> bool:
        if self._passes(rows, must_be_sorted=demand is not Demand.IN_RANGE):
            return True
        if demand is not Demand.DISTINCT or rows.bound > _MARKS_PER_ENTRY * len(rows.indices):
            return False
        marks = np.zeros(rows.bound + 1, rows.indices.dtype)
        return self._passes(rows, must_be_sorted=False, marks=address_of(marks))

    def _passes(self, rows: Rows, must_be_sorted: bool, marks: int = 0) -> bool:
        record, count = rows.record(must_be_sorted, marks, _STRIP_ALONE), len(rows.indptr) - 1
        return bool(self._check(record.address, count) == count)
