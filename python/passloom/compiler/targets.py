"""Sends a module to the target that launches its kernel.

Each target has a function `build(module, kernel, signature) -> Launcher`, which is imported at
first use. It runs inside the module's context, and may change the module.
"""

import importlib

from mlir import ir

from passloom.compiler.entry import find_entry
from passloom.compiler.kernel_entry import find_kernel, kernel_signature
from passloom.compiler.modules import keep_only
from passloom.compiler.vetting import vet_module
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source
from passloom.runtime.kernel import Kernel
from passloom.runtime.launching import DeclaredSizes, LaunchedKernel
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ops_in, symbol_name
from passloom_plugin.tiles.kernels import declared_block, declared_grid

_BUILDERS = {"cpu": "cpu_kernels", "cuda": "cuda.building", "vulkan": "vulkan.building"}
TARGETS = tuple(_BUILDERS)


def build_for_target(
    source: Source, entry_name: str | None, target: str, library: str | None, is_cautious: bool
) -> Kernel | None:
    """None if the entry is a function for the CPU, which needs no launcher."""
    if target == "cpu" and b"gpu" not in source.content:  # Saves most sources a second parse.
        return None
    context = new_context()
    with source.raising(context), context, ir.Location.unknown():
        module = source.parse(context)
        kernel = find_kernel(module, entry_name)
        if kernel is None and target == "cpu":
            return None
        vet_module(module, is_cautious)
        if library is not None:
            raise PassloomError("a library serves functions on the target 'cpu', not kernels")
        if kernel is not None:
            signature = kernel_signature(kernel, source)
            declared = DeclaredSizes(declared_grid(kernel), declared_block(kernel))
            keep_only(module, kernel)
            build = importlib.import_module(f"{__package__}.{_BUILDERS[target]}").build
            return LaunchedKernel(signature, build(module, kernel, signature), declared)
        name = symbol_name(find_entry(module, entry_name))
        if target != "cuda" or not ops_in(module.operation, "gpu.launch_func", "gpu.launch"):
            hosts = ", or a function that launches one" if target == "cuda" else ""
            raise PassloomError(
                f"@{name} is a function, but the target '{target}' runs a 'gpu.func' kernel{hosts}"
            )
    from passloom.compiler.cuda.host import build_host_kernel

    return build_host_kernel(source, name)
