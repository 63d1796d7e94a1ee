"""A NumPy array's copy on the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.lib.array_utils import byte_bounds

from passloom.devices.cuda.driver import Driver
from passloom.storage.arrays import Array
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT


@contextmanager
def uploaded(driver: Driver, array: Array) -> Iterator[int]:
    """The address of the first element of a copy with the same strides, at `ALIGNMENT`."""
    low, high = byte_bounds(array)
    before = array.ctypes.data - low  # More than 0 if a stride is negative.
    lead = -(-before // ALIGNMENT) * ALIGNMENT
    with driver.memory(lead + high - low - before) as allocated:
        if array.size:
            driver.call("cuMemcpyHtoD_v2", allocated + lead - before, low, high - low)
        yield allocated + lead


def download(driver: Driver, address: int, array: Array) -> None:
    if not array.size:
        return
    if array.flags.c_contiguous:
        driver.call("cuMemcpyDtoH_v2", array.ctypes.data, address, array.nbytes)
        return
    # The gaps between the elements may belong to another argument.
    low, high = byte_bounds(array)
    before, span = array.ctypes.data - low, np.empty(high - low, np.uint8)
    driver.call("cuMemcpyDtoH_v2", span.ctypes.data, address - before, span.nbytes)
    array[...] = np.ndarray(array.shape, array.dtype, span, before, array.strides)
