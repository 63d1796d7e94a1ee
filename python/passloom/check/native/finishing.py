"""Takes a program the rest of the way to the LLVM dialect, by the plainest route.

No pass that only optimizes may run here, or its bugs would be blamed on the passes being checked.
Nor do guards, which would hide what a faulty access does.
"""

from mlir import ir

from passloom.compiler.modules import run_passes
from passloom_plugin import schedule
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import function_type, ops_in
from passloom_plugin.formats.specifier import SpecifierToLLVM
from passloom_plugin.guards.hazards import FindHazards, GuardHazards
from passloom_plugin.guards.shapes import GuardShapes
from passloom_plugin.guards.sparse_buffers import GuardSparseBuffers
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.handles.to_llvm import HandlesToLLVM
from passloom_plugin.lowering.bools import WidenBools
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.lower import INLINE, Lower
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.schedule.cpu.tasks import LaunchTasks
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

_SKIPPED = (
    *(FreeBuffers, ReuseBuffers, SparseToHandles),
    *(FindHazards, GuardHazards, GuardShapes, GuardSparseBuffers),
)
# All that a program without tensors needs before the last stage.
_FOR_BUFFERS = (
    *(HandlesToLLVM(), SpecifierToLLVM(), WidenBools(), "expand-realloc", "lower-affine"),
    *("convert-bufferization-to-memref", "convert-linalg-to-loops", "convert-complex-to-standard"),
)


def finish(module: ir.Module) -> bool:
    """Whether anything was left to lower."""
    if all(op.name.startswith(("llvm.", "builtin.module")) for op in ops_in(module.operation)):
        _run(module, [LaunchTasks()])
        return False
    _run(module, [TilesToVector()])
    ops = ops_in(module.operation)
    has_handles = any(op.name.startswith(("loom.", "gpu.")) for op in ops)
    lower = Lower(collapse=False, reassociate=False, library=has_handles)
    *earlier, last = lower.stages().values()
    has_tensors = any(map(_has_tensors, ops))
    needed = [
        each
        for stage in earlier
        for each in stage
        if (not _is_skipped(each) if has_tensors else each in _FOR_BUFFERS)
    ]
    _run(module, [*needed, *last])
    return True


def _has_tensors(op: ir.Operation) -> bool:
    types = function_type(op).inputs if op.name == "func.func" else op.results.types
    return any(isinstance(of, ir.RankedTensorType | ir.UnrankedTensorType) for of in types)


def _is_skipped(member: str | Pass) -> bool:
    if isinstance(member, str):
        return member == INLINE  # It would drop a private function that is to be called.
    return isinstance(member, _SKIPPED) or type(member).__module__.startswith(schedule.__name__)


def _run(module: ir.Module, passes: list[str | Pass]) -> None:
    run_passes(module, *passes)
    module.operation.verify()
