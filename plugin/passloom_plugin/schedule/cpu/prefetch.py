"""Prefetches what a loop over stored entries will read a little later.

A prefetch of what is in the cache already costs up to a quarter of the loop's time, so a test at
run time decides. A loop over single entries cannot spare a branch, and is kept in two versions.
"""

import functools
import math
from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    element_bytes,
    integer_attr,
)
from passloom_plugin.core.control import branch, when
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    clone,
    is_defined_outside,
    ops_in,
    ops_of,
)
from passloom_plugin.dialects.facts import CONSECUTIVE, SLICE, WALKS
from passloom_plugin.schedule.cpu.locality import Locality
from passloom_plugin.schedule.loops import (
    LINE_BYTES,
    LOADS,
    PREFETCH,
    For,
    load_clamped,
    recipe,
    replay,
)
from passloom_plugin.schedule.work import loops_directly_in


class Prefetch(Pass, name="loom-prefetch"):
    """Prefetch ahead of loops over stored entries, where their data is too large for the cache.

    Unrolled loops prefetch their values and coordinates. Loops that read a dense or sparse row at
    each coordinate prefetch the row of a later entry, if the coordinates are scattered.
    """

    entries: int = option(384, "How far ahead to fetch values and coordinates", minimum=1)
    rows: int = option(16, "How many entries ahead to fetch rows", minimum=1)
    slot_bytes: int = option(4096, "How far ahead to fetch slices and blocks", minimum=0)
    cached_bytes: int = option(
        4 << 20, "Smaller streams are not prefetched; 0 always prefetches", minimum=0
    )

    def run(self, root: ir.Operation) -> None:
        locality = Locality(self.cached_bytes)
        apply_once(root, [prefetch_sparse_rows.given(self, locality)])
        apply_once(root, [prefetch_rows.given(self, locality), prefetch_streams.given(self)])
        apply_once(root, [prefetch_slots.given(self)])


