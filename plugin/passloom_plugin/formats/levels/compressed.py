"""Levels that list their coordinates, with no padding."""

from typing import Any

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.levels.base import COORDINATES, POSITIONS, Index, LevelFormat, Packed


class Listed(LevelFormat):
    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.coordinates[slot]


class Compressed(Listed, name="compressed"):
    bits, consecutive, positions_per_parent = 0x40000, True, 1
    buffers = {"positions": POSITIONS, "coordinates": COORDINATES}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.positions[parent]

    def pack(self, children: Any) -> Packed:
        count = len(children.coordinates)
        buffers = {"positions": children.starts, "coordinates": children.coordinates}
        return Packed(buffers, children.numpy.arange(count), count)


class LooseCompressed(Compressed, name="loose_compressed"):
    """Each parent has a begin and an end of its own, so there may be gaps between parents."""

    bits, consecutive, positions_per_parent = 0x100000, False, 2

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.positions[parent * 2]

    def end_slot(self, level: Any, parent: Index) -> Index:
        return level.positions[parent * 2 + 1]

    def pack(self, children: Any) -> Packed:
        buffers = {
            "positions": children.starts.repeat(2)[1:-1],
            "coordinates": children.coordinates,
        }
        return super().pack(children)._replace(buffers=buffers)


class Singleton(Listed, name="singleton"):
    """As the columns of COO are."""

    bits, consecutive, shares_positions = 0x80000, True, True
    buffers = {"coordinates": COORDINATES}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return parent

    def pack(self, children: Any) -> Packed:
        if children.counts.max(initial=0) > 1:
            raise PassloomError("a singleton level can hold only one entry for each parent")
        count = children.parent_count
        coordinates = children.spread(children.coordinates, children.parents, count)
        return Packed({"coordinates": coordinates}, children.parents, count)


class Offsets(LevelFormat, name="offsets"):
    """Like `compressed`, with each coordinate counted from its parent's first.

    That takes 16 bits, or those that its parameter says.
    """

    consecutive = True

    def __init__(self, bits: int = 16) -> None:
        super().__init__(bits)
        if bits not in (8, 16, 32):
            raise PassloomError(f"'{self}' takes the bits of an offset: 8, 16 or 32")
        self.buffers = {"starts": POSITIONS, "bases": COORDINATES, "offsets": bits}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.starts[parent]

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.bases[parent] + level.offsets[slot]

    def pack(self, children: Any) -> Packed:
        bases, offsets = children.as_offsets(1, *self.parameters)
        buffers = {"starts": children.starts, "bases": bases, "offsets": offsets}
        return Packed(buffers, children.numpy.arange(len(offsets)), len(offsets))
