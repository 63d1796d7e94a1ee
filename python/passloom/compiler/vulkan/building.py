"""Translates one `gpu.func` kernel to SPIR-V, which needs no device."""

from collections.abc import Callable

from mlir import ir

from passloom.compiler.builds import VulkanKernelBuild
from passloom.compiler.vulkan.binary import serialize
from passloom.pipeline.source import CompileError
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom_plugin.core.diagnostics import PassError, report
from passloom_plugin.core.traversal import ancestors
from passloom_plugin.tiles.kernels import kernels_in
from passloom_plugin.tiles.spirv.lower import prepare, translate


def prepare_kernel(
    module: ir.Module, kernel: ir.Operation, signature: Signature, declared: DeclaredSizes
) -> Callable[[ir.Module], VulkanKernelBuild]:
    def finish(lowered: ir.Module) -> VulkanKernelBuild:
        kernel = kernels_in(lowered.operation)[0]
        try:
            prepare(next(ancestors(kernel)))
            with ir.InsertionPoint(lowered.body):
                shader = translate(kernel, block_size=1)  # Each launch sets its own.
        except PassError as error:
            report(error.diagnostic)
            raise CompileError(f"cannot compile @{signature.name} for Vulkan") from None
        binary, listing = serialize(shader.module), str(shader.module)
        return VulkanKernelBuild(signature, declared, binary, shader.interface, listing)

    return finish
