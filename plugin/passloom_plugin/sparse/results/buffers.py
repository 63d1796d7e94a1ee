"""Passes over a whole buffer of a result."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, create, element_type, emit
from passloom_plugin.core.control import for_each, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects import facts

_STRIPE = 4096


def clear(buffer: Value) -> None:
    zero = constant(element_type(buffer), 0)
    size = ix.size_of(buffer, 0)
    for_each(0, size, lambda at: create("memref.store", [zero, buffer, at]), facts.parallel())


def move_down(buffer: Value, source: Index, target: Index, count: Index) -> None:
    """Moves `count` elements towards the front, though the two ranges may overlap.

    An element only replaces the one that lies a whole gap before it. So stripes that are a gap
    apart move in turn, and other stripes may move at the same time.
    """
    gap = ix.sub(source, target)

    def move(at: Value) -> None:
        element = emit("memref.load", buffer, ix.value(ix.add(source, at)))
        create("memref.store", [element, buffer, ix.value(ix.add(target, at))])

    def move_stripes(first: Value) -> None:
        width = ix.minimum(_STRIPE, ix.sub(gap, first))
        for_each(
            first,
            count,
            lambda at: for_each(at, ix.minimum(ix.add(at, width), count), move),
            step=gap,
        )

    for_each(0, gap, move_stripes, facts.parallel(), step=_STRIPE)


def subtract(positions: Value, start: Index, stop: Index, amount: Index) -> None:
    def step(at: Value) -> None:
        ix.store(ix.sub(ix.load(positions, [at]), amount), positions, [at])

    for_each(start, stop, step)


def fill_gaps(positions: Value) -> None:
    """A parent whose end is still zero ends where the one before it does."""

    def step(at: Value, latest: Values) -> Values:
        end = ix.value(ix.maximum(latest[0], ix.load(positions, [at])))
        ix.store(end, positions, [at])
        return [end]

    for_loop(0, ix.size_of(positions, 0), [ix.value(0)], step)
