"""Takes a request through the stages, and on to code. `builder.py` says in which process."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from mlir import ir

from passloom.compiler import support
from passloom.compiler.builds import Build, MachineCode
from passloom.compiler.limits import check_limits
from passloom.compiler.modules import run_passes
from passloom.compiler.request import Request
from passloom.compiler.targets import Finish, prepare, stages_for
from passloom.pipeline.contexts import free_dead_contexts, new_context
from passloom.pipeline.parsing import parse, raising
from passloom.pipeline.source import CompileError, Source
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.passes import Pass
from passloom_plugin.dialects.known import load_missing, users_ops
from passloom_plugin.lowering.stages import Stage, stages_through

Stages = Mapping[Stage, Sequence[str | Pass]]


def build(request: Request, stages: Stages | None = None) -> tuple[Build, list[Diagnostic]]:
    """With its remarks. `stages` is for trying other passes than the request's."""
    with _lowered(request, "llvm", stages) as (module, finish, remarks):
        return finish(module), remarks


def module_after(request: Request, stage: Stage) -> tuple[Source, list[Diagnostic]]:
    with _lowered(request, stage) as (module, _, remarks):
        return Source.of(module), remarks


def text_after(request: Request, stage: Stage) -> str:
    with _lowered(request, stage) as (module, _, _):
        return str(module)


def build_support(_: Request) -> MachineCode:
    return support.build()


@contextmanager
def _lowered(
    request: Request, last: Stage, stages: Stages | None = None
) -> Iterator[tuple[ir.Module, Finish, list[Diagnostic]]]:
    free_dead_contexts()
    module = request.generate() if request.generate else None
    context, remarks = module.context if module else new_context(), list[Diagnostic]()
    left = stages_through(last)
    if request.irdl:
        load_missing(context, dict(request.irdl))
    with raising(request.source, context, remarks), context, ir.Location.unknown():
        try:
            module = module or parse(request.source, context)
            check_limits(module)
            stages = stages or stages_for(module, request)
            finish = prepare(module, request)
            for stage, rewritten in reversed(request.rewritten):
                if stage in left:
                    module, left = parse(rewritten, context), _left_after(stage, left)
                    break
            run_passes(module, *(each for stage in left for each in stages.get(stage, ())))
            yield module, finish, remarks
        except RecursionError:
            raise CompileError("the module is nested too deeply to compile") from None
        except CompileError:
            for op in users_ops(module.operation)[:1] if module else ():
                advice = "run its lowering after the stage 'tensors', with passes= or --after"
                message = f"no pass has lowered '{op.name}': {advice}"
                remarks.insert(0, PassError(op, message).diagnostic)
            raise


def _left_after(hooked: Stage, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    """The first stage runs again, as what a pass has added there needs inlining and guards too."""
    later = stages[stages.index(hooked) + 1 :]
    return stages if hooked == stages[0] and later else later
