"""An ordinary function for a GPU: machine code for its plan, and device code for its kernels."""

from collections.abc import Callable

from mlir import ir

from passloom.compiler.builds import PlanBuild
from passloom.compiler.cpu import prepare_function
from passloom.pipeline.parsing import failing_as
from passloom.pipeline.source import Source
from passloom.runtime.plans.code import DeviceCode
from passloom_plugin.core.traversal import ops_in, symbol_name
from passloom_plugin.lowering.plans import KERNELS

Translate = Callable[[ir.Module], DeviceCode]
"""Makes code of a module that holds one `gpu.module`, which may have no kernel."""


def prepare_plan(
    module: ir.Module, entry: ir.Operation, source: Source, translate: Translate
) -> Callable[[ir.Module], PlanBuild]:
    name = symbol_name(entry)
    finish_function = prepare_function(module, entry, source)

    def finish(lowered: ir.Module) -> PlanBuild:
        with failing_as(f"cannot compile the kernels of @{name}"):
            code = translate(_take_kernels(lowered))
        return PlanBuild(finish_function(lowered), code)

    return finish


def _take_kernels(lowered: ir.Module) -> ir.Module:
    attributes = lowered.operation.attributes
    if KERNELS in attributes:
        text = symbol_name(lowered.operation, KERNELS)
        del attributes[KERNELS]
        return ir.Module.parse(text)
    if not (found := ops_in(lowered.operation, "gpu.module")):
        return ir.Module.parse("gpu.module @loom_kernels {}")
    kernels = ir.Module.create()
    kernels.body.append(found[0])
    return kernels