@pattern("scf.for")
def prefetch_slots(op: ir.OpView, options: Prefetch) -> Rewrite:
    """For a loop that sums the slots of a slice, or whole blocks, in vectors."""
    loop = For(op)
    sizes = [For(each).trip_count for each in ops_in(op, "scf.for")[1:]]
    is_over_blocks = CONSECUTIVE in op.attributes and bool(sizes) and None not in sizes
    if not (SLICE in op.attributes or is_over_blocks) or not _carries_vectors(loop):
        return None
    if not (streams := _slot_streams(loop)):
        return None

    def add_prefetches(copy: For) -> None:
        for buffer, (index, count) in _slot_streams(copy).items():
            size, inner = element_bytes(buffer), list(map(For, ops_in(copy.op, "scf.for")[1:]))
            with ir.InsertionPoint.at_block_begin(copy.body):
                mapping = {each.counter: ix.value(0) for each in inner}
                replay(
                    recipe(index, copy.op, [copy.counter, *mapping]) or [], mapping, load_clamped
                )
                for line in range(0, count * size, LINE_BYTES):
                    _prefetch(buffer, [mapping[index]], (options.slot_bytes + line) // size)

    is_large = ix.less(options.cached_bytes, functools.reduce(ix.add, map(ix.bytes_of, streams)))
    return _in_two_versions(loop, is_large, add_prefetches)


def _carries_vectors(loop: For) -> bool:
    return any(isinstance(each.type, ir.VectorType) for each in loop.initial)


def _slot_streams(loop: For) -> dict[Value, tuple[Value, int]]:
    """The buffers with several elements for each iteration: the first's index, and their number."""
    counters = [For(each).counter for each in ops_in(loop.op, "scf.for")]
    streams: dict[Value, tuple[Value, int]] = {}
    for load in ops_in(loop.op, "memref.load", "vector.load"):
        buffer, *indices = load.operands
        steps = recipe(indices[0], loop.op, counters) if len(indices) == 1 else None
        if not steps or any(each.name in LOADS for each in steps):
            continue
        if any(loop.counter in list(each.operands) for each in steps):
            factors = (ix.known(each.operands[1]) for each in steps if each.name == "arith.muli")
            streams.setdefault(buffer, (indices[0], math.prod(each or 1 for each in factors)))
    return {buffer: each for buffer, each in streams.items() if is_defined_outside(buffer, loop.op)}


@pattern("scf.for")
def prefetch_streams(op: ir.OpView, options: Prefetch) -> Rewrite:
    loop = For(op)
    if CONSECUTIVE not in op.attributes or (loop.step or 1) == 1 or not _streams(loop):
        return None

    sizes = (ix.bytes_of(load.operands[0]) for load in _streams(loop))
    is_large = ix.less(options.cached_bytes, functools.reduce(ix.add, sizes))
    return _in_two_versions(loop, is_large, lambda copy: _prefetch_streams(copy, options.entries))


@pattern("scf.for")
def prefetch_rows(op: ir.OpView, options: Prefetch, locality: Locality) -> Rewrite:
    loop = For(op)
    if CONSECUTIVE not in op.attributes or not (rows := _indirect_vectors(loop)):
        return None
    buffer, *indices = rows[0].operands
    if (is_scattered := locality.test(loop, buffer, indices)) is None:
        return None

    def prefetch(loads: list[ir.Operation]) -> None:
        for load in loads:
            buffer, *indices = load.operands
            if load not in rows:
                _prefetch(buffer, indices, options.entries)
                continue
            indices = loop.values_at(indices, ix.add(loop.counter, options.rows))
            step = LINE_BYTES // element_bytes(buffer)
            for offset in range(0, ir.VectorType(load.result.type).shape[0], step):
                _prefetch(buffer, indices, offset)

    # Amid scattered reads, the processor loses track of the values and coordinates.
    wanted = rows + ([] if _inner_walks(loop) else _streams(loop))
    by_block: dict[ir.Block, list[ir.Operation]] = {}
    for load in ops_in(op, *LOADS):
        if load in wanted:
            by_block.setdefault(load.block, []).append(load)
    for loads in by_block.values():
        with ir.InsertionPoint(loads[-1]):
            when(is_scattered, functools.partial(prefetch, loads))
    return MODIFIED


@pattern("scf.for")
def prefetch_sparse_rows(op: ir.OpView, options: Prefetch, locality: Locality) -> Rewrite:
    """For a loop whose coordinates pick rows of another sparse tensor, as in SpGEMM."""
    loop = For(op)
    inner = loops_directly_in(op) if CONSECUTIVE in op.attributes else []
    children = [each for each in inner if CONSECUTIVE in each.op.attributes]
    picked = [each for each in children if len(_reads_for_start(each, loop)) > 1]
    if len(picked) != 1:
        return None
    (row,) = picked
    reads = _reads_for_start(row, loop)
    loads = (list(load.operands) for load in ops_in(row.op, "memref.load"))
    streams = [
        each[0] for each in loads if each[1:] == [row.counter] and is_defined_outside(each[0], op)
    ]
    if not streams:
        return None
    if (is_scattered := locality.test(loop, streams[0], [row.start])) is None:
        return None

    def prefetch() -> None:
        # Where the row begins must itself be fetched first.
        positions, parent = reads[-1].operands
        _prefetch(positions, loop.values_at([parent], ix.add(loop.counter, 2 * options.rows)), 0)
        start = loop.values_at([row.start], ix.add(loop.counter, options.rows))
        for buffer in dict.fromkeys(streams):
            for line in range(2):
                _prefetch(buffer, start, line * LINE_BYTES // element_bytes(buffer))

    with ir.InsertionPoint(row.op):
        when(is_scattered, prefetch)
    return MODIFIED


def _reads_for_start(row: For, loop: For) -> list[ir.Operation]:
    return [each for each in recipe(row.start, loop.op, [loop.counter]) or () if each.name in LOADS]


def _in_two_versions(loop: For, condition: Value, add_prefetches: Callable[[For], None]) -> Values:
    def prefetching() -> Values:
        copy = clone(loop.op, {})
        add_prefetches(For(copy))
        return list(copy.results)

    types = [result.type for result in loop.op.results]
    return branch(condition, types, prefetching, lambda: list(clone(loop.op, {}).results))


def _loads(loop: For) -> list[ir.Operation]:
    loads = (op for op in ops_of(loop.body) if op.name in LOADS)
    return [load for load in loads if is_defined_outside(load.operands[0], loop.op)]


def _streams(loop: For) -> list[ir.Operation]:
    return [load for load in _loads(loop) if list(load.operands)[-1] == loop.counter]


def _indirect_vectors(loop: For) -> list[ir.Operation]:
    """The vector loads, here or in a dense loop inside, from a row that a coordinate picks."""

    def is_indirect(load: ir.Operation) -> bool:
        buffer, *indices = load.operands
        is_direct = load.parent == loop.op.operation
        # Inside, the later indices belong to the dense loops, and are fetched as they stand.
        recipes = [recipe(index, loop.op, [loop.counter]) for index in indices]
        picking = recipes if is_direct else [each for each in recipes[:-1] if each is not None]
        reads = any(op.name == "memref.load" for each in picking for op in each or ())
        return reads and None not in picking and is_defined_outside(buffer, loop.op)

    walked = {load for inner in _inner_walks(loop) for load in ops_in(inner, "vector.load")}
    return [
        load for load in ops_in(loop.op, "vector.load") if load not in walked and is_indirect(load)
    ]


def _inner_walks(loop: For) -> list[ir.Operation]:
    return [op for op in ops_in(loop.op)[1:] if WALKS in op.attributes]


def _prefetch_streams(loop: For, distance: int) -> None:
    for load in _streams(loop):
        buffer, *indices = load.operands
        with ir.InsertionPoint(load):
            _prefetch(buffer, list(indices), distance)


def _prefetch(buffer: Value, indices: Values, offset: int) -> None:
    """A prefetch never faults, so it may point past the buffer."""
    create(
        PREFETCH,
        [buffer, *indices[:-1], ix.value(ix.add(indices[-1], offset))],
        isWrite=ir.BoolAttr.get(False),
        localityHint=integer_attr(3, 32),
        isDataCache=ir.BoolAttr.get(True),
    )
