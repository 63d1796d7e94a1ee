"""Emits a kernel whose result is sparse: one run of the loops sizes it, another fills it."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.requests import THREAD_LOOP, refusal
from passloom_plugin.dialects.tasks import MOST_CHUNKS_PER_THREAD, chunks_for
from passloom_plugin.formats.axes import axis_size
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.numbering import Numbering
from passloom_plugin.sparse.results.appending import Counter, ValueWriter, Writer, Writing
from passloom_plugin.sparse.results.chunks import Chunks, Job, OneChunk
from passloom_plugin.sparse.sparsify.block_rows import BlockRows
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.plan import Plan
from passloom_plugin.sparse.sparsify.renumbering import level_of
from passloom_plugin.sparse.sparsify.rows import Rows, most_steps

# A guess at the terms that each stored entry takes part in, where a workspace gathers them.
_TERMS_PER_ENTRY = 8

_Result = TypeVar("_Result", bound=Counter)


def emit_sparse_result(nest: LoopNest, threads: int, grain: int, shares_pattern: bool) -> Value:
    plan, output = nest.plan, nest.plan.kernel.output
    tensor = output.value.type
    sizes = [axis_size(each, nest.sizes[each.dimension]) for each in output.variables]
    counter = Counter(tensor, sizes)
    is_bounded = _can_be_bounded(plan)
    # A bound spares a merge its counting pass, but leaves a gap to close after each chunk.
    most = threads * (1 if is_bounded else MOST_CHUNKS_PER_THREAD)
    chunks = _chunks(nest, counter.cursor_count, threads, most, grain)
    rows = (BlockRows if plan.gathers_blocks else Rows.of)(nest, chunks.workers)

    def count() -> Values:
        return chunks.count(rows.prepare_count, _job(nest, counter, rows.count, plan.entry_depth))

    def filling(writer: Writing) -> Job:
        return _job(nest, writer, rows.fill, plan.entry_depth)

    if shares_pattern and (model := shared_pattern(plan)):
        if isinstance(chunks, Chunks):
            count()  # Only to learn where each chunk's values go.
        values = ValueWriter(model, tensor, sizes)
        chunks.fill(rows.prepare_fill, filling(values))
        return values.finish()
    if is_bounded:
        bound = _job(nest, counter, functools.partial(_add_bound, nest), plan.entry_depth - 1)
        bounds = chunks.count(rows.prepare_count, bound)
        writer = Writer(tensor, sizes, bounds, visits_every_row=True)
        totals = chunks.fill_and_pack(filling(writer), writer.move)
        counter.require_widths(totals)
    else:
        totals = count()
        counter.require_widths(totals)
        writer = Writer(tensor, sizes, totals, _visits_every_row(plan))
        chunks.fill(rows.prepare_fill, filling(writer))
    for loop, numbering in _numberings(plan).items():
        level = level_of(output, loop)
        original = functools.partial(numbering.original, block=output.variables[level].block)
        writer.map_coordinates(level, totals, numbering.is_long, original)
    return writer.finish(totals)


def _numberings(plan: Plan) -> dict[int, Numbering]:
    return {n: each for n, each in plan.numberings.items() if n in plan.kernel.output.dimensions}


def _job(
    nest: LoopNest,
    result: _Result,
    inside: Callable[[_Result, Index, Point, Values], Values],
    depth: int,
) -> Job:
    """The first `depth` loops over the result's levels."""
    last = len(nest.plan.kernel.output.variables)

    def descend(
        worker: Index, window: Window | None, cursors: Values, point: Point = nest.root
    ) -> Values:
        def body(point: Point, before: Values) -> Values:
            after = descend(worker, None, before, point)
            coordinates = list(point.coordinates.values())
            return after if point.depth == last else result.close(coordinates, before, after)

        if point.depth == depth:
            return inside(result, worker, point, cursors)
        known = {} if nest.plan.has_workspace else facts.parallel()
        return nest.loop(point, cursors, body, known, window=window)

    return descend


def _visits_every_row(plan: Plan) -> bool:
    levels = plan.result_encoding.levels
    leading = sum(1 for _ in itertools.takewhile(lambda level: level.is_full, levels))
    return plan.visits_every_coordinate(range(leading), plan.algebra.all_present)


def _can_be_bounded(plan: Plan) -> bool:
    """Whether the innermost loop merges rows into a result with a single cursor, as in CSR."""
    encoding, last = plan.result_encoding, len(plan.order) - 1
    return (
        plan.algebra.overwrites
        and last > 0
        and len(plan.may_be_absent(last, plan.algebra.inputs)) > 1
        and [region.stop for region in encoding.regions] == [last + 1]
        and encoding.is_packed
        and _visits_every_row(plan)
    )


def _add_bound(nest: LoopNest, _: Counter, worker: Index, point: Point, cursors: Values) -> Values:
    bound = most_steps(nest, point, functools.partial(nest.count, point))
    return [ix.value(ix.add(cursors[0], bound))]


def shared_pattern(plan: Plan) -> Value | None:
    """The operand whose positions and coordinates serve the result as they are."""
    if plan.algebra.sampler is None:
        return None
    sampler, encoding = plan.operands[plan.algebra.sampler], plan.result_encoding
    assert sampler.encoding is not None
    stored, wanted = (
        replace(each, levels=tuple(replace(level, axis=None) for level in each.levels))
        for each in (sampler.encoding, encoding)
    )
    has_one_value_each = encoding.is_packed and encoding.levels[-1].unique
    model = sampler.value if stored == wanted and has_one_value_each else None
    for numbering in reversed(_numberings(plan).values()):
        model = model and numbering.source_of(model)
    return model


def _chunks(nest: LoopNest, cursor_count: int, threads: int, most: int, grain: int) -> OneChunk:
    plan, asked = nest.plan, nest.plan.kernel.request.thread_loop
    if asked is not None and (asked != plan.order[0].dimension or plan.entry_depth == 0):
        reason = f"threads share {plan.result_name} only by an outermost loop over its first level"
        raise refusal(plan.kernel.op, THREAD_LOOP, reason)
    if threads == 1 or plan.entry_depth == 0:
        return OneChunk(cursor_count)
    walkers = plan.walkers(0, nest.root.present)
    leaders = sorted((each.operand for each in walkers), key=lambda n: n != plan.algebra.sampler)
    leader = plan.operands[leaders[0]].value if leaders else None
    count = chunks_for(_work(nest), grain, most)
    known: facts.Facts = {}
    if asked is not None:
        count, known = ix.value(ix.maximum(count, threads)), {facts.THREADED: ir.UnitAttr.get()}
    return Chunks(cursor_count, nest.size(plan.order[0]), leader, count, threads, known)


def _work(nest: LoopNest) -> Index:
    """A rough count of the innermost iterations."""
    operands = nest.plan.operands.values()
    entries = [emit("sparse_tensor.number_of_entries", each.value) for each in operands]
    work = functools.reduce(ix.add, list[Index](entries), 1)
    for variable in nest.plan.order:
        if not any(variable in each.variables for each in operands):
            work = ix.mul(work, nest.size(variable))
    return ix.mul(work, _TERMS_PER_ENTRY if nest.plan.has_workspace else 1)
