"""A range of coordinates, to which `loom.window` confines a space."""

from typing import NamedTuple

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.control import Condition, all_of, bisect
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.stored import Batch, StoredLevel


class Window(NamedTuple):
    start: Value
    stop: Value

    def holds(self, coordinate: Value) -> Condition:
        return all_of([ix.at_most(self.start, coordinate), ix.less(coordinate, self.stop)])

    def positions(
        self, level: StoredLevel, batch: Batch, start: Index, stop: Index
    ) -> tuple[Index, Index]:
        """The part of a range of slots that is in the window; all of it if they have no order."""
        if not level.traits.ordered:
            return start, stop

        def find(low: Index, high: Index, target: Value) -> Value:
            return bisect(low, high, lambda at: ix.less(level.coordinate(batch, at), target))

        first = find(start, stop, self.start)
        if level.traits.unique:  # So a narrow window takes only one search.
            width = ix.sub(ix.maximum(self.start, self.stop), self.start)
            stop = ix.add(first, ix.minimum(ix.sub(stop, first), width))
        return first, find(first, stop, self.stop)


def coordinates_in(window: Window | None, size: Index) -> tuple[Index, Index]:
    if window is None:
        return 0, size
    return ix.minimum(window.start, size), ix.minimum(window.stop, size)
