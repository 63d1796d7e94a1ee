"""What the stages do not do: finding the entry before them, and making code after them."""

from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from passloom.compiler import cpu, vulkan
from passloom.compiler.builds import Build
from passloom.compiler.cuda import building as cuda
from passloom.compiler.entry import find_entry, read_signature
from passloom.compiler.kernel_entry import find_kernel, kernel_data_type
from passloom.compiler.modules import keep_only
from passloom.compiler.request import Request
from passloom.runtime.signature import DeclaredSizes
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in, symbol_name
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.lowering.stages import Stage
from passloom_plugin.tiles.kernels import declared_block, declared_grid

Finish = Callable[[ir.Module], Build]
"""Makes code of the module that the last stage leaves."""

_KERNEL_TARGETS = {"cpu": cpu, "cuda": cuda, "vulkan": vulkan}


def stages_for(request: Request) -> Mapping[Stage, Sequence[str | Pass]]:
    options = request.options
    if options.target == "vulkan":
        return {}  # Its translator takes a `gpu.func` as it is.
    return Lower(
        threads=request.threads,
        fallback=options.fallback,
        reassociate=options.reassociate,
        library=options.library is not None,
        runtime=True,
        target="cuda" if options.target == "cuda" else "cpu",
    ).stages()


def prepare(module: ir.Module, request: Request) -> Finish:
    """Leaves the entry as the one public function or kernel."""
    options, source = request.options, request.source
    kernel = find_kernel(module, options.entry)
    if kernel is None and options.target == "cpu":
        return cpu.prepare_function(module, find_entry(module, options.entry), source)
    if options.library is not None:
        raise PassloomError("a library serves functions on the target 'cpu', not kernels")
    if kernel is not None:
        signature = read_signature(kernel, source, kernel_data_type, f" of @{symbol_name(kernel)}")
        declared = DeclaredSizes(declared_grid(kernel), declared_block(kernel))
        keep_only(module, kernel)
        finish: Finish = _KERNEL_TARGETS[options.target].prepare_kernel(
            module, kernel, signature, declared
        )
        return finish
    entry = find_entry(module, options.entry)
    if options.target == "cuda" and ops_in(module.operation, "gpu.launch_func", "gpu.launch"):
        return cuda.prepare_host(module, entry, source)
    hosts = ", or a function that launches one" if options.target == "cuda" else ""
    raise PassloomError(
        f"@{symbol_name(entry)} is a function, but the target '{options.target}' runs a "
        f"'gpu.func' kernel{hosts}"
    )
