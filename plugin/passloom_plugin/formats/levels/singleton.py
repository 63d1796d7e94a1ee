"""The level with one child for each parent position, as in COO."""

from passloom_plugin.core.indices import Index
from passloom_plugin.formats.levels.base import StoredLevel
from passloom_plugin.formats.levels.storage import Batch


class SingletonLevel(StoredLevel):
    def first_child(self, batch: Batch, parent: Index) -> Index:
        return parent
