"""Kernels as PTX, and on the GPU."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager

from passloom.devices.cuda.device import CudaDevice, the_device
from passloom.once import once
from passloom.runtime.description import PtxKernel


class LoadedPtx:
    """The module stays on the GPU for as long as this object lives."""

    def __init__(self, device: CudaDevice, ptx: bytes, symbols: Sequence[str]) -> None:
        self.device, driver = device, device.driver
        self.functions = [ctypes.c_void_p() for _ in symbols]
        if not symbols:
            return
        with driver.current():
            module = driver.load(ptx)
            unload = weakref.finalize(self, driver.unload, module)
            unload.atexit = False  # The driver may have shut down by then.
            try:
                for function, symbol in zip(self.functions, symbols, strict=True):
                    driver.call(
                        "cuModuleGetFunction", ctypes.byref(function), module, symbol.encode()
                    )
            except BaseException:
                unload()
                raise


class CudaCode:
    """The kernels of a plan."""

    def __init__(self, ptx: bytes, kernels: tuple[PtxKernel, ...]) -> None:
        self.ptx, self.kernels = ptx, kernels
        self._loaded_on = once(functools.partial(_LoadedPlan, ptx=ptx, kernels=kernels))

    def __reduce__(self) -> tuple[type, tuple[bytes, tuple[PtxKernel, ...]]]:
        return CudaCode, (self.ptx, self.kernels)

    @property
    def listing(self) -> str:
        return self.ptx.decode()

    def load(self) -> "_LoadedPlan":
        return self._loaded_on(the_device())


class _LoadedPlan(LoadedPtx):
    def __init__(self, device: CudaDevice, ptx: bytes, kernels: tuple[PtxKernel, ...]) -> None:
        super().__init__(device, ptx, [each.symbol for each in kernels])
        self._kernels, self._call = kernels, device.driver.call

    def running(self) -> AbstractContextManager[None]:
        return self.device.driver.current()

    def launch(self, kernel: int, blocks: int, arguments: int) -> None:
        _, threads, words = self._kernels[kernel]
        function, pointers = self.functions[kernel], _pointers_to(arguments, words)
        self._call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)


@functools.lru_cache(maxsize=256)
def _pointers_to(first: int, words: int) -> "ctypes.Array[ctypes.c_void_p]":
    """A plan keeps the words on its stack, so the same addresses come again."""
    return (ctypes.c_void_p * words)(*range(first, first + 8 * words, 8))
