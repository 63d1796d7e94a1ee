"""Translates `gpu.func` kernels to SPIR-V, which needs no device."""

import math
from collections.abc import Callable

from mlir import ir

from passloom.compiler.builds import VulkanKernelBuild
from passloom.compiler.modules import code_in, run_passes
from passloom.pipeline.parsing import failing_as
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom.runtime.vulkan.code import MemRefType, PlanShader, VulkanCode
from passloom.runtime.vulkan.shaders import CompiledShader
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import ancestors, function_type, ops_in
from passloom_plugin.tiles.kernels import declared_block, kernels_in
from passloom_plugin.tiles.spirv.buffers import Cells, is_dynamic
from passloom_plugin.tiles.spirv.lower import prepare, translate
from passloom_plugin.tiles.spirv.types import bits_of
from passloom_plugin.tiles.spirv.wide import widen_indices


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


def plan_code(kernels: ir.Operation, subgroup_size: int) -> VulkanCode:
    """The shaders for a plan's `gpu.module`, in its order."""
    prepare(kernels)
    holder, shaders = ir.Module.create(), []
    for kernel in kernels_in(kernels):
        widen_indices(kernel)
        with ir.InsertionPoint(holder.body):
            shader = translate(kernel, block_size=1)
        parameters = tuple(map(_memref_type, function_type(kernel).inputs))
        compiled = CompiledShader(_serialize(shader.module), shader.interface)
        shaders.append(PlanShader(compiled, math.prod(declared_block(kernel) or ()), parameters))
    return VulkanCode(tuple(shaders), subgroup_size, str(holder))


def _memref_type(of: ir.Type) -> MemRefType | None:
    if not isinstance(of, ir.MemRefType):
        return None
    cells, (_, offset) = Cells.of(of.element_type), of.get_strides_and_offset()
    return MemRefType(of.rank, cells.count * bits_of(cells.type) // 8, is_dynamic(offset))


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
