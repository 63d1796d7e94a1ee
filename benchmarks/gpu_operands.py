"""What is timed on a GPU: CSR matrices that are quick to make, and dense operands made there.

All values are small whole numbers in f32, so that a sum is exact in any order.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from passloom.devices.memory import Allocation, Device, DeviceArray
from passloom.storage.arrays import Array

_BLOCK, _BLOCKS_IN_A_ROW = 8, 6
_PERIOD = 1009


def stencil(entries: int) -> Any:
    """The seven diagonals of a Laplacian on a cube."""
    rows = entries // 7
    side = round(rows ** (1 / 3))
    offsets = np.array([-side * side, -side, -1, 0, 1, side, side * side], np.int32)
    columns = np.arange(rows, dtype=np.int32)[:, None] + offsets
    is_inside = (columns >= 0) & (columns < rows)
    return _matrix(is_inside.sum(axis=1), columns[is_inside])


def blocked(entries: int) -> Any:
    """Dense blocks of 8 x 8, six in each row of blocks, at random places near the diagonal."""
    count = max(entries // (_BLOCK**2 * _BLOCKS_IN_A_ROW), _BLOCKS_IN_A_ROW)
    reach = min(count // _BLOCKS_IN_A_ROW, 100)
    gaps = np.random.default_rng(0).integers(1, reach + 1, (count, _BLOCKS_IN_A_ROW))
    blocks = np.sort((np.arange(count)[:, None] + gaps.cumsum(axis=1)) % count).astype(np.int32)
    columns = blocks[:, None, :, None] * _BLOCK + np.arange(_BLOCK, dtype=np.int32)
    lengths = np.full(count * _BLOCK, _BLOCK * _BLOCKS_IN_A_ROW)
    return _matrix(lengths, columns.repeat(_BLOCK, axis=1).ravel())


def skewed(entries: int) -> Any:
    """Rows of 16 entries on average, in lengths that fall as (rank + 10)^-0.75, shuffled.

    The columns of a row are spread at random over the whole width.
    """
    random, rows = np.random.default_rng(0), entries // 16
    weights = (random.permutation(rows) + 10.0) ** -0.75
    lengths = np.clip(np.rint(entries * weights / weights.sum()), 1, rows).astype(np.int32)
    starts = lengths.cumsum(dtype=np.int32) - lengths
    places = np.arange(lengths.sum(), dtype=np.int32) - starts.repeat(lengths)
    widths = (rows // lengths).repeat(lengths)
    return _matrix(lengths, places * widths + random.integers(widths, dtype=np.int32))


MATRICES = {"stencil": stencil, "blocked": blocked, "skewed": skewed}


def _matrix(lengths: Array, columns: Array) -> Any:
    positions = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    values = _numbers(0, len(columns))
    return scipy.sparse.csr_array((values, columns, positions), (len(lengths),) * 2)


def _numbers(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).integers(-2, 3, shape, np.int8).astype(np.float32)


class Periodic:
    """A dense operand whose rows repeat, so that the host never holds its gigabytes."""

    def __init__(self, device: Device, shape: tuple[int, ...], seed: int) -> None:
        self._rows = _numbers(seed, _PERIOD, *shape[1:])
        self.array = repeated(device, self._rows, shape)

    def __getitem__(self, rows: Array) -> Array:
        return self._rows.take(rows % _PERIOD, axis=0)


def repeated(device: Device, values: Array, shape: tuple[int, ...]) -> DeviceArray:
    memory = Allocation(device, device.allocate(values.itemsize * math.prod(shape)))
    array = DeviceArray(device, memory.address, shape, values.dtype, memory)
    fill(array, values)
    return array


def fill(array: DeviceArray, values: Array) -> None:
    """With `values` over and over, by copies that double what is there."""
    start, size, filled = array.address, array.nbytes, min(values.nbytes, array.nbytes)
    array.device.copy(start, values.ctypes.data, filled)
    while filled < size:
        array.device.copy(start + filled, start, min(filled, size - filled))
        filled *= 2


def download_part(array: DeviceArray, start: int, stop: int) -> Array:
    """Both count elements."""
    address = array.address + int(start) * array.dtype.itemsize
    return replace(array, address=address, shape=(int(stop - start),)).download()
