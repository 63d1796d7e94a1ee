"""Host code with `gpu.launch_func`, on the ExecutionEngine with MLIR's CUDA runtime library."""

import ctypes
import threading
from ctypes import POINTER, c_int32, c_size_t, c_ssize_t, c_void_p
from typing import Any

from passloom.compiler.builds import HostBuild
from passloom.devices.cuda import driver as cuda
from passloom.once import once
from passloom.runtime.abi import CALL, PACKED, Machine, address_of
from passloom.runtime.description import Description
from passloom.runtime.functions import FunctionKernel
from passloom.runtime.kernel import Kernel, Origin
from passloom_plugin.core.errors import PassloomError

_RUNTIME = "libmlir_cuda_runtime.so"
# No module declares these: MLIR adds the calls as it translates binaries and launches to LLVM IR.
_UNDECLARED = (
    *("mgpuModuleLoad", "mgpuModuleLoadJIT", "mgpuModuleUnload", "mgpuModuleGetFunction"),
    *("mgpuStreamCreate", "mgpuStreamSynchronize", "mgpuStreamDestroy", "mgpuLaunchClusterKernel"),
)


class HostKernel(Kernel):
    """It is linked at the first call, as the runtime library loads only where there is a driver."""

    def __init__(
        self, build: HostBuild, description: Description, support: dict[str, int], origin: Origin
    ) -> None:
        super().__init__(description.signature, origin)
        self.ptx = build.listing

        @once
        def linked(driver: cuda.Driver) -> Kernel:
            return FunctionKernel(description, _link(build, support, driver), origin)

        self._linked = linked

    def __call__(self, *arguments: object, **sizes: Any) -> Any:
        driver = cuda.the_driver()
        with driver.current():
            _launches.failure = None
            results = self._linked(driver)(*arguments, **sizes)
            if _launches.failure is not None:
                raise _launches.failure
            driver.call("cuCtxSynchronize")  # The runtime library only prints a kernel's fault.
        return results


def _link(build: HostBuild, support: dict[str, int], driver: cuda.Driver) -> Machine:
    from passloom.compiler.jit import NativeCode
    from passloom.pipeline.toolchain import runner_libraries

    for ptx in build.ptx:  # The runtime library would only print this failure.
        driver.unload(driver.load(ptx))
    try:
        runtime = ctypes.CDLL(str(runner_libraries()[0].with_name(_RUNTIME)))
    except OSError as error:
        raise PassloomError(f"cannot load MLIR's CUDA runtime library: {error}") from None
    functions = {name: runtime[name] for name in _UNDECLARED} | {"mgpuLaunchKernel": _launch}
    imported = support | {name: address_of(each) for name, each in functions.items()}
    code = NativeCode.of(build.function.code.lowered, [PACKED], imported, [runtime])
    code.engine.initialize()  # Its constructors load the PTX.
    # Its destructors would call the driver at exit, in no certain order with the driver's own.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code.engine))
    return Machine(code, code.addresses[PACKED], support[CALL], build.function.prints)


class _Launches(threading.local):
    failure: Exception | None = None


_launches = _Launches()


def _checked_launch(function: int, *rest: Any) -> None:
    """Stands in for the library's, after which a launch that is refused would go unnoticed."""
    *sizes, shared, stream, parameters, extra, _ = rest
    if _launches.failure is not None:
        return
    driver = cuda.the_driver()
    try:
        if shared:
            limit = cuda.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.call("cuFuncSetAttribute", function, limit, shared)
        driver.call("cuLaunchKernel", function, *sizes, shared, stream, parameters, extra)
    except (PassloomError, MemoryError) as error:
        grid, block = tuple(sizes[:3]), tuple(sizes[3:])
        _launches.failure = type(error)(f"{error}, for grid {grid} and block {block}")


_launch = ctypes.CFUNCTYPE(
    None, c_void_p, *[c_ssize_t] * 6, c_int32, c_void_p, *[POINTER(c_void_p)] * 2, c_size_t
)(_checked_launch)
