"""A range of coordinates, to which `loom.window` confines a space."""

from typing import NamedTuple

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.control import Condition, all_of
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.stored import Batch, StoredLevel
from passloom_plugin.sparse.iteration.search import seek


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
        first = seek(level, batch, start, stop, self.start)
        return first, seek(level, batch, first, stop, self.stop)


def coordinates_in(window: Window | None, size: Index) -> tuple[Index, Index]:
    if window is None:
        return 0, size
    return ix.minimum(window.start, size), ix.minimum(window.stop, size)
