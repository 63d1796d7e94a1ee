"""Loads an exported kernel. Nothing here imports MLIR."""

import ctypes
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from passloom.devices.processor import cpu_features
from passloom.once import once
from passloom.runtime.abi import (
    BUNDLE_THREADS,
    CALL,
    PACKED,
    POINTER_SUFFIX,
    SET_UP,
    Machine,
    Procedure,
)
from passloom.runtime.cuda.code import CudaCode
from passloom.runtime.cuda.launcher import cuda_kernel
from passloom.runtime.description import (
    FILE_NAME,
    CudaDescription,
    Description,
    PlanDescription,
    from_json,
    read_bundle,
    write_bundle,
)
from passloom.runtime.kernel import Kernel
from passloom.runtime.library.library import Connection, function_kernel, sparse_library
from passloom.runtime.plans.kernel import PlanKernel, connection_to
from passloom.runtime.quick_check import CHECK_ALL_ROWS, QuickCheck
from passloom.runtime.shared_library import SharedLibrary
from passloom.runtime.threads import POOL_FUNCTIONS, RESET, default_threads, pool
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import LAUNCH


def load_kernel(directory: str | Path) -> Kernel:
    """The kernel that `Kernel.export` wrote. A bundle is native code: load only those you trust."""
    directory = Path(directory).resolve()
    try:
        return _kernel(*read_bundle(directory))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"{FILE_NAME} lacks {error}" if isinstance(error, KeyError) else error
        raise PassloomError(f"cannot load the bundle '{directory}': {reason}") from None


@once
def _load_again(description: str, *contents: bytes) -> Kernel:
    """Unpickles a kernel, where its directory may not exist."""
    try:
        return _kernel(from_json(description), contents)
    except (OSError, ValueError) as error:
        raise PassloomError(f"cannot load a pickled bundle: {error}") from None


@dataclass(frozen=True)
class Bundle:
    description: Description | CudaDescription
    contents: Sequence[bytes]

    def ir(self, stage: str) -> str:
        raise PassloomError("a bundle holds no IR: ask the kernel that was exported")

    def export(self, directory: Path) -> None:
        write_bundle(directory, self.description, *self.contents)

    def recipe(self) -> tuple[Callable[..., Kernel], tuple[str | bytes, ...]]:
        return _load_again, (self.description.to_json(), *self.contents)


def _kernel(description: Description | CudaDescription, contents: Sequence[bytes]) -> Kernel:
    bundle, content = Bundle(description, contents), contents[0]
    if isinstance(description, CudaDescription):
        return cuda_kernel(description, content, bundle)
    if description.machine != platform.machine() or set(description.cpu_features) - cpu_features():
        needs = " ".join([description.machine, *description.cpu_features])
        raise ValueError(f"it needs a processor with {needs}")
    connection: Connection | None = None
    if isinstance(description, PlanDescription):
        connection = connection_to("cuda")
    elif description.library:
        connection = sparse_library(description.library)
    code = _load(content, connection)
    check = QuickCheck(code.address(CHECK_ALL_ROWS)) if CHECK_ALL_ROWS in code else None
    machine = Machine(code, code.address(PACKED), code.address(CALL), quick_check=check)
    if isinstance(description, PlanDescription):
        kernels = CudaCode(contents[1], description.kernels)
        return PlanKernel(description, machine, bundle, "cuda", kernels)
    return function_kernel(description, machine, bundle)


@once
def _load(content: bytes, connection: Connection | None) -> SharedLibrary:
    """For good: the code may be the pool's. Bundles with the same content share it."""
    imported = connection.addresses if connection else {}
    code = SharedLibrary(content)
    Procedure(code.address(SET_UP))()
    if LAUNCH + POINTER_SUFFIX in code:
        imported[LAUNCH] = pool.launcher({name: code.address(name) for name in POOL_FUNCTIONS})
        ctypes.c_int64.from_address(code.address(BUNDLE_THREADS)).value = default_threads()
    elif RESET in code:  # Its tasks are bound to its own pool.
        os.register_at_fork(after_in_child=Procedure(code.address(RESET)))
    code.supply(imported)
    return code
