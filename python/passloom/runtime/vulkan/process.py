"""The parent's side of the child process that holds the driver. All kernels share one child."""

import ctypes
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple
from uuid import UUID

from passloom.once import once
from passloom.runtime.vulkan import worker
from passloom.runtime.vulkan.messages import BUFFER_SPACING, DeviceTraits, Launch, LostBufferError
from passloom.workers import Worker, WorkerFailedError
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_LOG_TAIL = 2000
_FIRST_ADDRESS = 2**56  # Above any of the host's.

_worker = Worker()
# None is used twice, so that a new child knows that a buffer is lost.
_addresses = itertools.count(_FIRST_ADDRESS, BUFFER_SPACING)
_released: deque[int] = deque()


class VulkanDevice:
    """Each child is another device, so the buffers that a tensor keeps on a dead one go unused."""

    name = "vulkan"

    def __init__(self, child: UUID, traits: DeviceTraits) -> None:
        self.child, self.traits = child, traits

    def allocate(self, size: int) -> int:
        address = next(_addresses)
        call(worker.allocate, address, size)
        return address

    def release(self, address: int) -> None:
        """The child hears of it with the next call, as a finalizer may run during one."""
        _released.append(address)

    def copy(self, target: int, source: int, size: int) -> None:
        if not size:
            return
        if target < _FIRST_ADDRESS:
            ctypes.memmove(target, call(worker.read, source, size), size)
        elif source < _FIRST_ADDRESS:
            call(worker.write, target, bytes((ctypes.c_char * size).from_address(source)))
        else:
            call(worker.copy, target, source, size)

    def synchronize(self) -> None:
        """Each call has waited for its own work, so only releases are left."""
        if _released:
            call(worker.buffer_count)


_device_of = once(VulkanDevice)


def the_device() -> VulkanDevice:
    """Starts a child if none is alive."""
    return _device_of(*call(worker.describe))


def launch(request: Launch) -> None:
    call(worker.run, request)


def call(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    released = []
    with suppress(IndexError):
        while True:
            released.append(_released.popleft())
    try:
        return _worker.call(worker.after_releasing, released, function, arguments).value
    except WorkerFailedError as failure:
        output = failure.stderr[-_LOG_TAIL:]
        raise PassloomError(f"the Vulkan driver {failure.what}\n{output}".strip()) from None
    except LostBufferError:
        raise PassloomError(
            "the Vulkan driver's process has ended, and its buffers are lost"
        ) from None
    except PassloomError:
        _worker.close()  # The device may be lost, or the environment mended by next time.
        raise
