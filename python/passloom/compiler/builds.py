"""What a compile gives, as data that can leave a process or wait in the cache."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from passloom.runtime.description import CudaDescription
from passloom.runtime.plans.code import DeviceCode
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.tiles.spirv.interface import Interface

ADDRESSES = "loom_addresses"
"""A function that fills a table with the addresses of a module's symbols."""


@dataclass(frozen=True)
class MachineCode:
    lowered: bytes
    """The module in the LLVM dialect, from which the JIT makes the same code."""
    symbols: tuple[str, ...]
    library: bytes | None
    """As a shared library for this processor, if the system could link one."""
    needs: tuple[str, ...] = ()
    """The libraries to load before it, in order."""


@dataclass(frozen=True)
class FunctionBuild:
    signature: Signature
    failures: tuple[Diagnostic, ...]
    code: MachineCode
    prints: bool
    tunable: Mapping[int, bool] = field(default_factory=dict)
    """The arguments for which a format chosen for their entries may be worth another compile."""

    listing = ""


@dataclass(frozen=True)
class PlanBuild:
    """An ordinary function for a GPU."""

    function: FunctionBuild
    code: DeviceCode

    why_no_bundle = "a function for Vulkan has no bundle: export it for 'cuda' or 'cpu'"

    @property
    def listing(self) -> str:
        return self.code.listing


@dataclass(frozen=True)
class HostBuild:
    """A function that launches CUDA kernels."""

    function: FunctionBuild
    ptx: tuple[bytes, ...]

    why_no_bundle = (
        "a function that launches kernels needs MLIR's CUDA runtime library, so it cannot be "
        "exported: export each kernel that it launches"
    )

    @property
    def listing(self) -> str:
        return b"\n".join(self.ptx).decode()


@dataclass(frozen=True)
class CpuKernelBuild:
    signature: Signature
    declared: DeclaredSizes
    function: FunctionBuild
    holds_vectors: tuple[bool, ...]
    subgroup_size: int

    listing = ""
    why_no_bundle = (
        "a 'gpu.func' on the target 'cpu' has no bundle: export a function that launches it"
    )


@dataclass(frozen=True)
class CudaKernelBuild:
    description: CudaDescription
    ptx: bytes

    @property
    def listing(self) -> str:
        return self.ptx.decode()


@dataclass(frozen=True)
class VulkanKernelBuild:
    signature: Signature
    declared: DeclaredSizes
    binary: bytes
    interface: Interface
    listing: str

    why_no_bundle = 'a Vulkan kernel has no bundle; `kernel.ir("llvm")` shows its SPIR-V'


Build = FunctionBuild | PlanBuild | HostBuild | CpuKernelBuild | CudaKernelBuild | VulkanKernelBuild
"""Its `listing` is the code for a GPU, as text."""


def read_addresses(fill_table: int, symbols: Sequence[str]) -> dict[str, int]:
    """`fill_table` is the wrapper that MLIR's engine puts around `ADDRESSES`."""
    table = (ctypes.c_void_p * len(symbols))()
    argument = ctypes.pointer(ctypes.c_void_p(ctypes.addressof(table)))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(fill_table)(ctypes.byref(argument))
    return dict(zip(symbols, table, strict=True))


def is_worth_keeping(build: Build | MachineCode) -> bool:
    """Code that could not be linked this time may be linked the next."""
    if isinstance(build, FunctionBuild):
        return is_worth_keeping(build.code)
    if isinstance(build, CpuKernelBuild | PlanBuild):
        return is_worth_keeping(build.function)
    return not isinstance(build, MachineCode) or build.library is not None
