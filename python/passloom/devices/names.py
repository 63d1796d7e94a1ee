"""The places where a user can keep data."""

from passloom.devices.cuda.device import other_gpu_error, the_device
from passloom.devices.memory import Device
from passloom_plugin.core.errors import PassloomError


def device_named(name: object) -> Device | None:
    """None for the host. It also takes a `torch.device`."""
    if str(name) == "cpu":
        return None
    if str(name) in ("cuda", "cuda:0"):
        return the_device()
    if str(name).startswith("cuda:"):
        raise other_gpu_error(f"the device is {str(name)!r}")
    if str(name) == "vulkan":
        raise PassloomError("'vulkan' keeps no data: its kernels copy their arguments on each call")
    raise PassloomError(f"unknown device {name!r}: expected 'cpu' or 'cuda'")


def name_of(device: Device | None) -> str:
    return device.name if device else "cpu"
