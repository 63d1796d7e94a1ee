"""Levels with a slot for every coordinate, so that one can be found without a search."""

from typing import Any

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.levels.base import COORDINATES, Index, LevelFormat, Packed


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


class Sorted(LevelFormat, name="sorted"):
    """A dense level whose slots go by falling number of entries, in windows of 4,096 or so many.

    Rows of like length then share a slice. A loop that needs them in order locates each.
    """

    is_full = True
    buffers = {"coordinates": COORDINATES, "slots": COORDINATES}

    def __init__(self, window: int = 4096) -> None:
        super().__init__(window)
        if window < 1:
            raise PassloomError(f"'{self}' needs a window of at least 1")

    def first_slot(self, level: Any, parent: Index) -> Index:
        return parent * level.size

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.coordinates[slot]

    def locate(self, level: Any, parent: Index, coordinate: Index) -> Index:
        return parent * level.size + level.slots[parent * level.size + coordinate]

    def pack(self, children: Any) -> Packed:
        np, size = children.numpy, children.size
        places, count = children.parents * size + children.coordinates, children.parent_count * size
        weights = children.spread(children.weights, places, count)
        order = longest_first(np, weights.reshape(children.parent_count, size), *self.parameters)
        slots = np.empty_like(order)
        np.put_along_axis(slots, order, np.arange(size), axis=1)
        buffers = {"coordinates": order.ravel(), "slots": slots.ravel()}
        return Packed(buffers, children.parents * size + buffers["slots"][places], count)


def longest_first(np: Any, lengths: Any, window: int) -> Any:
    """What sorts each window of each row of `lengths`. Those over 16 bits count as equal."""
    rows, size = lengths.shape
    window = min(window, max(size, 1))
    firsts = np.arange(0, size, window)
    keys = np.zeros((rows, len(firsts) * window), np.uint16)  # These take a radix sort.
    keys[:, :size] = lengths.clip(max=0xFFFF)
    order = (~keys).reshape(rows, len(firsts), window).argsort(kind="stable") + firsts[:, None]
    return order.reshape(keys.shape)[:, :size]
