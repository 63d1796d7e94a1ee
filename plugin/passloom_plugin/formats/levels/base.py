"""The questions that every level format answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Level
from passloom_plugin.formats.levels.storage import Batch, Storage


class Cursor(NamedTuple):
    """Where an iterator stands. The default is the root, the one parent of level 0."""

    batch: Batch = ()
    position: Index = 0
    end: Index | None = None
    """At a non-unique level, the end of the segment of positions that share the coordinate."""


@dataclass(frozen=True)
class StoredLevel(ABC):
    storage: Storage
    number: int

    consecutive: ClassVar[bool] = True
    """Whether each parent's children end where those of the next parent begin."""

    @property
    def traits(self) -> Level:
        return self.storage.encoding.levels[self.number]

    @abstractmethod
    def first_child(self, batch: Batch, parent: Index) -> Index:
        """The position at which the children of one parent position begin."""

    def children(self, parent: Cursor) -> tuple[Index, Index]:
        """The range of positions under `parent`."""
        end = ix.add(parent.position, 1) if parent.end is None else parent.end
        return self.first_child(parent.batch, parent.position), self.first_child(parent.batch, end)

    def coordinate(self, batch: Batch, position: Index) -> Value:
        return self.storage.coordinate(self.number, batch, position)
