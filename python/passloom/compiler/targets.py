"""What the stages do not do: finding the entry before them, and making code after them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from mlir import ir

from passloom.compiler import cpu, vulkan
from passloom.compiler.builds import Build
from passloom.compiler.cuda import building as cuda
from passloom.compiler.entry import find_entry, offer_tuned, read_signature
from passloom.compiler.kernel_entry import find_kernel, kernel_data_type
from passloom.compiler.modules import keep_only
from passloom.compiler.plans import prepare_plan
from passloom.compiler.request import Options, Request
from passloom.pipeline.parsing import failing_as
from passloom.runtime.plans.code import DeviceCode
from passloom.runtime.signature import DeclaredSizes
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in, ops_of, symbol_name
from passloom_plugin.dialects import facts
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.lowering.stages import Stage
from passloom_plugin.tiles.kernels import declared_block, declared_grid

Finish = Callable[[ir.Module], Build]
"""Makes code of the module that the last stage leaves."""

_KERNEL_TARGETS = {"cpu": cpu, "cuda": cuda, "vulkan": vulkan}
_PLAN_LIBRARIES = {("cuda", None), ("cuda", "cusparse"), ("vulkan", None)}


def stages_for(module: ir.Module, request: Request) -> Mapping[Stage, Sequence[str | Pass]]:
    options = request.options
    has_kernels = options.target != "cpu" and not _is_plan(module, options)
    if options.target == "vulkan" and has_kernels:
        return {}  # Its translator takes a `gpu.func` as it is.
    return Lower(
        threads=request.threads,
        fallback=options.fallback,
        reassociate=options.reassociate,
        library=options.library is not None,
        runtime=True,
        # A user's pass may rely on the types, and on the signature.
        raw=options.target == "cpu" and not (options.library or request.has_hooks),
        target=cast(Any, options.target),
        has_kernels=has_kernels,
        subgroup_size=request.subgroup_size,
    ).stages()


def prepare(module: ir.Module, request: Request) -> Finish:
    """Leaves the entry as the one public function or kernel."""
    options, source = request.options, request.source
    kernel = find_kernel(module, options.entry)
    if kernel is None and options.target == "cpu":
        entry = find_entry(module, options.entry)
        offer_tuned(entry, request.tuning)
        return cpu.prepare_function(module, entry, source)
    if _is_plan(module, options):
        return _prepare_plan(module, request)
    if options.library is not None:
        raise PassloomError("a library serves functions on tensors, not kernels or their launches")
    if options.target != "cpu":
        with failing_as(f"cannot compile for the target '{options.target}'"):
            facts.require_subgroup_size(module.operation, request.subgroup_size)
    if kernel is not None:
        signature = read_signature(kernel, source, kernel_data_type, f" of @{symbol_name(kernel)}")
        declared = DeclaredSizes(declared_grid(kernel), declared_block(kernel))
        keep_only(module, kernel)
        finish: Finish = _KERNEL_TARGETS[options.target].prepare_kernel(
            module, kernel, signature, declared
        )
        return finish
    entry = find_entry(module, options.entry)
    if options.target == "vulkan":
        raise PassloomError(
            f"@{symbol_name(entry)} is in a module that launches kernels, but the target 'vulkan' "
            "runs a 'gpu.func' kernel, or a function on tensors"
        )
    return cuda.prepare_host(module, entry, source)


def _is_plan(module: ir.Module, options: Options) -> bool:
    """Whether the entry is a function for a GPU whose kernels are still to be generated."""
    return (
        options.target != "cpu"
        and find_kernel(module, options.entry) is None
        and not ops_in(module.operation, "gpu.launch_func", "gpu.launch")
    )


def _prepare_plan(module: ir.Module, request: Request) -> Finish:
    options = request.options
    if (options.target, options.library) not in _PLAN_LIBRARIES:
        raise PassloomError(
            f"the library '{options.library}' cannot run on the target '{options.target}'"
        )

    def translate(kernels: ir.Module) -> DeviceCode:
        if options.target == "cuda":
            return cuda.plan_code(kernels)
        return vulkan.plan_code(ops_of(kernels.body)[0], request.subgroup_size)

    return prepare_plan(module, find_entry(module, options.entry), request.source, translate)
