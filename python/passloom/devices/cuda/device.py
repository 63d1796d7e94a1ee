"""The first visible GPU as a `Device`. All work goes on the legacy default stream."""

import sys
from contextlib import suppress
from ctypes import byref, c_uint64, c_void_p

from passloom.devices.cuda import driver as cuda
from passloom.once import once
from passloom_plugin.core.errors import PassloomError

_KEPT_BYTES = 2**30


class CudaDevice:
    """Any thread may use it: each method makes the context current, and restores the thread's."""

    name = "cuda"

    def __init__(self, driver: cuda.Driver) -> None:
        self.driver, self._call = driver, driver.call_in_context
        self._keep_freed_memory()

    def _keep_freed_memory(self) -> None:
        """Asking the system for memory takes longer than most kernels."""
        pool, kept = c_void_p(), c_uint64()
        self._call("cuDeviceGetDefaultMemPool", byref(pool), self.driver.device)
        threshold = pool, cuda.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, byref(kept)
        self._call("cuMemPoolGetAttribute", *threshold)
        kept.value = max(kept.value, _KEPT_BYTES)
        self._call("cuMemPoolSetAttribute", *threshold)

    def allocate(self, size: int) -> int:
        address = c_uint64()
        with suppress(MemoryError):
            if 0 <= size <= sys.maxsize:  # ctypes would wrap any other around.
                self._call("cuMemAllocAsync", byref(address), size or 1, None)
                return address.value
        raise MemoryError(f"the GPU has no room for {size} more bytes")

    def release(self, address: int) -> None:
        """Never fails, as finalizers call it. After a fault the memory is gone with the context."""
        with suppress(PassloomError, MemoryError):
            self._call("cuMemFreeAsync", address, None)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpy", target, source, size)

    def synchronize(self) -> None:
        self._call("cuStreamSynchronize", None)

    def synchronize_all_streams(self) -> None:
        """Those of other libraries too."""
        self._call("cuCtxSynchronize")

    def precede(self, stream: int) -> None:
        """Makes another library's stream wait for the work so far. The host does not wait."""
        with self.driver.current(), self.driver.event(cuda.CU_EVENT_DISABLE_TIMING) as event:
            self.driver.call("cuEventRecord", event, None)
            self.driver.call("cuStreamWaitEvent", stream, event, 0)


_device_with = once(CudaDevice)


def the_device() -> CudaDevice:
    return _device_with(cuda.the_driver())


def other_gpu_error(fact: str) -> PassloomError:
    return PassloomError(
        f"{fact}, but passloom uses only the first GPU: choose that with CUDA_VISIBLE_DEVICES"
    )
