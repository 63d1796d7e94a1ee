"""The n:m level, which stores n of the m coordinates of each block."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.levels.base import StoredLevel
from passloom_plugin.formats.levels.storage import Batch


class StructuredLevel(StoredLevel):
    def first_child(self, batch: Batch, parent: Index) -> Index:
        return ix.mul(parent, self.traits.stored_per_block)
