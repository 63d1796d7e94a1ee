"""Samples the coordinates at run time, to tell whether the rows that they pick are scattered."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, element_bytes
from passloom_plugin.core.control import Condition, all_of, both, scan_while, while_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import ancestors, body_of, is_defined_outside
from passloom_plugin.dialects.facts import WALKS
from passloom_plugin.schedule.loops import For, load_clamped, recipe, replay

# Scattered rows are worth fetching even from the last level of the cache.
_NEAR_CACHE_BYTES = 512 << 10
_PROBES, _ENOUGH_LONELY = 64, 3
_ENTRIES_AFTER_PROBE = 64
_NEAR_BYTES = 512


class Locality:
    """One test before a nest serves all its loops: a test for each row would cost more."""

    def __init__(self, cached_bytes: int) -> None:
        self._is_forced = cached_bytes == 0
        self._tests: dict[tuple[Value, Value, ir.Block], Value] = {}

    def test(self, loop: For, buffer: Value, indices: Values) -> Value | None:
        """Whether `loop` jumps about in `buffer`. None if no coordinate gives the indices."""
        walks = (each for each in ancestors(loop.op) if WALKS in each.attributes)
        outer = [loop.op, *(each for each in walks if is_defined_outside(buffer, each))][-1]
        recipes = [recipe(index, outer, [loop.counter]) for index in indices]
        reads = [op for ops in recipes for op in ops or () if op.name == "memref.load"]
        if not reads:
            return None
        coordinates = reads[0].operands[0]

        def offset_at(position: Index) -> Index:
            mapping, offset = {loop.counter: ix.value(position)}, ix.value(0)
            for dimension, (index, ops) in enumerate(zip(indices, recipes, strict=True)):
                replay(ops or [], mapping, load_clamped)
                within = 0 if ops is None else mapping.get(index, index)
                offset = ix.value(ix.add(ix.mul(offset, ix.size_of(buffer, dimension)), within))
            return ix.mul(offset, element_bytes(buffer))

        if (key := (buffer, coordinates, body_of(outer))) not in self._tests:
            with ir.InsertionPoint(outer):
                is_large = ix.less(0 if self._is_forced else _NEAR_CACHE_BYTES, ix.bytes_of(buffer))
                self._tests[key] = both(
                    is_large,
                    lambda: (
                        self._is_forced
                        or _has_lonely_entries(ix.size_of(coordinates, 0), offset_at)
                    ),
                )
        return self._tests[key]


def _has_lonely_entries(entries: Index, offset_at: Callable[[Index], Index]) -> Value:
    """Whether some entries are lonely: none of those that follow soon reads from nearby.

    A stencil has none, so the cache and the processor's own prefetching serve it.
    """

    def is_lonely(at: Index) -> Value:
        nearby, stop = ix.sub(offset_at(at), _NEAR_BYTES), ix.add(at, _ENTRIES_AFTER_PROBE)
        neighbour = scan_while(
            ix.add(at, 1),
            stop,
            lambda later: ix.less(2 * _NEAR_BYTES, ix.sub(offset_at(later), nearby)),
        )
        return ix.equal(neighbour, stop)

    def goes_on(state: Values) -> Condition:
        return all_of([ix.less(state[0], _PROBES), ix.less(state[1], _ENOUGH_LONELY)])

    def probe(state: Values) -> Values:
        number, lonely = state
        found = ix.cast(is_lonely(ix.mul(ix.div(entries, _PROBES), number)), lonely.type)
        return ix.values([ix.add(number, 1), ix.add(lonely, found)])

    def enough_are_lonely() -> Value:
        return ix.equal(while_loop(ix.values([0, 0]), goes_on, probe)[1], _ENOUGH_LONELY)

    return both(ix.less(0, entries), enough_are_lonely)
