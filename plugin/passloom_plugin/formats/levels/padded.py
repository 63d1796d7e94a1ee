"""Levels that give every parent the same room."""

from typing import Any

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.levels.base import COORDINATES, POSITIONS, Index, LevelFormat, Packed
from passloom_plugin.formats.levels.compressed import Listed


class Structured(Listed, name="structured"):
    """The n:m level. It stores n of the m coordinates of each block, with zeros if it must."""

    bits, consecutive = 0x200000, True
    buffers = {"coordinates": COORDINATES}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return parent * level.traits.stored_per_block

    def pack(self, children: Any) -> Packed:
        kept, block = children.traits.stored_per_block, children.size
        spare = kept - children.counts[:, None]
        if spare.min(initial=0) < 0:
            raise PassloomError(f"a block has more entries than the {kept}:{block} format stores")
        places, count = children.parents * block + children.coordinates, children.parent_count
        is_stored = children.spread(True, places, count * block).reshape(count, block)
        is_stored |= (~is_stored).cumsum(axis=1) <= spare
        buffers = {"coordinates": is_stored.nonzero()[1]}
        return Packed(buffers, is_stored.cumsum()[places] - 1, count * kept)


class Ellpack(Listed, name="ell"):
    """Each row has the room of the longest, and a count of what it uses."""

    buffers = {"width": POSITIONS, "counts": POSITIONS, "coordinates": COORDINATES}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return parent * level.width[0]

    def end_slot(self, level: Any, parent: Index) -> Index:
        return self.first_slot(level, parent) + level.counts[parent]

    def pack(self, children: Any) -> Packed:
        width = int(children.counts.max(initial=0))
        positions, count = children.parents * width + children.ranks, children.parent_count * width
        coordinates = children.spread(children.coordinates, positions, count)
        buffers = {"width": [width], "counts": children.counts, "coordinates": coordinates}
        return Packed(buffers, positions, count)


class Diagonals(LevelFormat, name="dia"):
    """Whole diagonals, one after another. A slot is the number of one that crosses the row."""

    buffers = {"offsets": 64, "first": POSITIONS, "end": POSITIONS, "mask": 8}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.first[parent]

    def end_slot(self, level: Any, parent: Index) -> Index:
        return level.end[parent]

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return parent + level.offsets[slot]

    def position(self, level: Any, parent: Index, slot: Index) -> Index:
        return slot * level.first.size + parent

    def is_entry(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.mask[self.position(level, parent, slot)] != 0

    def pack(self, children: Any) -> Packed:
        np, rows = children.numpy, children.parent_count
        offsets, slots = np.unique(children.coordinates - children.parents, return_inverse=True)
        positions, count = slots * rows + children.parents, len(offsets) * rows
        first, end = (offsets.searchsorted(edge - np.arange(rows)) for edge in (0, children.size))
        mask = children.spread(True, positions, count)
        buffers = {"offsets": offsets, "first": first, "end": end, "mask": mask}
        return Packed(buffers, positions, count)
