"""Moves the outermost loop of a nest into a task, whose chunks threads can share."""

import itertools
import math
from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    declare_function,
    emit,
    integer_attr,
)
from passloom_plugin.core.control import for_each, for_loop
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    ancestors,
    captured_values,
    clone,
    defining_op,
    enclosing,
    ops_in,
    symbol_name,
)
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.requests import refusal
from passloom_plugin.dialects.tasks import (
    FEWEST_CHUNKS_PER_THREAD,
    GRAIN,
    GRAIN_HELP,
    MOST_CHUNKS_PER_THREAD,
    THREADS,
    THREADS_HELP,
    chunks_for,
)
from passloom_plugin.schedule.cpu.cutting import chunk_bounds, work_of
from passloom_plugin.schedule.cpu.scatters import privatize_scatter
from passloom_plugin.schedule.loops import (
    LOADS,
    LOOPS,
    NO_CONSTANT_STEP,
    STORES,
    For,
    describe,
    effect_in,
)

_WRITES = (*STORES, "memref.atomic_rmw")


class Parallelize(Pass, name="loom-parallelize", anchor="builtin.module"):
    """Split the outermost loop of each nest into chunks of equal work.

    The loop moves into a task function, which runs the chunks in turn until `loom-launch-tasks`
    hands them to threads. Chunks hold equal numbers of stored entries, not of rows. A loop that
    scatters gets a private result for each further thread, as far as its work pays for them.
    """

    threads: int = option(2, THREADS_HELP, minimum=1)
    grain: int = option(GRAIN, GRAIN_HELP, minimum=1)

    def run(self, root: ir.Operation) -> None:
        if self.threads > 1:
            taken = {symbol_name(op) for op in ops_in(root) if "sym_name" in op.attributes}
            candidates = (f"loom_task_{number}" for number in itertools.count())
            names = (name for name in candidates if name not in taken)
            apply_once(root, [privatize_scatter.given(self.threads, self.grain)])
            apply_once(root, [share_loop.given(self, names)])


def is_due_threads(loop: For) -> bool:
    """Whether it is the loop of its nest that gets the threads, if nothing in it is in the way."""
    attributes = loop.op.attributes
    # Cursors into a sparse result keep a loop on one thread. Only workers around it are shared.
    has_cursors = bool(loop.initial) and all(isinstance(v.type, ir.IndexType) for v in loop.initial)
    return facts.THREADED in attributes or (
        (facts.REDUCE in attributes or (facts.PARALLEL in attributes and not has_cursors))
        and not any(map(facts.facts_of, ancestors(loop.op)))
        and not loop.has_threaded_loop
    )


def why_not_shared(loop: For) -> str | None:
    if loop.step is None:
        return NO_CONSTANT_STEP
    if not (facts.combiner_of(loop.op) or facts.is_parallel(loop.op)):
        return f"it needs {facts.PARALLEL} and no carried value, or {facts.REDUCE} and one"
    effect = effect_in(loop.op, *LOADS, *(_WRITES if facts.PARALLEL in loop.op.attributes else ()))
    return None if effect is None else f"{describe(effect)} may have an effect"


@pattern("scf.for")
def share_loop(op: ir.OpView, options: Parallelize, names: Iterator[str]) -> Rewrite:
    loop, combiner, function = For(op), facts.combiner_of(op), enclosing(op, "func.func")
    if function is None or THREADS in function.attributes or not is_due_threads(loop):
        return None
    if reason := why_not_shared(loop):
        if facts.THREADED in op.attributes:
            raise refusal(op, "the request for threads on this loop", reason)
        return None
    if _is_always_short(loop, options.grain):
        return None

    chunks = _chunk_count(loop, options)
    if combiner is None:
        _call_task(loop, function, next(names), options.threads, chunks, None)
        return []
    (initial,) = loop.initial
    with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]):
        partials = allocate([options.threads * MOST_CHUNKS_PER_THREAD], initial.type, stack=True)

    def clear(chunk: Value) -> None:
        create("memref.store", [combiners.partial_start(combiner, initial), partials, chunk])

    def gather(chunk: Value, total: Values) -> Values:
        return [emit(combiner, total[0], emit("memref.load", partials, chunk))]

    for_each(0, chunks, clear)
    _call_task(loop, function, next(names), options.threads, chunks, partials)
    return for_loop(0, chunks, [initial], gather)


def _is_always_short(loop: For, grain: int) -> bool:
    """It would be one chunk at every call, so a task would only cost time to compile."""
    if any(fact in loop.op.attributes for fact in (facts.THREADED, facts.WORKERS)):
        return False
    counts = [
        For(op).trip_count if op.name == "scf.for" else None for op in ops_in(loop.op, *LOOPS)
    ]
    return None not in counts and math.prod(filter(None, counts)) < grain


def _chunk_count(loop: For, options: Parallelize) -> Value:
    if facts.WORKERS in loop.op.attributes:
        # The pool takes one thread for every few chunks, so some chunks are left empty.
        workers = ix.sub(loop.end(), loop.start)
        return ix.select(ix.less(1, workers), ix.mul(workers, FEWEST_CHUNKS_PER_THREAD), 1)
    _, work = work_of(loop)
    chunks = chunks_for(work, options.grain, MOST_CHUNKS_PER_THREAD * options.threads)
    if facts.THREADED in loop.op.attributes:
        return ix.value(ix.maximum(chunks, FEWEST_CHUNKS_PER_THREAD * options.threads))
    return chunks


def _call_task(
    loop: For, caller: ir.Operation, name: str, threads: int, chunks: Value, partials: Value | None
) -> None:
    used = [*captured_values(loop.op), *([partials] if partials else [])]
    constants = {value: op for value in used if (op := defining_op(value, "arith.constant"))}
    passed = [value for value in used if value not in constants]
    arguments = [ix.value(0), chunks, chunks, *passed]
    types = [argument.type for argument in arguments]
    with ir.InsertionPoint(caller):
        task = declare_function(name, types, [])
    task.attributes[THREADS] = integer_attr(threads)
    block = task.regions[0].blocks.append(*types)
    first, end, count, *parameters = block.arguments
    with ir.InsertionPoint(block):
        mapping: dict[Value, Value] = dict(zip(passed, parameters, strict=True))
        for op in constants.values():
            clone(op, mapping)
        share = For(clone(loop.op, mapping))
        with ir.InsertionPoint(share.op):
            share.op.operands[0], share.op.operands[1] = chunk_bounds(share, first, end, count)
            if partials:
                share.op.operands[3] = emit("memref.load", mapping[partials], first)
        if partials:
            create("memref.store", [share.op.results[0], mapping[partials], first])
        create("func.return")
    create("func.call", arguments, callee=ir.FlatSymbolRefAttr.get(name))
