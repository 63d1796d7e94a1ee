"""Finds a coordinate in an ordered level without stepping over each entry before it."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control import bisect, both, while_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.stored import Batch, StoredLevel


def seek(level: StoredLevel, batch: Batch, start: Index, stop: Index, target: Index) -> Value:
    """The first position from `start` whose coordinate is `target` or more, or else `stop`.

    The steps double until they pass it, so the time is logarithmic in the distance.
    """

    def is_early(position: Index) -> Value:
        return ix.less(level.coordinate(batch, position), target)

    def falls_short(bounds: Values) -> Value:
        return both(ix.less(bounds[1], stop), lambda: is_early(bounds[1]))

    def leap(bounds: Values) -> Values:
        passed = ix.add(bounds[1], 1)
        return ix.values([passed, ix.add(passed, ix.sub(bounds[1], start))])

    low, high = while_loop(ix.values([start, start]), falls_short, leap)
    return bisect(low, ix.minimum(high, stop), is_early)
