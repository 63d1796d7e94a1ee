"""Levels that store every coordinate, so that one can be found without a search."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.levels.base import Cursor, StoredLevel
from passloom_plugin.formats.levels.storage import Batch


class DenseLevel(StoredLevel):
    @property
    def size(self) -> Index:
        return self.storage.level_size(self.number)

    def first_child(self, batch: Batch, parent: Index) -> Index:
        return ix.mul(parent, self.size)

    def coordinate(self, batch: Batch, position: Index) -> Value:
        return ix.rem(position, self.size)

    def locate(self, parent: Cursor, coordinate: Index) -> Cursor:
        first = self.first_child(parent.batch, parent.position)
        return Cursor(parent.batch, ix.add(first, coordinate))


class BatchLevel(DenseLevel):
    """Its coordinate selects a set of buffers, in which positions start again at the root."""

    consecutive = False

    def locate(self, parent: Cursor, coordinate: Index) -> Cursor:
        return Cursor((*parent.batch, coordinate))
