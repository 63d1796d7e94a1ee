"""Translates one `gpu.func` kernel to SPIR-V, which needs no device."""

from collections.abc import Callable

from mlir import ir

from passloom.compiler.builds import VulkanKernelBuild
from passloom.compiler.modules import code_in, run_passes
from passloom.pipeline.parsing import failing_as
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import ancestors, ops_in
from passloom_plugin.tiles.kernels import kernels_in
from passloom_plugin.tiles.spirv.lower import prepare, translate


def prepare_kernel(
    module: ir.Module, kernel: ir.Operation, signature: Signature, declared: DeclaredSizes
) -> Callable[[ir.Module], VulkanKernelBuild]:
    def finish(lowered: ir.Module) -> VulkanKernelBuild:
        kernel = kernels_in(lowered.operation)[0]
        with failing_as(f"cannot compile @{signature.name} for Vulkan"):
            prepare(next(ancestors(kernel)))
            with ir.InsertionPoint(lowered.body):
                shader = translate(kernel, block_size=1)  # Each launch sets its own.
        binary, listing = _serialize(shader.module), str(shader.module)
        return VulkanKernelBuild(signature, declared, binary, shader.interface, listing)

    return finish


def _serialize(spirv_module: ir.Operation) -> bytes:
    """The bindings reach MLIR's serialiser only through a `gpu.module` with a SPIR-V target."""
    version = spirv_module.attributes["vce_triple"]
    target = ir.Attribute.parse(f"#spirv.target_env<{version}, #spirv.resource_limits<>>")
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        holder = create(
            "gpu.module",
            regions=1,
            sym_name=ir.StringAttr.get("holder"),
            targets=ir.ArrayAttr.get([target]),
        )
    with ir.InsertionPoint(holder.regions[0].blocks.append()):
        spirv_module.clone()
    run_passes(module, "gpu-module-to-binary")
    (binary,) = ops_in(module.operation, "gpu.binary")
    return code_in(binary)
