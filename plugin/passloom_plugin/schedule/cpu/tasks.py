"""Hands the chunks of a task to the thread pool."""

from importlib.resources import files

from mlir import ir

from passloom_plugin.core import llvm
from passloom_plugin.core.building import create, emit, integer, read_integer
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    is_used,
    ops_in,
    symbol_name,
)
from passloom_plugin.dialects.runtime import FAIL, LAUNCH
from passloom_plugin.dialects.tasks import FEWEST_CHUNKS_PER_THREAD, THREADS

_GUARDED_LAUNCH = "loom_guarded_parallel"
LINK_HELP = "Put the thread pool into the module; if false, whoever runs it supplies the pool"


class LaunchTasks(Pass, name="loom-launch-tasks", anchor="builtin.module"):
    """Run the tasks of `loom-parallelize` on a thread pool. The input is in the LLVM dialect."""

    link_pool: bool = option(True, LINK_HELP)

    def run(self, root: ir.Operation) -> None:
        tasks = {
            symbol_name(op): op for op in ops_in(root, "llvm.func") if THREADS in op.attributes
        }
        if not tasks:
            return
        may_fail = not self.link_pool and any(map(_may_fail, tasks.values()))
        apply_once(root, [launch_task.given(tasks, _GUARDED_LAUNCH if may_fail else LAUNCH)])
        with ir.InsertionPoint(body_of(root)):
            for task in tasks.values():
                _define_chunk_runner(task)
                del task.attributes[THREADS]
            if self.link_pool:
                llvm.link(root, ir.Module.parse(pool_source()))
            elif may_fail:
                llvm.link(root, ir.Module.parse(_resource("guarded_tasks.mlir")))
            else:
                llvm.declare(LAUNCH, [llvm.pointer_type()] * 2 + [integer(64)] * 2)


def pool_source() -> str:
    return _resource("pool.mlir")


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _may_fail(task: ir.Operation) -> bool:
    return not llvm.direct_calls(task).keys().isdisjoint([FAIL, "malloc"])


@pattern("llvm.call")
def launch_task(op: ir.OpView, tasks: dict[str, ir.Operation], launcher: str) -> Rewrite:
    task = tasks.get(symbol_name(op, "callee")) if "callee" in op.attributes else None
    if task is None:
        return None
    chunks = op.operands[2]
    packed = emit("llvm.mlir.poison", to=_context_type(task))
    for number, member in enumerate(_context_members(task)):
        packed = llvm.insert(packed, [number], op.operands[member.arg_number])
    # In the entry block, or a launch inside a loop would grow the stack.
    with ir.InsertionPoint.at_block_begin(body_of(next(ancestors(op)))):
        element = ir.TypeAttr.get(packed.type)
        context = emit("llvm.alloca", llvm.word(1), to=llvm.pointer_type(), elem_type=element)
    llvm.store(packed, context)
    busy = emit("llvm.udiv", chunks, llvm.word(FEWEST_CHUNKS_PER_THREAD))
    threads = emit("llvm.intr.umin", busy, llvm.word(read_integer(task, THREADS)))
    llvm.call(launcher, [llvm.address_of(_runner_name(task)), context, chunks, threads])
    return ERASE


def _define_chunk_runner(task: ir.Operation) -> None:
    """The function `(context, chunk)` that the pool calls."""
    block = llvm.define(_runner_name(task), [llvm.pointer_type(), integer(64)])
    llvm.make_internal(block.owner.operation)
    llvm.make_internal(task)
    context, chunk = block.arguments
    with ir.InsertionPoint(block):
        packed = llvm.load(context, _context_type(task))
        known = {0: chunk, 1: emit("llvm.add", chunk, llvm.word(1))}
        for number, member in enumerate(_context_members(task)):
            known[member.arg_number] = llvm.extract(packed, [number], member.type)
        arguments = [
            known[number] if number in known else emit("llvm.mlir.poison", to=each.type)
            for number, each in enumerate(body_of(task).arguments)
        ]
        llvm.call(symbol_name(task), arguments)
        create("llvm.return")


def _runner_name(task: ir.Operation) -> str:
    return f"{symbol_name(task)}.chunk"


def _context_members(task: ir.Operation) -> list[ir.BlockArgument[ir.Type]]:
    """Most fields of a memref's descriptor go unused, and need not travel to another core."""
    return [each for each in list(body_of(task).arguments)[2:] if is_used(each)]


def _context_type(task: ir.Operation) -> ir.Type:
    return llvm.struct_type([member.type for member in _context_members(task)])
