"""What the child process is asked to do. Vulkan is loaded only there."""

import ctypes
import functools
import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from passloom.runtime.vulkan.messages import DeviceTraits, Launch
from passloom_plugin.core.errors import PassloomError

if TYPE_CHECKING:
    from passloom.runtime.vulkan.dispatch import Dispatcher

_LOADER = "libvulkan.so.1"
_HOW_TO_INSTALL = (
    "install your GPU's Vulkan driver and the loader (libvulkan1 on Debian); or, for the CPU, run "
    "`micromamba create -y -p DIR -c conda-forge mesa-lavapipe libvulkan-loader` "
    "and set PASSLOOM_VULKAN_PREFIX=DIR"
)


def describe() -> DeviceTraits:
    with _dispatcher() as dispatcher:
        return dispatcher.device.description


def run(launch: Launch) -> list[bytes]:
    with _dispatcher() as dispatcher:
        return dispatcher.run(launch)


@contextmanager
def _dispatcher() -> Iterator["Dispatcher"]:
    _load_vulkan()
    import vulkan as vk

    try:
        yield _open_device()
    except (vk.VkError, vk.VkException) as error:
        raise PassloomError(f"the Vulkan driver failed with {type(error).__name__}") from None


@functools.cache
def _open_device() -> "Dispatcher":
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
