"""Runs a user's passes between the stages. As in a `Pipeline`, Python ones run in this process."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mlir import ir

from passloom.compiler.builder import ask_builder
from passloom.compiler.request import Request
from passloom.interrupts import holding_interrupts
from passloom.pipeline.parsing import parse
from passloom.pipeline.pipeline import Passes, steps_in
from passloom.pipeline.sheltered import run_sheltered
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.steps import NestedSteps, Step
from passloom_plugin.core import indices as ix
from passloom_plugin.core.diagnostics import position_of
from passloom_plugin.core.errors import Diagnostic, PassloomError, Position
from passloom_plugin.core.traversal import has_body, is_public, ops_in, symbol_name
from passloom_plugin.dialects.known import users_irdl
from passloom_plugin.dialects.requests import requests_on
from passloom_plugin.formats.forms import listed_forms
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.specifier import specifier_struct
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.lowering.stages import STAGES, Stage, stages_through

# MLIR's passes that miscompile in silence after some stages.
_DATAFLOW = (
    *("sccp", "int-range-optimizations", "arith-int-range-narrowing"),
    *("arith-unsigned-when-equivalent", "remove-dead-values"),
)
_BEFORE_FREES = ("buffer-hoisting", "buffer-loop-hoisting", "promote-buffers-to-stack")


@holding_interrupts()
def run_hooks(request: Request, passes: Mapping[str, Passes]) -> Request:
    """The request, with what the passes made."""
    if not isinstance(passes, Mapping):
        raise PassloomError(
            f"passes must map stages to passes, as in {{'loops': ['cse']}}: "
            f"the stages are {', '.join(STAGES)}"
        )
    steps = {stages_through(stage)[-1]: steps_in(each) for stage, each in passes.items()}
    for stage in filter(steps.get, STAGES):
        request = replace(request, has_hooks=True)
        _refuse_unsound(steps[stage], stage)
        before, remarks = ask_builder("module_after", request, stage)
        for remark in remarks:
            request.source.log(remark)
        module = run_sheltered(before, steps[stage], request.source)
        _compare(parse(before, module.context), module, stage, request.source)
        rewritten = *request.rewritten, (stage, Source.of(module))
        irdl = tuple(users_irdl(module.context).items())
        request = replace(request, rewritten=rewritten, irdl=irdl)
    return request


def _refuse_unsound(steps: Iterable[Step], stage: Stage) -> None:
    for step in steps:
        if isinstance(step, NestedSteps):
            _refuse_unsound(step.steps, stage)
        elif stage == "iteration" and step.name in _DATAFLOW:
            reason = "MLIR's dataflow analyses get the results of 'sparse_tensor.iterate' wrong"
            raise PassloomError(f"'{step.name}' cannot follow the stage '{stage}': {reason}")
        elif stage in ("loops", "scheduled") and step.name in _BEFORE_FREES:
            reason = "it would move buffers whose frees are in place already"
            raise PassloomError(f"'{step.name}' cannot follow the stage '{stage}': {reason}")


def _compare(before: ir.Module, after: ir.Module, stage: Stage, source: Source) -> None:
    found = _entry_points(after)
    forms = [of for _, of in listed_forms(after.operation)[len(listed_forms(before.operation)) :]]
    for name, of in _entry_points(before).items():
        if found.get(name) not in _equivalents(of, forms):
            raise CompileError(
                f"the passes after '{stage}' must keep @{name} public and with its type, {of}"
            )
    for position in _requests(before) - _requests(after):
        message = f"the passes after '{stage}' have dropped this op's request for a schedule"
        source.log(Diagnostic("remark", message, position))


def _requests(module: ir.Module) -> set[Position | None]:
    return {position_of(op.location) for op in ops_in(module.operation) if requests_on(op)}


def _entry_points(module: ir.Module) -> dict[str, ir.Type]:
    """A call lays out its arguments by the source's types, so these must stay."""
    return {
        symbol_name(op): ir.TypeAttr(op.attributes["function_type"]).value
        for op in ops_in(module.operation, "func.func", "llvm.func", "gpu.func")
        if has_body(op) and is_public(op)
    }


def _equivalents(of: ir.Type, forms: list[ir.Type]) -> list[ir.Type]:
    """Passes may do the work of later stages: append forms, and turn tensors into buffers."""
    if not isinstance(of, ir.FunctionType):
        return [of]
    sides = [*of.inputs, *forms], list(of.results)
    with of.context, ir.Location.unknown():
        inputs, results = ([part for each in side for part in _buffers(each)] for side in sides)
        return [ir.FunctionType.get(*sides), ir.FunctionType.get(inputs, results)]


def _buffers(of: ir.Type) -> list[ir.Type]:
    if not isinstance(of, ir.RankedTensorType):
        return [of]
    if (encoding := encoding_of(of)) is None:
        return [ir.MemRefType.get(of.shape, of.element_type)]
    layout = layout_of(encoding)
    shape = [*of.shape[: layout.batch_rank], ir.ShapedType.get_dynamic_size()]
    elements = [*(ix.of_width(field.width or 0) for field in layout.fields[:-1]), of.element_type]
    return [*(ir.MemRefType.get(shape, each) for each in elements), specifier_struct(layout)]
