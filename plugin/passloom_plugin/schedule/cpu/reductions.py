"""Keeps the partial results of an innermost dense reduction in vectors."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, element_bytes, emit
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import clone_block, ops_in
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.schedule.cpu.lanes import COMPLEX_PARTS, Lanes, is_complex
from passloom_plugin.schedule.cpu.tile import RegisterTile
from passloom_plugin.schedule.loops import For

_REGISTER_BYTES = 32
# Enough independent partial results to hide the latency of an addition.
_REGISTERS = 4


@pattern("scf.for")
def widen_reduction(op: ir.OpView) -> Rewrite:
    """Wide steps come first, then steps of one register, then single elements."""
    loop, combiner = For(op), facts.shared_combiner_of(op)
    if combiner is None or combiner == "complex.mul":
        return None
    if (lanes := Lanes.of_reduction(loop)) is None:
        return None
    name = _of_parts(combiner)
    size = max(element_bytes(load.operands[0]) for load in ops_in(op, "memref.load"))
    narrow = max(_REGISTER_BYTES // size, 2)
    if loop.trip_count is not None and loop.trip_count < narrow:
        return None
    parts = sum(1 + is_complex(each) for each in loop.initial)
    widths = sorted({narrow * max(_REGISTERS // parts, 2), narrow}, reverse=True)
    partials = partial_vectors(combiner, loop.initial, widths[0])
    done, end = loop.start, loop.end()
    hints = keep_as_scheduled() if loop.trip_count is None else {}
    for width in widths:
        stop = ix.value(ix.add(done, ix.round_down(ix.sub(end, done), width)))
        partials = for_loop(
            done,
            stop,
            [_folded(name, partial, width) for partial in partials],
            lambda at, own: RegisterTile(lanes, width).build(loop, at, own),  # noqa: B023 (called at once)
            step=width,
            attributes=hints,
        )
        done = stop
    so_far = totals_of(combiner, loop.initial, partials)
    return for_loop(
        done, end, so_far, lambda at, own: clone_block(loop.body, [at, *own]), attributes=hints
    )


def partial_vectors(combiner: str, initial: Values, width: int) -> Values:
    """What further partial results start from, with two vectors for a complex value."""
    starts = (combiners.partial_start(_of_parts(combiner), part) for part in _parts(initial))
    return [emit("vector.broadcast", s, to=ir.VectorType.get([width], s.type)) for s in starts]


def totals_of(combiner: str, initial: Values, partials: Values) -> Values:
    name, first = _of_parts(combiner), ir.DenseI64ArrayAttr.get([0])
    totals = (
        emit(name, part, emit("vector.extract", _folded(name, partial, 1), static_position=first))
        for part, partial in zip(_parts(initial), partials, strict=True)
    )
    return [
        emit("complex.create", next(totals), next(totals), to=each.type)
        if is_complex(each)
        else next(totals)
        for each in initial
    ]


def _of_parts(combiner: str) -> str:
    return combiner.replace("complex.add", "arith.addf")


def _parts(scalars: Values) -> Values:
    split = (
        [emit(n, each) for n in COMPLEX_PARTS] if is_complex(each) else [each] for each in scalars
    )
    return [part for parts in split for part in parts]


def _folded(combiner: str, partials: Value, width: int) -> Value:
    """Combines the halves of a vector until it has `width` lanes."""
    while (count := ir.VectorType(partials.type).shape[0]) > width:
        masks = (
            ir.DenseI64ArrayAttr.get(list(range(at, at + count // 2))) for at in (0, count // 2)
        )
        partials = emit(
            combiner, *(emit("vector.shuffle", partials, partials, mask=each) for each in masks)
        )
    return partials
