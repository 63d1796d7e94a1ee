"""What a plan needs from a target, besides the memory of its device."""

from contextlib import AbstractContextManager
from typing import Protocol

from passloom.devices.memory import Device


class LoadedCode(Protocol):
    @property
    def device(self) -> Device: ...

    def running(self) -> AbstractContextManager[None]:
        """Surrounds the run of a plan, so that its many calls on the device can be quicker."""

    def launch(self, kernel: int, blocks: int, arguments: int) -> None:
        """Asks for the kernel with this place in the `gpu.module`, on `blocks` of its known size.

        `arguments` is the host address of 8-byte words, which last only until this returns. A
        scalar is in the low bytes of one. A memref is MLIR's descriptor: the allocated and the
        aligned address, then in elements the offset, the sizes and the strides.
        """


class DeviceCode(Protocol):
    """A plan's kernels, as data that can wait in the cache."""

    @property
    def listing(self) -> str: ...

    def load(self) -> LoadedCode:
        """Each call of a plan asks for this, so that compiling needs no device."""
