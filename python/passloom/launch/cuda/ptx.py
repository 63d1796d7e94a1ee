"""Turns each `gpu.module` into a `gpu.binary` of PTX. It needs neither a GPU nor CUDA's toolkit."""

import math
import re

from mlir import ir

from passloom.launch.modules import code_in, run_passes
from passloom.pipeline.source import CompileError
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ancestors, has_body, ops_in, symbol_name
from passloom_plugin.lowering.checks import require_lowered
from passloom_plugin.tiles.kernels import attributions_of
from passloom_plugin.tiles.nvvm.hardware import MOST_SHARED_BYTES
from passloom_plugin.tiles.nvvm.lower import TilesToNVVM
from passloom_plugin.tiles.nvvm.spaces import SHARED, address_space
from passloom_plugin.tiles.nvvm.transfers import SCRATCH

# sm_80 is the first with every WMMA product; the driver compiles its PTX for any later GPU too.
# Below PTX 7.3, LLVM ends the process at a `memref.alloca` that it cannot hoist.
_TARGETS = '[#nvvm.target<chip = "sm_80", features = "+ptx73", O = 3>]'
_OF_THE_DRIVER = ("vprintf", "malloc", "free", "__assertfail")
_OF_LIBDEVICE = "__nv_"

TO_CONTROL_FLOW = (
    "convert-linalg-to-loops",
    "func.func(lower-vector-multi-reduction)",
    "convert-vector-to-scf{full-unroll}",
    "memref-expand",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-complex-to-standard",
    "arith-expand",
    "loom-widen-bools",
)
_TO_NVVM = (
    *TO_CONTROL_FLOW,
    "convert-gpu-to-nvvm",
    "convert-vector-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


def compile_device_code(module: ir.Module) -> list[bytes]:
    """Returns the PTX of each `gpu.module`."""
    for device in ops_in(module.operation, "gpu.module"):
        device.attributes["targets"] = ir.Attribute.parse(_TARGETS)
    lowering = f"gpu.module({','.join(_TO_NVVM)})"
    run_passes(module, TilesToNVVM(), _CheckSharedMemory(), lowering, _PrepareLinking())
    run_passes(module, "gpu-module-to-binary{format=isa}")
    codes = [code_in(op).rstrip(b"\0") for op in ops_in(module.operation, "gpu.binary")]
    for code in codes:
        if missing := re.search(rf"\.extern \.func[^;]*?({_OF_LIBDEVICE}\w+)", code.decode()):
            raise CompileError(
                f"{missing[1]} needs libdevice, which this build of MLIR does not embed: set "
                "CUDA_HOME to a CUDA toolkit that has nvvm/libdevice/libdevice.10.bc"
            )
    return codes


class _CheckSharedMemory(Pass):
    """Fail for a kernel that the driver would refuse only at the launch."""

    name = "loom-check-shared-memory"

    def run(self, root: ir.Operation) -> None:
        for kernel in ops_in(root, "gpu.func"):
            named = _globals_used_by(kernel)
            own = [*attributions_of(kernel), *named.values()]
            buffers = [ir.MemRefType(each.type) for each in own]
            size = sum(
                math.prod(of.shape) * padded_bytes(of.element_type)
                for of in buffers
                if address_space(of) == SHARED
            )
            if size > MOST_SHARED_BYTES:
                is_wasteful = any(name.startswith(SCRATCH) for name in named)
                advice = "; state 'known_block_size', so that conversions of tiles take less"
                raise PassError(
                    kernel,
                    f"the kernel needs {size} bytes of workgroup memory, but CUDA allows "
                    f"{MOST_SHARED_BYTES}" + advice * is_wasteful,
                )


def _globals_used_by(kernel: ir.Operation) -> dict[str, Value]:
    """By name, with those of the functions that it calls."""
    symbols, reached = ir.SymbolTable(next(ancestors(kernel))), [kernel]
    for function in reached:
        for call in ops_in(function, "func.call"):
            if (callee := symbols[symbol_name(call, "callee")].operation) not in reached:
                reached.append(callee)
    uses = (op for function in reached for op in ops_in(function, "memref.get_global"))
    return {symbol_name(op, "name"): op.result for op in uses}


class _PrepareLinking(Pass):
    """Fail on what LLVM cannot take, and hide all functions but kernels, so that they inline."""

    name = "loom-prepare-linking"

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            require_lowered(device, "to NVVM", "nvvm.", "gpu.module")
            for function in ops_in(device, "llvm.func"):
                name = symbol_name(function)
                if not has_body(function):
                    if name not in _OF_THE_DRIVER and not name.startswith(_OF_LIBDEVICE):
                        name = name.removeprefix("_mlir_ciface_")
                        raise PassError(function, f"@{name} is declared but never defined")
                elif "nvvm.kernel" not in function.attributes:
                    llvm.make_internal(function)
                elif name != ptx_name(name):
                    raise PassError(function, f"PTX cannot name a kernel @{name}")


def ptx_name(name: str) -> str:
    """`name`, if PTX allows it."""
    return re.sub(r"^(?![A-Za-z]|_.)", "kernel_", re.sub(r"\W", "_", name, flags=re.ASCII))
