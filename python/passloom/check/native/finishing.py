"""Takes a program the rest of the way to the LLVM dialect, by the plainest route.

No pass that only optimizes may run here, or its bugs would be blamed on the passes being checked.
"""

from mlir import ir

from passloom.pipeline.runner import Runner
from passloom.pipeline.steps import expand
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import function_type, ops_in
from passloom_plugin.formats.specifier import SpecifierToLLVM
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.handles.to_llvm import HandlesToLLVM
from passloom_plugin.lowering.bools import WidenBools
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.schedule import cpu as schedule
from passloom_plugin.schedule.cpu.tasks import LaunchTasks
from passloom_plugin.schedule.fusion import FuseLoops
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

_OPTIONAL = (FreeBuffers, FuseLoops, ReuseBuffers, SparseToHandles)
_FROM_BUFFERS: list[str | Pass] = [
    SpecifierToLLVM(),
    "convert-bufferization-to-memref",
    "expand-realloc",
    "convert-linalg-to-loops",
    "lower-affine",
    "convert-complex-to-standard",
    WidenBools(),
]


def finish(module: ir.Module) -> bool:
    """Whether anything was left to lower."""
    if all(op.name.startswith(("llvm.", "builtin.module")) for op in ops_in(module.operation)):
        _run(module, [LaunchTasks()])
        return False
    _run(module, [TilesToVector()])
    ops = ops_in(module.operation)
    has_handles = any(op.name.startswith(("loom.", "gpu.")) for op in ops)
    lower = Lower(collapse=False, reassociate=False, library=has_handles)
    if any(map(_has_tensors, ops)):
        _run(module, [each for each in lower.members() if not _is_optional(each)])
    else:
        _run(module, [*[HandlesToLLVM()] * has_handles, *_FROM_BUFFERS, *lower.to_llvm()])
    return True


def _has_tensors(op: ir.Operation) -> bool:
    types = function_type(op).inputs if op.name == "func.func" else op.results.types
    return any(isinstance(of, ir.RankedTensorType | ir.UnrankedTensorType) for of in types)


def _is_optional(member: str | Pass) -> bool:
    return isinstance(member, _OPTIONAL) or type(member).__module__.startswith(schedule.__name__)


def _run(module: ir.Module, passes: list[str | Pass]) -> None:
    Runner(module.context, verify_each=False).prepare(list(expand(passes)))(module.operation)
    module.operation.verify()
