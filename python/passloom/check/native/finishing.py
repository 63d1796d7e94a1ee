"""Takes a program the rest of the way to the LLVM dialect, by the plainest route.

No pass that only optimizes may run here, or its bugs would be blamed on the passes being checked.
Nor do guards, which would hide what a faulty access does.
"""

from mlir import ir

from passloom.compiler.modules import run_passes
from passloom_plugin import schedule
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.guards.hazards import FindHazards, GuardHazards
from passloom_plugin.guards.shapes import GuardShapes
from passloom_plugin.guards.sparse_buffers import GuardSparseBuffers
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.lower import INLINE, Lower
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.schedule.cpu.tasks import LaunchTasks
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

_SKIPPED = (
    *(FreeBuffers, ReuseBuffers, SparseToHandles),
    *(FindHazards, GuardHazards, GuardShapes, GuardSparseBuffers),
)


def finish(module: ir.Module) -> bool:
    """Whether anything was left to lower."""
    if all(op.name.startswith(("llvm.", "builtin.module")) for op in ops_in(module.operation)):
        _run(module, [LaunchTasks()])
        return False
    _run(module, [TilesToVector()])
    has_handles = any(op.name.startswith(("loom.", "gpu.")) for op in ops_in(module.operation))
    lower = Lower(collapse=False, reassociate=False, library=has_handles)
    _run(module, [each for each in lower.members() if not _is_skipped(each)])
    return True


def _is_skipped(member: str | Pass) -> bool:
    if isinstance(member, str):
        return member == INLINE  # It would drop a private function that is to be called.
    is_schedule = type(member).__module__.startswith(schedule.__name__)
    return isinstance(member, _SKIPPED) or (is_schedule and not isinstance(member, LaunchTasks))


def _run(module: ir.Module, passes: list[str | Pass]) -> None:
    run_passes(module, *passes)
    module.operation.verify()
