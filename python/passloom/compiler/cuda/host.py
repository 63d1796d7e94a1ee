"""Host code with `gpu.launch_func`, on the ExecutionEngine with MLIR's CUDA runtime library."""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_size_t, c_ssize_t, c_void_p
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlir import ir

from passloom.compiler.cuda.ptx import TO_CONTROL_FLOW, compile_device_code
from passloom.compiler.entry import find_entry, read_signature
from passloom.compiler.guards.guards import Guards
from passloom.compiler.guards.shapes import require_equal_sizes
from passloom.compiler.jit import NativeCode
from passloom.compiler.modules import run_passes
from passloom.compiler.support import support_addresses
from passloom.compiler.wrapper import add_caller, add_packed_caller, hide_functions
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source
from passloom.pipeline.toolchain import runner_libraries
from passloom.runtime.abi import CALL, PACKED, Machine
from passloom.runtime.cuda import driver as cuda
from passloom.runtime.kernel import Kernel
from passloom.runtime.once import once
from passloom.runtime.signature import Signature
from passloom_plugin.core import llvm
from passloom_plugin.core.building import integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in, values_defined_by
from passloom_plugin.lowering.checks import require_lowered

_RUNTIME, _LAUNCH = "libmlir_cuda_runtime.so", "mgpuLaunchKernel"

_TO_LLVM = (
    "func.func(gpu-async-region)",  # Upstream lowers only the asynchronous form of most gpu ops.
    *TO_CONTROL_FLOW,
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "gpu-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


def build_host_kernel(source: Source, entry_name: str | None) -> Kernel:
    context = new_context()
    with source.raising(context), context, ir.Location.unknown():
        module = source.parse(context)
        entry = find_entry(module, entry_name)
        signature = read_signature(entry, source)
        hide_functions(module, entry)
        run_passes(
            module, _CheckBuffers(), "gpu-launch-sink-index-computations", "gpu-kernel-outlining"
        )
        codes = compile_device_code(module)
        guards = Guards(module, source)
        guards.replace_assertions()
        equal_sizes, _ = require_equal_sizes(module, entry, signature.parameters, guards)
        add_caller(module, entry)
        run_passes(module, *_TO_LLVM, _CheckLowered())
        add_packed_caller(module)
        with ir.InsertionPoint(module.body):
            pointer, word = llvm.pointer_type(), integer(64)
            llvm.declare(_LAUNCH, [pointer, *[word] * 6, integer(32), *[pointer] * 3, word])
        signature = replace(signature, equal_sizes=equal_sizes)
        return HostKernel(signature, Source.of(module), codes, guards.messages)


class HostKernel(Kernel):
    """It is linked at the first call, as the runtime library loads only where there is a driver."""

    def __init__(
        self, signature: Signature, lowered: Source, codes: list[bytes], failures: Sequence[str]
    ) -> None:
        self._signature, self._failures = signature, failures
        self._lowered, self._codes = lowered, codes
        self._linked = once(self._link)

    def export(self, directory: str | Path) -> None:
        raise PassloomError(
            f"@{self._signature.name} needs MLIR's CUDA runtime library, so it cannot be exported: "
            "export each kernel that it launches"
        )

    def __call__(self, *arguments: object, **sizes: Any) -> Any:
        driver = cuda.the_driver()
        with driver.current():
            _launches.failure = None
            results = self._linked(driver)(*arguments, **sizes)
            if _launches.failure is not None:
                raise _launches.failure
            driver.call("cuCtxSynchronize")  # The runtime library only prints a kernel's fault.
        return results

    def _link(self, driver: cuda.Driver) -> Kernel:
        for ptx in self._codes:  # It would only print this failure too.
            driver.unload(driver.load(ptx))
        path = runner_libraries()[0].with_name(_RUNTIME)
        try:
            ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise PassloomError(f"cannot load MLIR's CUDA runtime library: {error}") from None
        context = new_context()
        with self._lowered.raising(context):
            code = _HostCode(self._lowered.parse(context))
        machine = Machine(code, code.addresses[PACKED], support_addresses()[CALL], code.prints)
        return Kernel(self._signature, machine, self._failures, self.export)


class _HostCode(NativeCode):
    def __init__(self, module: ir.Module) -> None:
        launch = ctypes.cast(_launch, c_void_p).value or 0
        super().__init__(module, [PACKED], support_addresses() | {_LAUNCH: launch})
        engine: Any = self._engine
        engine.initialize()  # Its constructors load the PTX.
        # Its destructors would call the driver at exit, in no certain order with the driver's own.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


class _Launches(threading.local):
    failure: PassloomError | None = None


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
    except PassloomError as error:
        grid, block = tuple(sizes[:3]), tuple(sizes[3:])
        _launches.failure = PassloomError(f"{error}, for grid {grid} and block {block}")


_launch = ctypes.CFUNCTYPE(
    None, c_void_p, *[c_ssize_t] * 6, c_int32, c_void_p, *[POINTER(c_void_p)] * 2, c_size_t
)(_checked_launch)


class _CheckBuffers(Pass):
    """Fail on tensors, which this path does not bufferize."""

    name = "loom-check-host-buffers"

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root):
            if any(isinstance(each.type, ir.RankedTensorType) for each in values_defined_by(op)):
                raise PassError(op, "code that launches kernels works on memrefs, not on tensors")


class _CheckLowered(Pass):
    """Fail on what the ExecutionEngine cannot take."""

    name = "loom-check-host-lowered"

    def run(self, root: ir.Operation) -> None:
        require_lowered(root, "in host code", "builtin.module", "gpu.binary", "gpu.launch_func")
