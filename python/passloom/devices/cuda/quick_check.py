"""Validates compressed indices where they lie. The kernel is PTX text, as a bundle has no MLIR."""

from ctypes import addressof, byref, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from passloom.devices.cuda.device import CudaDevice
from passloom.devices.cuda.driver import Driver
from passloom.devices.memory import DeviceArray
from passloom.once import once

_BLOCK = 256


def is_canonical(indptr: DeviceArray, indices: DeviceArray, rows: int, columns: int) -> bool:
    """Whether they are valid for CSR, with sorted and unique rows, and nothing to spare.

    False says only that the thorough check must decide, and find the words for any fault.
    """
    is_readable = indptr.dtype == indices.dtype and indices.dtype in (np.int32, np.int64)
    if not (is_readable and indptr.shape == (rows + 1,) and len(indices.shape) == 1):
        return False
    device = indptr.device
    assert isinstance(device, CudaDevice)
    kernel = _kernel(device.driver, indices.dtype.itemsize)
    flag = DeviceArray.upload(device, np.zeros((), np.int32))
    arguments = indptr.address, indices.address, rows, columns, indices.size, flag.address
    words = list(map(c_uint64, arguments))
    pointers = (c_void_p * len(words))(*map(addressof, words))
    sizes = max(rows, indices.size) // _BLOCK + 1, 1, 1, _BLOCK, 1, 1
    device.driver.call_in_context("cuLaunchKernel", kernel, *sizes, 0, None, pointers, None)
    return not flag.download()


def ptx_for(index_size: int) -> str:
    template = Path(__file__).with_name("is_canonical.ptx").read_text()
    return template.replace("BITS", str(8 * index_size)).replace("BYTES", str(index_size))


@once
def _kernel(driver: Driver, index_size: int) -> c_void_p:
    """It stays loaded."""
    with driver.current():
        module, kernel = driver.load(ptx_for(index_size).encode()), c_void_p()
        driver.call("cuModuleGetFunction", byref(kernel), module, b"is_canonical")
    return kernel
