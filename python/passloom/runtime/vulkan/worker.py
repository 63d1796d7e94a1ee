"""What the child process is asked to do. Vulkan is loaded only there."""

import ctypes
import functools
import importlib.util
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from passloom.runtime.vulkan.messages import DeviceTraits, Launch
from passloom_plugin.core.errors import PassloomError

if TYPE_CHECKING:
    from passloom.runtime.vulkan.dispatch import Dispatcher

T = TypeVar("T")

_LOADER = "libvulkan.so.1"
_HOW_TO_INSTALL = (
    "install your GPU's Vulkan driver and the loader (libvulkan1 on Debian); or, for the CPU, run "
    "`micromamba create -y -p DIR -c conda-forge mesa-lavapipe libvulkan-loader` "
    "and set PASSLOOM_VULKAN_PREFIX=DIR"
)


def after_releasing(
    addresses: list[int], function: Callable[..., T], arguments: tuple[Any, ...]
) -> T:
    """Every call arrives here."""
    _load_vulkan()
    import vulkan as vk

    try:
        for address in addresses:
            _dispatcher().buffers.release(address)
        return function(*arguments)
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory):
        raise MemoryError("the Vulkan driver is out of memory") from None
    except (vk.VkError, vk.VkException) as error:
        raise PassloomError(f"the Vulkan driver failed with {type(error).__name__}") from None


@functools.cache
def describe() -> tuple[uuid.UUID, DeviceTraits]:
    """The first tells this child from any other."""
    return uuid.uuid4(), _dispatcher().device.description


def allocate(address: int, size: int) -> None:
    _dispatcher().buffers.allocate(address, size)


def buffer_count() -> int:
    return len(_dispatcher().buffers)


def read(address: int, size: int) -> bytes:
    return bytes(_dispatcher().buffers.span(address, size))


def write(address: int, contents: bytes) -> None:
    _dispatcher().buffers.span(address, len(contents))[:] = contents


def copy(target: int, source: int, size: int) -> None:
    buffers = _dispatcher().buffers
    buffers.span(target, size)[:] = buffers.span(source, size)


def run(launch: Launch) -> None:
    _dispatcher().run(launch)


@functools.cache
def _dispatcher() -> "Dispatcher":
    from passloom.runtime.vulkan.device import Device, choose_device
    from passloom.runtime.vulkan.dispatch import Dispatcher

    physical = choose_device(os.environ.get("PASSLOOM_VULKAN_DEVICE", ""))
    if physical is None:
        raise PassloomError(f"no driver offers a Vulkan 1.3 device: {_HOW_TO_INSTALL}")
    return Dispatcher(Device(physical))


@functools.cache
def _load_vulkan() -> None:
    if importlib.util.find_spec("vulkan") is None:
        raise PassloomError("the target 'vulkan' needs `pip install 'passloom[vulkan]'`")
    prefix = os.environ.get("PASSLOOM_VULKAN_PREFIX")
    try:
        # The Python package asks for the loader by name, and so gets the one loaded here.
        ctypes.CDLL(str(Path(prefix).absolute() / "lib" / _LOADER) if prefix else _LOADER)
    except OSError as error:
        raise PassloomError(f"cannot load Vulkan ({error}): {_HOW_TO_INSTALL}") from None
