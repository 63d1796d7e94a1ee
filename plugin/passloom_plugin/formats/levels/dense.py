"""Levels with a slot for every coordinate, so that one can be found without a search."""

from typing import Any

from passloom_plugin.formats.levels.base import Index, LevelFormat, Packed


class Spanning(LevelFormat):
    def first_slot(self, level: Any, parent: Index) -> Index:
        return parent * level.size

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return slot % level.size

    def locate(self, level: Any, parent: Index, coordinate: Index) -> Index:
        return parent * level.size + coordinate

    def pack(self, children: Any) -> Packed:
        positions = children.parents * children.size + children.coordinates
        return Packed({}, positions, children.parent_count * children.size)


class Dense(Spanning, name="dense"):
    bits, is_full, consecutive = 0x10000, True, True


class Batch(Spanning, name="batch"):
    bits, is_full, is_batch = 0x20000, True, True


class Masked(Spanning, name="masked"):
    """A dense level that knows which of its slots are entries, as in blocks with padding."""

    buffers = {"mask": 8}

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return slot - parent * level.size

    def is_entry(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.mask[slot] != 0

    def pack(self, children: Any) -> Packed:
        _, positions, count = super().pack(children)
        return Packed({"mask": children.spread(True, positions, count)}, positions, count)
