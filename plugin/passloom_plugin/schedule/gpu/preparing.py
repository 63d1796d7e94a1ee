"""Finds the loops that a GPU is to run, and makes each a parallel loop that carries nothing."""

import functools
from collections.abc import Iterator

from mlir import ir
from mlir.dialects.arith import AtomicRMWKind

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, emit, integer_attr
from passloom_plugin.core.control import for_each, for_loop
from passloom_plugin.core.diagnostics import PassError, remark
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.core.pure_ops import names
from passloom_plugin.core.traversal import (
    blocks_of,
    body_of,
    clone_block,
    inline_block,
    is_defined_outside,
    move_here,
    ops_in,
    ops_of,
    symbol_name,
)
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.runtime import FAIL
from passloom_plugin.schedule.gpu.nests import has_effect, is_parallel, parallel_loop, trips_of
from passloom_plugin.schedule.loops import (
    LOADS,
    LOOPS,
    STORES,
    For,
    address_of,
    describe,
    effect_in,
    is_harmless,
)

_ON_A_GPU = names(
    cf="assert",
    func="call",
    llvm="extractvalue",
    memref="""atomic_rmw cast dim extract_strided_metadata get_global load prefetch rank store
        subview""",
    vector="""bitcast broadcast extract fma from_elements insert load reduction shape_cast shuffle
        step store to_elements""",
)
_FEW_STEPS = 64


def nests_in(op: ir.Operation) -> Iterator[ir.Operation]:
    """Any other loop stays on the host: it launches kernels, or only computes scalars."""
    for nested in (each for block in blocks_of(op) for each in ops_of(block)):
        if nested.name in LOOPS and _is_for_gpu(nested):
            yield nested
        elif nested.name != "gpu.launch":
            yield from nests_in(nested)


def _is_for_gpu(loop: ir.Operation) -> bool:
    obstacle = effect_in(loop, *_ON_A_GPU) or next(filter(_needs_the_host, ops_in(loop)), None)
    if facts.facts_of(loop):
        if obstacle is not None:
            raise PassError(loop, f"a GPU cannot run this loop, as it has {describe(obstacle)}")
        return True
    if obstacle or any(map(is_buffer, loop.results)) or any(map(facts.facts_of, ops_in(loop))):
        return False
    return any(address_of(op)[1:] for op in ops_in(loop, *LOADS, *STORES))


def _needs_the_host(op: ir.Operation) -> bool:
    """In these dialects, a kernel can be lowered with only some of the pure ops."""
    if op.name == "func.call":
        return symbol_name(op, "callee") != FAIL
    return op.name.startswith(("gpu.", "llvm.", "memref.", "vector.")) and op.name not in _ON_A_GPU


def parallel_roots(loop: ir.Operation) -> list[For]:
    """The loops that do its work, in order. A result comes back through a buffer."""
    _hoist_invariants(loop)
    if is_parallel(loop):
        return [For(loop)]
    combiner = facts.shared_combiner_of(loop) if loop.name == "scf.for" else None
    if combiner and For(loop).step and (facts.PARALLEL in loop.attributes or not has_effect(loop)):
        if For(loop).is_innermost and not has_effect(loop):
            return [_run_once(loop)]
        return _terms_then_total(For(loop), combiner)
    trips = For(loop).trip_count if loop.name == "scf.for" else None
    if trips is None or trips > _FEW_STEPS or not For(loop).is_innermost:
        remark(loop, "one thread of the GPU runs this loop, as its steps must come in order")
    return [_run_once(loop)]


def _hoist_invariants(loop: ir.Operation) -> None:
    for op in ops_in(loop)[1:]:
        if is_harmless(op) and all(is_defined_outside(each, loop) for each in op.operands):
            op.move_before(loop)


