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
    name = combiner.replace("complex.add", "arith.addf")
    size = max(element_bytes(load.operands[0]) for load in ops_in(op, "memref.load"))
    narrow = max(_REGISTER_BYTES // size, 2)
    if loop.trip_count is not None and loop.trip_count < narrow:
        return None
    parts = [part for value in loop.initial for part in _parts(value)]
    widths = sorted({narrow * max(_REGISTERS // len(parts), 2), narrow}, reverse=True)
    partials = [
        emit(
            "vector.broadcast",
            combiners.partial_start(name, part),
            to=ir.VectorType.get(widths[:1], part.type),
        )
        for part in parts
    ]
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
    first = ir.DenseI64ArrayAttr.get([0])
    totals = (
        emit(name, part, emit("vector.extract", _folded(name, partial, 1), static_position=first))
        for part, partial in zip(parts, partials, strict=True)
    )
    so_far = [
        emit("complex.create", next(totals), next(totals), to=each.type)
        if is_complex(each)
        else next(totals)
        for each in loop.initial
    ]
    return for_loop(
        done, end, so_far, lambda at, own: clone_block(loop.body, [at, *own]), attributes=hints
    )


def _parts(scalar: Value) -> Values:
    return [emit(part, scalar) for part in COMPLEX_PARTS] if is_complex(scalar) else [scalar]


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
