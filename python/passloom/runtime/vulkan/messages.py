"""What the parent and the child process send each other."""

from dataclasses import dataclass

from passloom_plugin.tiles.sizes import Triple
from passloom_plugin.tiles.spirv.interface import ProductShape

BUFFER_SPACING = 2**32
"""Each buffer begins at a multiple of it. Vulkan can bind none that is as large."""


@dataclass(frozen=True)
class DeviceTraits:
    """What a device offers."""

    name: str
    subgroup_size: int
    capabilities: frozenset[str]
    """By their names in SPIR-V."""
    exact_float_widths: frozenset[int]
    """Those for which it can keep NaN, infinity and -0, and round to the nearest even."""
    products: tuple[ProductShape, ...]
    largest_grid: Triple
    most_threads: int
    most_buffers: int
    buffer_bytes: int
    pushed_bytes: int
    workgroup_bytes: int
    cuts_loops: bool
    """Whether it may leave all loops, in silence, after 65535 iterations in total."""


@dataclass(frozen=True)
class ShaderProgram:
    binary: bytes
    entry: str
    block: Triple
    binding_count: int
    pushed_bytes: int


@dataclass(frozen=True)
class Launch:
    program: ShaderProgram
    grid: Triple
    pushed: bytes
    addresses: list[int]
    """The buffer for each binding. Two bindings may share one."""


class LostBufferError(Exception):
    """The address is from an earlier child."""