def _run_once(loop: ir.Operation) -> For:
    results: Values = list(loop.results)
    with ir.InsertionPoint(loop):
        cells = [allocate([], each.type) for each in results]
        once = parallel_loop(1, lambda _: None)
        for result, cell in zip(results, cells, strict=True):
            result.replace_all_uses_with(emit("memref.load", cell))
            create("memref.dealloc", [cell])
    with ir.InsertionPoint.at_block_begin(once.body):
        move_here(loop)
        for result, cell in zip(results, cells, strict=True):
            create("memref.store", [result, cell])
    return once


def _terms_then_total(loop: For, combiner: str) -> list[For]:
    """Each iteration stores what it adds, so that the nest can be balanced like any other."""
    with ir.InsertionPoint(loop.op):
        count, zero = ix.value(trips_of(loop)), ix.value(0)
        terms = [allocate([count], each.type) for each in loop.initial]

        def store_terms(counter: Value) -> None:
            place = ix.value(ix.div(ix.sub(counter, loop.start), loop.step or 1))
            starts = [combiners.identity(combiner, each.type) for each in loop.initial]
            for term, buffer in zip(clone_block(loop.body, [counter, *starts]), terms, strict=True):
                create("memref.store", [term, buffer, place])

        def add(place: Value, sums: Values) -> Values:
            loaded = (emit("memref.load", each, place) for each in terms)
            return [emit(combiner, *pair) for pair in zip(sums, loaded, strict=True)]

        first = parallel_loop(loop.stop, store_terms, loop.start, loop.step or 1)
        known = {facts.REDUCE: ir.StringAttr.get(combiner)}
        totals = for_loop(zero, count, loop.initial, add, attributes=known)
        for each in terms:
            create("memref.dealloc", [each])
    for old, new in zip(loop.op.results, totals, strict=True):
        old.replace_all_uses_with(new)
    loop.op.erase()
    return [first, _run_once(totals[0].owner.operation)]


def scatter_atomically(op: ir.Operation) -> None:
    """Each update starts from the identity, and is then combined with the element."""
    combiner = ir.StringAttr(op.attributes[facts.SCATTER]).value
    stores = ops_in(op, "memref.store")
    if not all(combiners.has_atomic(combiner, each.operands[0].type) for each in stores):
        raise PassError(op, f"a GPU has no atomic '{combiner}' for what this loop stores")
    updated = {each.operands[1] for each in stores}
    for load in (each for each in ops_in(op, "memref.load") if each.operands[0] in updated):
        with ir.InsertionPoint(load):
            load.result.replace_all_uses_with(combiners.identity(combiner, load.result.type))
        load.erase()
    for store in stores:
        kind = integer_attr(AtomicRMWKind[combiners.ATOMIC_KINDS[combiner]])
        with ir.InsertionPoint(store), store.location:
            emit("memref.atomic_rmw", *store.operands, to=store.operands[0].type, kind=kind)
        store.erase()
    del op.attributes[facts.SCATTER]
    facts.state(op, facts.parallel())


@pattern("scf.for")
def count_at_once(op: ir.OpView) -> Rewrite:
    """A loop that only counts its steps would still walk a whole row in one thread."""
    loop, (first, *rest) = For(op), ops_of(body_of(op))
    if len(rest) != 1 or len(loop.initial) != 1 or first.name != "arith.addi" or not loop.step:
        return None
    counts = first.operands[0] == loop.body.arguments[1] and ix.known(first.operands[1]) == 1
    if not counts or rest[0].operands[0] != first.result or first.result.type != loop.start.type:
        return None
    return ix.value(ix.add(loop.initial[0], trips_of(loop)))


@pattern("scf.parallel")
def mark_parallel(op: ir.OpView) -> Rewrite:
    if len(op.results):
        raise PassError(op, f"for a GPU, write this reduction as 'scf.for' with {facts.REDUCE}")
    body, bounds = body_of(op), list(op.operands)
    rank = len(body.arguments)

    def nest(*counters: Value) -> None:
        if len(counters) == rank:
            inline_block(body, counters)
            return
        start, stop, step = bounds[len(counters) :: rank]
        for_each(start, stop, functools.partial(nest, *counters), facts.parallel(), step=step)

    nest()
    return ERASE
