"""A plan's kernels as shaders. Nothing here imports MLIR."""

import ctypes
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from passloom.runtime.vulkan.messages import BUFFER_SPACING, DeviceTraits
from passloom.runtime.vulkan.process import VulkanDevice, the_device
from passloom.runtime.vulkan.shaders import CompiledShader, MemRef
from passloom.runtime.vulkan.support import first_lack
from passloom_plugin.core.errors import PassloomError


@dataclass(frozen=True)
class MemRefType:
    rank: int
    element_bytes: int
    has_dynamic_offset: bool

    def read(self, words: Iterator[int]) -> MemRef:
        """A shader sees a buffer from its start, so the way from there joins the offset."""
        _, address, offset, *extents = itertools.islice(words, 3 + 2 * self.rank)
        into = address % BUFFER_SPACING
        if into and not self.has_dynamic_offset:
            raise PassloomError(
                "on Vulkan, a memref with an offset or a negative stride needs 'offset: ?'"
            )
        offset += into // self.element_bytes
        return MemRef(address - into, offset, extents[: self.rank], extents[self.rank :])


@dataclass(frozen=True)
class PlanShader:
    shader: CompiledShader
    threads: int
    parameters: tuple[MemRefType | None, ...]
    """None for a scalar."""


@dataclass(frozen=True)
class VulkanCode:
    kernels: tuple[PlanShader, ...]
    subgroup_size: int
    listing: str

    def load(self) -> "VulkanCode":
        """The child gets a shader with each launch, so there is only checking to do."""
        if lack := next(self._lacks(the_device().traits), None):
            raise PassloomError(f"cannot run this function on Vulkan: {lack}")
        return self

    @property
    def device(self) -> VulkanDevice:
        return the_device()

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def launch(self, kernel: int, blocks: int, arguments: int) -> None:
        chosen = self.kernels[kernel]
        words = (ctypes.c_int64.from_address(at).value for at in itertools.count(arguments, 8))
        passed = [each.read(words) if each else next(words) for each in chosen.parameters]
        chosen.shader.launch(passed, (blocks, 1, 1), (chosen.threads, 1, 1))

    def _lacks(self, device: DeviceTraits) -> Iterator[str]:
        if device.cuts_loops:
            yield "this lavapipe may end loops after 65535 iterations; install 26.1 or later"
        if self.subgroup_size != device.subgroup_size:
            yield (
                f"it is scheduled for subgroups of {self.subgroup_size}, "
                f"but {device.name} has {device.subgroup_size}"
            )
        for kernel in self.kernels:
            if lack := first_lack(kernel.shader.interface, device):
                yield lack.message
            if kernel.threads > device.most_threads:
                most = device.most_threads
                yield f"it needs blocks of {kernel.threads} threads, but {device.name} has {most}"
