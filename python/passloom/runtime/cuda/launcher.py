"""Launches a kernel's PTX on NumPy arrays. Nothing here imports MLIR."""

import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from passloom.devices.cuda import driver as cuda
from passloom.runtime.cuda.arrays import download, uploaded
from passloom.runtime.description import CudaDescription
from passloom.runtime.kernel import Kernel, Origin
from passloom.runtime.launching import Argument, LaunchedKernel, require_whole_subgroups
from passloom.runtime.signature import DeclaredSizes
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.nvvm.hardware import LARGEST_BLOCK, LARGEST_GRID, WARP
from passloom_plugin.tiles.sizes import Triple


class CudaLauncher:
    """The driver is first needed at a launch."""

    subgroup_size = WARP

    def __init__(self, description: CudaDescription, ptx: bytes) -> None:
        if len(description.ranks) != len(description.signature.parameters):
            raise ValueError("it has a different number of ranks and parameters")
        self._description, self.ptx = description, ptx
        self._functions: dict[cuda.Driver, ctypes.c_void_p] = {}

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        with self.resident(arguments, grid, block) as enqueue:
            enqueue()

    @contextmanager
    def resident(
        self, arguments: Sequence[Argument], grid: Triple, block: Triple
    ) -> Iterator[Callable[[], None]]:
        """Gives what enqueues one launch. The arrays stay on the GPU until the end."""
        self._check_sizes(grid, block)
        driver = cuda.the_driver()
        arrays = {id(each): each for each in arguments if isinstance(each, np.ndarray)}
        with driver.current(), ExitStack() as held:
            function = self._function(driver)
            addresses = {
                key: held.enter_context(uploaded(driver, array)) for key, array in arrays.items()
            }
            words = [
                ctypes.create_string_buffer(word.tobytes(), 16)
                for word in self._lowered(arguments, addresses)
            ]
            pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
            yield functools.partial(
                driver.call, "cuLaunchKernel", function, *grid, *block, 0, None, pointers, None
            )
            driver.call("cuCtxSynchronize")
            for key, array in arrays.items():
                download(driver, addresses[key], array)

    def _check_sizes(self, grid: Triple, block: Triple) -> None:
        for name, sizes, largest in ("grid", grid, LARGEST_GRID), ("block", block, LARGEST_BLOCK):
            if any(size > most for size, most in zip(sizes, largest, strict=True)):
                raise PassloomError(f"{name} {sizes} exceeds CUDA's largest, {largest}")
        if self._description.needs_whole_warps:
            require_whole_subgroups(block, WARP)

    def _function(self, driver: cuda.Driver) -> ctypes.c_void_p:
        if driver not in self._functions:
            module, function = driver.load(self.ptx), ctypes.c_void_p()
            symbol = self._description.symbol.encode()
            try:
                driver.call("cuModuleGetFunction", ctypes.byref(function), module, symbol)
            except PassloomError:
                driver.unload(module)
                raise
            # At exit the driver may have shut down already.
            weakref.finalize(self, driver.unload, module).atexit = False
            self._functions[driver] = function
        return self._functions[driver]

    def _lowered(
        self, arguments: Sequence[Argument], addresses: dict[int, int]
    ) -> Iterator[np.generic]:
        description = self._description
        parameters = description.signature.parameters
        for argument, parameter, rank in zip(arguments, parameters, description.ranks, strict=True):
            if isinstance(argument, np.ndarray):
                fields = _descriptor(argument, addresses[id(argument)], rank, parameter.type.offset)
                yield from map(np.int64, fields)
            else:
                yield argument


def _descriptor(array: Array, address: int, rank: int | None, offset: int) -> list[int]:
    """A memref: allocated pointer, aligned pointer, offset, sizes and strides."""
    shape = array.shape[:rank]
    if len(shape) < array.ndim or array.flags.c_contiguous:
        strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    else:
        strides = [stride // array.itemsize for stride in array.strides]
    base = address - offset * array.itemsize
    return [base, base, offset, *shape, *strides]


def cuda_kernel(description: CudaDescription, ptx: bytes, origin: Origin) -> Kernel:
    declared = DeclaredSizes(description.grid, description.block)
    kernel = LaunchedKernel(description.signature, CudaLauncher(description, ptx), declared, origin)
    kernel.ptx = ptx.decode()
    return kernel
