"""Estimates how much work precedes an iteration of a loop, so that threads get equal shares."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit, read_integer
from passloom_plugin.core.control import branch
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp, blocks_of, ops_in, ops_of
from passloom_plugin.dialects.facts import CONSECUTIVE, SLICE, WORKERS
from passloom_plugin.schedule.loops import For, load_clamped, recipe, replay

# A slot of a slice takes as long as a single entry does, for so many of its rows.
_LANES_AT_ONCE = 2


def work_before(loop: For, iteration: Value) -> Index:
    """A running total of innermost iterations; only differences of it have a meaning.

    It takes a few loads: the position at which an inner sparse loop begins is the number of its
    iterations so far.
    """
    if WORKERS in loop.op.attributes:
        return iteration
    return _total(loop, loop, iteration, {loop.counter: iteration})


def is_even(loop: For) -> bool:
    """Whether the estimate gives every iteration the same work."""
    inner = ops_in(loop.op, "scf.for")[1:]
    return WORKERS in loop.op.attributes or not any(map(_goes_on, inner))


def _goes_on(loop: AnyOp) -> bool:
    """Whether it begins where it has ended for the parent before."""
    return CONSECUTIVE in loop.attributes or SLICE in loop.attributes


def _total(root: For, loop: For, count: Index, known: dict[Value, Value]) -> Index:
    total = count
    for inner in loops_directly_in(loop.op):
        start = _evaluate(inner.start, root, known)
        inside = known if start is None else {**known, inner.counter: start}
        if _goes_on(inner.op):
            work = _total(root, inner, count if start is None else start, inside)
            if SLICE in inner.op.attributes:
                work = ix.mul(work, read_integer(inner.op, SLICE) // _LANES_AT_ONCE)
        else:
            work = ix.mul(_total(root, inner, count, inside), _fixed_trip_count(inner, root))
        total = ix.add(total, work)
    return total


def _fixed_trip_count(loop: For, root: For) -> Index:
    start, stop = _evaluate(loop.start, root, {}), _evaluate(loop.stop, root, {})
    return 1 if start is None or stop is None else ix.sub(ix.maximum(start, stop), start)


def loops_directly_in(op: AnyOp) -> list[For]:
    return [
        loop
        for block in blocks_of(op)
        for nested in ops_of(block)
        for loop in ([For(nested)] if nested.name == "scf.for" else loops_directly_in(nested))
        if loop.step is not None
    ]


def _evaluate(value: Value, root: For, known: dict[Value, Value]) -> Value | None:
    ops = recipe(value, root.op, list(known))
    if ops is None:
        return None
    mapping = dict(known)
    replay(ops, mapping, _load_safely)
    return mapping.get(value, value)


def _load_safely(buffer: Value, index: Value) -> Value:
    element = ir.ShapedType(buffer.type).element_type
    return branch(
        ix.less(0, emit("memref.dim", buffer, ix.value(0))),
        [element],
        lambda: [load_clamped(buffer, index)],
        lambda: [constant(element, 0)],
    )[0]
