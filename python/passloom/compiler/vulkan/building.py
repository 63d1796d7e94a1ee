"""Compiles one `gpu.func` kernel to SPIR-V, for the device at hand."""

from mlir import ir

from passloom.compiler.vulkan.binary import serialize
from passloom.pipeline.source import CompileError
from passloom.runtime.signature import Signature
from passloom.runtime.vulkan.launcher import VulkanLauncher
from passloom.runtime.vulkan.process import DRIVER
from passloom.runtime.vulkan.support import first_lack
from passloom_plugin.core.diagnostics import PassError, report
from passloom_plugin.core.traversal import ancestors
from passloom_plugin.tiles.spirv.interface import Interface
from passloom_plugin.tiles.spirv.lower import prepare, translate


def build(module: ir.Module, kernel: ir.Operation, signature: Signature) -> VulkanLauncher:
    try:
        binary, interface = compile_shader(module, kernel)
        device = DRIVER.describe()
        if lack := first_lack(interface, device):
            raise PassError(ir.Location.file(*lack.at) if lack.at else kernel, lack.message)
    except PassError as error:
        report(error.diagnostic)
        raise CompileError(f"cannot compile @{signature.name} for Vulkan") from None
    return VulkanLauncher(signature, binary, interface, device)


def compile_shader(module: ir.Module, kernel: ir.Operation) -> tuple[bytes, Interface]:
    """The part that needs no device."""
    prepare(next(ancestors(kernel)))
    with ir.InsertionPoint(module.body):
        shader = translate(kernel, block_size=1)  # Each launch sets its own.
    return serialize(shader.module), shader.interface
