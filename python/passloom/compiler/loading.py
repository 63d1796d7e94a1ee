"""Makes a kernel of a build. That needs no MLIR, unless the build has no shared library."""

import ctypes
from collections.abc import Mapping
from contextlib import suppress

from passloom.compiler import builds
from passloom.compiler.builder import ask_builder
from passloom.compiler.builds import ADDRESSES, Build, FunctionBuild, MachineCode, read_addresses
from passloom.compiler.cache import cached
from passloom.compiler.request import Request
from passloom.runtime.abi import CALL, PACKED, SET_UP, Machine, Procedure
from passloom.runtime.cuda.launcher import cuda_kernel
from passloom.runtime.description import Description
from passloom.runtime.kernel import Kernel, Origin
from passloom.runtime.launching import CpuLauncher, LaunchedKernel, Launcher
from passloom.runtime.library.library import Connection, function_kernel, sparse_library
from passloom.runtime.plans.kernel import PlanKernel, connection_to
from passloom.runtime.quick_check import CHECK_ALL_ROWS, QuickCheck
from passloom.runtime.shared_library import SharedLibrary
from passloom.runtime.threads import pool
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.dialects.runtime import LAUNCH

_support: list[dict[str, int]] = []  # Racing threads may each add one. The first counts.


def load(build: Build, request: Request, origin: Origin) -> Kernel:
    launcher: Launcher
    match build:
        case builds.FunctionBuild():
            library = request.options.library
            machine = _machine(build, request, sparse_library(library) if library else None)
            return function_kernel(describe(build, request), machine, origin)
        case builds.PlanBuild():
            target, description = request.options.target, describe(build.function, request)
            machine = _machine(build.function, request, connection_to(target))
            return PlanKernel(description, machine, origin, target, build.code)
        case builds.HostBuild():
            from passloom.compiler.cuda.host import HostKernel

            description = describe(build.function, request)
            return HostKernel(build, description, _support_for(request), origin)
        case builds.CudaKernelBuild():
            return cuda_kernel(build.description, build.ptx, origin)
        case builds.CpuKernelBuild():
            function = load(build.function, request, origin)
            launcher = CpuLauncher(function, build.holds_vectors, build.subgroup_size)
        case builds.VulkanKernelBuild():
            launcher = _vulkan_launcher(build, request)
    return LaunchedKernel(build.signature, launcher, build.declared, origin)


def describe(build: FunctionBuild, request: Request) -> Description:
    """A build does not know what its source is called, so that the cache can ignore that."""
    failures = []
    for failure in map(request.source.locate, build.failures):
        place = f"{failure.position}: " if failure.position else ""
        failures.append(place.replace("{", "{{").replace("}", "}}") + failure.message)
    return Description(build.signature, tuple(failures), request.options.library)


def _machine(build: FunctionBuild, request: Request, connection: Connection | None) -> Machine:
    imported = _support_for(request) | (connection.addresses if connection else {})
    owner, addresses = _link(build.code, imported)
    check = QuickCheck(imported[CHECK_ALL_ROWS])
    return Machine(owner, addresses[PACKED], imported[CALL], build.prints, check)


def _link(code: MachineCode, imported: Mapping[str, int]) -> tuple[object, dict[str, int]]:
    """What keeps the code loaded, and the addresses of its symbols."""
    with suppress(OSError):  # The JIT may still succeed, or else says what is missing.
        if code.library is not None:
            for path in code.needs:
                ctypes.CDLL(path)
            library = SharedLibrary(code.library)
            library.supply(imported)
            return library, read_addresses(library.address(f"_mlir_{ADDRESSES}"), code.symbols)
    from passloom.compiler.jit import NativeCode

    native = NativeCode.of(code.lowered, code.symbols, imported)
    return native, native.addresses


def _support_for(request: Request) -> dict[str, int]:
    """The request only decides in which process the code is built, if it has to be."""
    if not _support:
        code = cached(
            "support", lambda: ask_builder("build_support", request), builds.is_worth_keeping
        )
        owner, addresses = _link(code, {})
        # Never unloaded, not even at exit, when other threads may still be running the code.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
        Procedure(addresses[SET_UP])()
        _support.append(addresses | {LAUNCH: pool.launcher(addresses)})
    return _support[0]


def _vulkan_launcher(build: builds.VulkanKernelBuild, request: Request) -> Launcher:
    from passloom.runtime.vulkan.launcher import VulkanLauncher
    from passloom.runtime.vulkan.process import the_device
    from passloom.runtime.vulkan.shaders import CompiledShader
    from passloom.runtime.vulkan.support import first_lack

    device = the_device().traits
    if lack := first_lack(build.interface, device):
        summary = f"cannot compile @{build.signature.name} for Vulkan"
        raise request.source.error(summary, [Diagnostic("error", lack.message, lack.at)])
    return VulkanLauncher(build.signature, CompiledShader(build.binary, build.interface), device)
