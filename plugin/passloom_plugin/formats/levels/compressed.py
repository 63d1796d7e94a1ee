"""Levels whose positions buffer gives each parent's range of children."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.levels.base import Cursor, StoredLevel
from passloom_plugin.formats.levels.storage import Batch


class CompressedLevel(StoredLevel):
    def first_child(self, batch: Batch, parent: Index) -> Index:
        return self.storage.position(self.number, batch, parent)


class LooseCompressedLevel(StoredLevel):
    """Each parent has a begin and an end of its own, so there may be gaps between parents."""

    consecutive = False

    def first_child(self, batch: Batch, parent: Index) -> Index:
        return self.storage.position(self.number, batch, ix.mul(parent, 2))

    def children(self, parent: Cursor) -> tuple[Index, Index]:
        begin = self.first_child(parent.batch, parent.position)
        end_at = ix.add(ix.mul(parent.position, 2), 1)
        return begin, self.storage.position(self.number, parent.batch, end_at)
