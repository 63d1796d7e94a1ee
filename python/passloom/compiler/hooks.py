"""Runs a user's passes between the stages. As in a `Pipeline`, Python ones run in this process."""

from collections.abc import Mapping
from dataclasses import replace

from mlir import ir

from passloom.compiler.builder import ask_builder
from passloom.compiler.request import Request
from passloom.interrupts import holding_interrupts
from passloom.pipeline.parsing import parse
from passloom.pipeline.pipeline import Passes, steps_in
from passloom.pipeline.sheltered import run_sheltered
from passloom.pipeline.source import CompileError, Source
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import has_body, is_public, ops_in, symbol_name
from passloom_plugin.lowering.stages import STAGES, stages_through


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
        before, remarks = ask_builder("module_after", request, stage)
        for remark in remarks:
            request.source.log(remark)
        module = run_sheltered(before, steps[stage], request.source)
        found = _entry_points(module)
        for name, of in _entry_points(parse(before, module.context)).items():
            if found.get(name) != of:
                raise CompileError(
                    f"the passes after '{stage}' must keep @{name} public and with its type, {of}"
                )
        request = replace(request, rewritten=(*request.rewritten, (stage, Source.of(module))))
    return request


def _entry_points(module: ir.Module) -> dict[str, str]:
    """A call lays out its arguments by the source's types, so these must stay."""
    return {
        symbol_name(op): str(op.attributes["function_type"])
        for op in ops_in(module.operation, "func.func", "llvm.func", "gpu.func")
        if has_body(op) and is_public(op)
    }
