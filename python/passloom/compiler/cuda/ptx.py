"""Turns each `gpu.module` into a `gpu.binary` of PTX. It needs neither a GPU nor CUDA's toolkit."""

import re

from mlir import ir

from passloom.compiler.cuda.shared_memory import CheckSharedMemory
from passloom.compiler.modules import code_in, run_passes
from passloom.pipeline.source import CompileError
from passloom_plugin.core import llvm
from passloom_plugin.core.building import emit
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import body_of, has_body, ops_in, ops_of, symbol_name
from passloom_plugin.lowering.checks import require_lowered
from passloom_plugin.tiles.nvvm.lower import TilesToNVVM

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
    run_passes(
        module, TilesToNVVM(), CheckSharedMemory(), _NameForPTX(), lowering, _PrepareLinking()
    )
    run_passes(module, "gpu-module-to-binary{format=isa}")
    codes = [code_in(op).rstrip(b"\0") for op in ops_in(module.operation, "gpu.binary")]
    for code in codes:
        if missing := re.search(rf"\.extern \.func[^;]*?({_OF_LIBDEVICE}\w+)", code.decode()):
            raise CompileError(
                f"{missing[1]} needs libdevice, which this build of MLIR does not embed: set "
                "CUDA_HOME to a CUDA toolkit that has nvvm/libdevice/libdevice.10.bc"
            )
    return codes


def ptx_name(name: str) -> str:
    """PTX allows few characters, and reserves words such as `function_name` and `WARP_SZ`."""
    return "loom_" + re.sub(r"\W", lambda odd: f"${ord(odd[0]):x}$", name, flags=re.ASCII)


class _NameForPTX(Pass):
    """Give each function and global that a `gpu.module` defines its `ptx_name`."""

    name = "loom-name-for-ptx"

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            defined = filter(_is_definition, ops_of(body_of(device)))
            # A new name is longer than the old, so in this order it is always free.
            for op in sorted(defined, key=lambda op: -len(symbol_name(op))):
                old = symbol_name(op)
                ir.SymbolTable.replace_all_symbol_uses(old, ptx_name(old), device)
                ir.SymbolTable.set_symbol_name(op, ptx_name(old))
        for launch in ops_in(root, "gpu.launch_func"):
            *modules, kernel = ir.SymbolRefAttr(launch.attributes["kernel"]).value
            launch.attributes["kernel"] = ir.SymbolRefAttr.get([*modules, ptx_name(kernel)])


def _is_definition(op: ir.Operation) -> bool:
    return op.name.endswith(".global") or (op.name.endswith(".func") and has_body(op))


class _PrepareLinking(Pass):
    """Fail on what LLVM cannot take, and hide all functions but kernels, so that they inline."""

    name = "loom-prepare-linking"

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            require_lowered(device, "to NVVM", "nvvm.", "gpu.module")
            apply_once(device, [_exact_square_root])
            for function in ops_in(device, "llvm.func"):
                name = symbol_name(function)
                if not has_body(function):
                    if name not in _OF_THE_DRIVER and not name.startswith(_OF_LIBDEVICE):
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
