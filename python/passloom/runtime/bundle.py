"""Loads an exported kernel. Nothing here imports MLIR."""

import ctypes
import os
import platform
from pathlib import Path

from passloom.runtime.abi import (
    BUNDLE_THREADS,
    CALL,
    LIBC,
    PACKED,
    POINTER_SUFFIX,
    SET_UP,
    Machine,
)
from passloom.runtime.cuda.launcher import CudaLauncher
from passloom.runtime.description import (
    FILE_NAME,
    CudaDescription,
    Description,
    from_json,
    read_bundle,
    write_bundle,
)
from passloom.runtime.kernel import Kernel
from passloom.runtime.launching import DeclaredSizes, LaunchedKernel
from passloom.runtime.library.library import new_kernel, sparse_library
from passloom.runtime.once import once
from passloom.runtime.threads import POOL_FUNCTIONS, RESET, default_threads, pool
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import LAUNCH

_CLOSE_ON_EXEC = 1


def load_kernel(directory: str | Path) -> Kernel:
    """The kernel that `Kernel.export` wrote. A bundle is native code: load only those you trust."""
    directory = Path(directory).resolve()
    try:
        return _kernel(*read_bundle(directory))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"{FILE_NAME} lacks {error}" if isinstance(error, KeyError) else error
        raise PassloomError(f"cannot load the bundle '{directory}': {reason}") from None


@once
def _load_again(description: str, content: bytes) -> Kernel:
    """Unpickles a kernel, where its directory may not exist."""
    try:
        return _kernel(from_json(description), content)
    except (OSError, ValueError) as error:
        raise PassloomError(f"cannot load a pickled bundle: {error}") from None


def _kernel(description: Description | CudaDescription, content: bytes) -> Kernel:
    if isinstance(description, CudaDescription):
        declared = DeclaredSizes(description.grid, description.block)
        launcher = CudaLauncher(description, content)
        kernel: Kernel = LaunchedKernel(description.signature, launcher, declared)
    else:
        kernel = _native_kernel(description, content)
    kernel._recipe = _load_again, (description.to_json(), content)
    return kernel


def _native_kernel(description: Description, content: bytes) -> Kernel:
    if description.machine != platform.machine() or set(description.cpu_features) - cpu_features():
        needs = " ".join([description.machine, *description.cpu_features])
        raise ValueError(f"it needs a processor with {needs}")
    code = _load(content, description.library)
    library = sparse_library(description.library) if description.library else None

    def export(target: Path) -> None:
        write_bundle(target, description, content)

    machine = Machine(code, _address(code, PACKED), _address(code, CALL))
    return new_kernel(description.signature, machine, description.failures, library, export)


def cpu_features() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


@once
def _load(content: bytes, library: str | None) -> ctypes.CDLL:
    """For good: the code may be the pool's. Bundles with the same content share it."""
    imported = sparse_library(library).addresses if library else {}
    code = ctypes.CDLL(_private_copy(content))
    code[SET_UP]()
    if hasattr(code, LAUNCH + POINTER_SUFFIX):
        imported[LAUNCH] = pool.launcher(lambda: {n: _address(code, n) for n in POOL_FUNCTIONS})
        ctypes.c_int64.in_dll(code, BUNDLE_THREADS).value = default_threads()
    elif hasattr(code, RESET):  # Its tasks are bound to its own pool.
        os.register_at_fork(after_in_child=code[RESET])
    for name, address in imported.items():
        if hasattr(code, name + POINTER_SUFFIX):
            ctypes.c_void_p.in_dll(code, name + POINTER_SUFFIX).value = address
    return code


def _private_copy(content: bytes) -> str:
    """The path of a file in memory. It stays open, as the loader knows a library by its path."""
    descriptor = LIBC.memfd_create(b"passloom-bundle", _CLOSE_ON_EXEC)  # Not every `os` has it.
    if descriptor < 0:
        raise OSError("the process cannot open another file")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"


def _address(code: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(code[name], ctypes.c_void_p).value or 0
