"""The steps that only the target `cuda` has: for kernels, and for the code that launches them."""

import math
import re

from mlir import ir

from passloom_plugin.core import llvm
from passloom_plugin.core.building import emit, integer_attr
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    body_of,
    has_body,
    ops_in,
    ops_of,
    rename_symbol,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.lowering.checks import require_lowered

# sm_80 is the first with every WMMA product; the driver compiles its PTX for any later GPU too.
# Below PTX 7.3, LLVM ends the process at a `memref.alloca` that it cannot hoist.
_TARGETS = '[#nvvm.target<chip = "sm_80", features = "+ptx73", O = 3>]'
_OF_THE_DRIVER = ("vprintf", "malloc", "free", "__assertfail")
_MONOTONIC = 2  # LLVM's name for a relaxed order.
_BOUND = "nvvm.maxntid"
_ALWAYS_FITS = 256  # Threads of a block, with the 255 registers that each can have.
LIBDEVICE_PREFIX = "__nv_"

_TO_CONTROL_FLOW = (
    "convert-linalg-to-loops",
    "func.func(lower-vector-multi-reduction)",
    "convert-vector-to-scf{full-unroll}",
    "memref-expand",
    "loom-expand-strides",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "loom-expand-complex",
    "convert-complex-to-standard",
    "arith-expand",
    "loom-widen-bools",
)
_TO_NVVM = (
    *_TO_CONTROL_FLOW,
    "convert-gpu-to-nvvm",
    "convert-vector-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)
_HOST_TO_LLVM = (
    "func.func(gpu-async-region)",  # Upstream lowers only the asynchronous form of most gpu ops.
    *_TO_CONTROL_FLOW,
    "convert-math-to-llvm",
    "convert-math-to-libm",
    "gpu-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


def kernels_to_nvvm() -> list[str | Pass]:
    return [NameForPTX(), f"gpu.module({','.join(_TO_NVVM)})", PrepareForPTX()]


def to_llvm() -> list[str | Pass]:
    return [*kernels_to_nvvm(), *_HOST_TO_LLVM]


def ptx_name(name: str) -> str:
    """PTX allows few characters, and reserves words such as `function_name` and `WARP_SZ`."""
    return "loom_" + re.sub(r"\W", lambda odd: f"${ord(odd[0]):x}$", name, flags=re.ASCII)


class NameForPTX(Pass, name="loom-name-for-ptx"):
    """Give each function and global that a `gpu.module` defines a name that PTX allows."""

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            defined = filter(_is_definition, ops_of(body_of(device)))
            # A new name is longer than the old, so in this order it is always free.
            for op in sorted(defined, key=lambda op: -len(symbol_name(op))):
                rename_symbol(op, ptx_name(symbol_name(op)))
        for launch in ops_in(root, "gpu.launch_func"):
            *modules, kernel = ir.SymbolRefAttr(launch.attributes["kernel"]).value
            launch.attributes["kernel"] = ir.SymbolRefAttr.get([*modules, ptx_name(kernel)])


def _is_definition(op: ir.Operation) -> bool:
    return op.name.endswith(".global") or (op.name.endswith(".func") and has_body(op))


class PrepareForPTX(Pass, name="loom-prepare-for-ptx"):
    """Ready each `gpu.module` in the NVVM dialect for `gpu-module-to-binary`.

    It gets its target, and all functions but kernels are hidden, so that they inline.
    """

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            device.attributes["targets"] = ir.Attribute.parse(_TARGETS)
            require_lowered(device, "to NVVM", "nvvm.", "gpu.module")
            apply_once(device, [_exact_square_root])
            for function in ops_in(device, "llvm.func"):
                name = symbol_name(function)
                if not has_body(function):
                    if name not in _OF_THE_DRIVER and not name.startswith(LIBDEVICE_PREFIX):
                        name = name.removeprefix("_mlir_ciface_")
                        raise PassError(function, f"@{name} is declared but never defined")
                elif "nvvm.kernel" not in function.attributes:
                    llvm.make_internal(function)


@pattern("llvm.call")
def _exact_square_root(op: ir.OpView) -> Rewrite:
    """As MLIR configures libdevice, its square root of f32 is approximate."""
    if "callee" not in op.attributes or symbol_name(op, "callee") != "__nv_sqrtf":
        return None
    return emit("llvm.intr.sqrt", op.operands[0], to=op.result.type)


class RelaxKernels(Pass, name="loom-relax-kernels"):
    """Drop from generated kernels in the NVVM dialect what they do not need.

    Atomics become relaxed, and atomic for one GPU, as only a later launch reads what they combine.
    A small block's size is no longer stated, as `ptxas` would spill registers to fit more blocks.
    """

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            for op in ops_in(device, "llvm.atomicrmw", "llvm.cmpxchg"):
                op.attributes["syncscope"] = ir.StringAttr.get("device")
                for name in filter(lambda each: each.endswith("ordering"), list(op.attributes)):
                    op.attributes[name] = integer_attr(_MONOTONIC)
            for op in (each for each in ops_in(device, "llvm.func") if _BOUND in each.attributes):
                if math.prod(ir.DenseI32ArrayAttr(op.attributes[_BOUND])) <= _ALWAYS_FITS:
                    del op.attributes[_BOUND]


class CheckHostBuffers(Pass, name="loom-check-host-buffers"):
    """Fail on tensors in code that launches kernels, as nothing bufferizes it."""

    def run(self, root: ir.Operation) -> None:
        for op in (each for function in ops_in(root, "func.func") for each in ops_in(function)):
            if any(isinstance(each.type, ir.RankedTensorType) for each in values_defined_by(op)):
                raise PassError(op, "code that launches kernels works on memrefs, not on tensors")
