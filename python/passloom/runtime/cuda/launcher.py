"""Launches the PTX of a `gpu.func` kernel. Nothing here imports MLIR."""

import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from passloom.devices.cuda.device import CudaDevice, the_device
from passloom.devices.memory import DeviceArray
from passloom.once import once
from passloom.runtime.arguments import row_major_strides
from passloom.runtime.buffers import Mirror
from passloom.runtime.cuda.code import LoadedPtx
from passloom.runtime.description import CudaDescription
from passloom.runtime.kernel import Kernel, Origin
from passloom.runtime.launching import Argument, LaunchedKernel, require_whole_subgroups
from passloom.runtime.signature import DeclaredSizes
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT, LARGEST_BLOCK, LARGEST_GRID, WARP
from passloom_plugin.tiles.sizes import Triple


class CudaLauncher:
    """The driver is first needed at a launch."""

    subgroup_size = WARP

    def __init__(self, description: CudaDescription, ptx: bytes) -> None:
        if len(description.ranks) != len(description.signature.parameters):
            raise ValueError("it has a different number of ranks and parameters")
        self._description, self.ptx = description, ptx
        self._loaded = once(functools.partial(LoadedPtx, ptx=ptx, symbols=[description.symbol]))

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        with self.resident(arguments, grid, block) as enqueue:
            enqueue()

    @contextmanager
    def resident(
        self, arguments: Sequence[Argument], grid: Triple, block: Triple
    ) -> Iterator[Callable[[], None]]:
        """Gives what enqueues one launch. The arrays stay on the GPU until the end."""
        self._check_sizes(grid, block)
        device = the_device()
        (function,) = self._loaded(device).functions
        mirrors: dict[int, Mirror] = {}
        try:
            words = [
                ctypes.create_string_buffer(word.tobytes(), 16)
                for word in self._lowered(arguments, mirrors, device)
            ]
            pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))
            launch = "cuLaunchKernel", function, *grid, *block, 0, None, pointers, None
            with device.driver.current():
                yield functools.partial(device.driver.call, *launch)
            device.synchronize()
            for key in mirrors:
                mirrors[key].write_back()
        finally:
            mirrors.clear()  # An error's traceback would keep their memory.

    def _check_sizes(self, grid: Triple, block: Triple) -> None:
        for name, sizes, largest in ("grid", grid, LARGEST_GRID), ("block", block, LARGEST_BLOCK):
            if any(size > most for size, most in zip(sizes, largest, strict=True)):
                raise PassloomError(f"{name} {sizes} exceeds CUDA's largest, {largest}")
        if self._description.needs_whole_warps:
            require_whole_subgroups(block, WARP)

    def _lowered(
        self, arguments: Sequence[Argument], mirrors: dict[int, Mirror], device: CudaDevice
    ) -> Iterator[np.generic]:
        description = self._description
        parameters = description.signature.parameters
        for argument, parameter, rank in zip(arguments, parameters, description.ranks, strict=True):
            if isinstance(argument, np.generic):
                yield argument
                continue
            if isinstance(argument, DeviceArray):
                address = argument.address
                if address % ALIGNMENT and parameter.type.strides is None and argument.size:
                    raise PassloomError(
                        f"{parameter}: its address must be a multiple of {ALIGNMENT}, unless the "
                        "memref has a strided layout"
                    )
            else:
                if id(argument) not in mirrors:
                    mirrors[id(argument)] = Mirror.of(argument, device)
                address = mirrors[id(argument)].address
            yield from map(np.int64, _descriptor(argument, address, rank, parameter.type.offset))


def _descriptor(
    array: Array | DeviceArray, address: int, rank: int | None, offset: int
) -> list[int]:
    """A memref: allocated pointer, aligned pointer, offset, sizes and strides."""
    shape, itemsize = array.shape[:rank], array.dtype.itemsize
    if isinstance(array, DeviceArray) or array.flags.c_contiguous:
        strides = row_major_strides(shape)
    else:
        strides = [stride // itemsize for stride in array.strides]
    base = address - offset * itemsize
    return [base, base, offset, *shape, *strides]


def cuda_kernel(description: CudaDescription, ptx: bytes, origin: Origin) -> Kernel:
    declared = DeclaredSizes(description.grid, description.block)
    launcher = CudaLauncher(description, ptx)
    kernel = LaunchedKernel(description.signature, launcher, declared, origin, place="cuda")
    kernel.ptx = ptx.decode()
    return kernel
