"""Takes a program the rest of the way to the LLVM dialect."""

from collections.abc import Collection

from mlir import ir

from passloom.check.native.threads import THREADS, in_small_chunks
from passloom.compiler.modules import run_passes
from passloom_plugin import schedule
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import function_type, ops_in
from passloom_plugin.formats.specifier import SpecifierToLLVM
from passloom_plugin.guards.hazards import FindHazards, GuardHazards
from passloom_plugin.guards.shapes import GuardShapes
from passloom_plugin.guards.sparse_buffers import GuardSparseBuffers
from passloom_plugin.handles.offload import SparseToHandles
from passloom_plugin.handles.to_llvm import HandlesToLLVM
from passloom_plugin.lowering.bools import WidenBools
from passloom_plugin.lowering.checks import needs_library
from passloom_plugin.lowering.complex_functions import ExpandComplex
from passloom_plugin.lowering.deallocation import FreeBuffers
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.lowering.reuse import ReuseBuffers
from passloom_plugin.schedule.cpu.tasks import LaunchTasks
from passloom_plugin.tiles.cpu.host import lower_host_code
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

_NOT_PLAIN = (
    *(FreeBuffers, ReuseBuffers, SparseToHandles),
    *(FindHazards, GuardHazards, GuardShapes, GuardSparseBuffers),
)
# All that a program without tensors needs before the last stage.
_FOR_BUFFERS = (
    *(HandlesToLLVM(), SpecifierToLLVM(), WidenBools(), "expand-realloc", "lower-affine"),
    *("convert-bufferization-to-memref", "convert-linalg-to-loops"),
    *(ExpandComplex(), "convert-complex-to-standard"),
)


def finish(module: ir.Module, entries: Collection[str], *, plainly: bool) -> bool:
    """Runs the passes of `compile`, or `plainly` none that optimizes or guards.

    Returns whether anything was left to lower.
    """
    if all(op.name.startswith(("llvm.", "builtin.module")) for op in ops_in(module.operation)):
        _run(module, [LaunchTasks()])
        return False
    _run(module, [TilesToVector()])
    for name, function in defined_functions(module).items():
        if name in entries:  # Or inlining would drop it.
            function.attributes["sym_visibility"] = ir.StringAttr.get("public")
    names = {op.name for op in ops_in(module.operation)}
    if "gpu.alloc" in names and not any(name.startswith("loom.") for name in names):
        lower_host_code(module.operation)  # A plan that only copies has no kernel.
    ops = ops_in(module.operation)
    has_handles = any(map(needs_library, ops))
    if plainly:
        _run(module, _plain_passes(ops, has_handles))
    else:
        members = Lower(threads=THREADS, library=has_handles, runtime=True).members()
        _run(module, list(map(in_small_chunks, members)))
    return True


def _plain_passes(ops: list[ir.Operation], has_handles: bool) -> list[str | Pass]:
    *earlier, last = Lower(collapse=False, reassociate=False, library=has_handles).stages().values()
    is_needed = _is_plain if any(map(_has_tensors, ops)) else _FOR_BUFFERS.__contains__
    return [*(each for stage in earlier for each in stage if is_needed(each)), *last]


def _has_tensors(op: ir.Operation) -> bool:
    types = function_type(op).inputs if op.name == "func.func" else op.results.types
    return any(isinstance(of, ir.RankedTensorType | ir.UnrankedTensorType) for of in types)


def _is_plain(member: object) -> bool:
    is_scheduling = type(member).__module__.startswith(schedule.__name__)
    return not (is_scheduling or isinstance(member, _NOT_PLAIN))


def _run(module: ir.Module, passes: list[str | Pass]) -> None:
    run_passes(module, *passes)
    module.operation.verify()
