"""Lists the entries that the buffers of any format hold. Its levels answer for whole arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from passloom.storage.arrays import Array
from passloom_plugin.formats.encoding import NARROW_TYPES, Encoding
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.levels import LevelFormat


def unpack(
    shape: tuple[int, ...], encoding: Encoding, buffers: Sequence[Array]
) -> tuple[list[Array], Array]:
    """One array of coordinates for each dimension, and the values, in storage order."""
    assert encoding.axes is not None
    by_level: list[Array] = []
    positions = np.zeros(1, np.int64)
    for number, level in enumerate(encoding.levels):
        stored = LevelArrays(shape, encoding, buffers, number, by_level[: encoding.batch_rank])
        parents, coordinates, is_entry, positions = stored.slots_under(positions)
        by_level = [*(each[parents[is_entry]] for each in by_level), coordinates[is_entry]]
        positions *= not level.format.is_batch
    by_dimension = [np.zeros(len(positions), np.int64) for _ in shape]
    for axis, coordinates in zip(encoding.axes, by_level, strict=True):
        by_dimension[axis.dimension] += coordinates * (1 if axis.within_block else axis.block)
    if encoding.narrow:
        narrow = buffers[-3].view(NARROW_TYPES[encoding.narrow])
        return by_dimension, narrow[positions].astype(buffers[-1].dtype)
    return by_dimension, buffers[-1][(*by_level[: encoding.batch_rank], positions)]


class Slots(NamedTuple):
    parents: Array
    """For each slot, the number of its parent among those given."""
    coordinates: Array
    is_entry: Array | slice
    positions: Array
    """Of the entries only."""


class LevelArrays:
    """The `level` that a format's methods get."""

    where = staticmethod(np.where)
    minimum, maximum = np.minimum, np.maximum

    def __init__(
        self,
        shape: tuple[int, ...],
        encoding: Encoding,
        buffers: Sequence[Array],
        number: int,
        batch: Sequence[Array] = (),
    ) -> None:
        self.traits = encoding.levels[number]
        assert self.traits.axis is not None
        self.size = self.traits.axis.size(shape)
        self._layout, self._buffers, self._number = layout_of(encoding), buffers, number
        self._batch = batch

    def slots_under(self, positions: Array) -> Slots:
        if not (parts := self.traits.format.parts):
            return self._slots_in(self.traits.format, positions)
        parents, coordinates, masks, below = zip(
            *(self._slots_in(part, positions) for part in parts), strict=True
        )
        is_entry = [
            np.ones(len(own), bool) if isinstance(mask, slice) else mask
            for own, mask in zip(parents, masks, strict=True)
        ]
        return Slots(*map(np.concatenate, (parents, coordinates, is_entry, below)))

    def _slots_in(self, format: LevelFormat, positions: Array) -> Slots:
        first, end = _spread(positions, format.first_slot, format.end_slot, given=(self, positions))
        counts = np.maximum(end - first, 0)
        parents = np.repeat(np.arange(len(positions)), counts)
        slots = np.arange(len(parents)) + (first - np.cumsum(counts) + counts)[parents]
        self._batch = [each[parents] for each in self._batch]
        above, is_entry = positions[parents], slice(None)
        (coordinates,) = _spread(slots, format.coordinate, given=(self, above, slots))
        if format.defines("is_entry"):
            is_entry = next(_spread(slots, format.is_entry, given=(self, above, slots))) != 0
            above, slots = above[is_entry], slots[is_entry]
        (below,) = _spread(slots, format.position, given=(self, above, slots))
        return Slots(parents, coordinates, is_entry, below.copy())

    @staticmethod
    def popcount(numbers: Any) -> Array:
        return np.bitwise_count(np.asarray(numbers, np.int64).view(np.uint64)).astype(np.int64)

    def __getattr__(self, name: str) -> "_Buffer":
        field = self._layout.named(name, self._number)
        array = self._buffers[self._layout.fields.index(field)]
        return _Buffer(
            name, array, self._batch, len(field.levels), field.levels.index(self._number)
        )


def _spread(like: Array, *methods: Any, given: tuple[Any, ...]) -> Iterator[Array]:
    """A method may answer with one number for all. With no question, none is asked."""
    answers = (method(*given) if len(like) else 0 for method in methods)
    return (np.broadcast_to(np.asarray(each, np.int64), like.shape) for each in answers)


@dataclass(frozen=True)
class _Buffer:
    name: str
    array: Array
    batch: Sequence[Array]
    stride: int
    offset: int

    @property
    def size(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        at = np.asarray(at) * self.stride + self.offset
        if at.size and not 0 <= at.min() <= at.max() < self.array.shape[-1]:
            wrong = at.min() if at.min() < 0 else at.max()
            raise IndexError(
                f"it reads {self.name}[{wrong}], which has {self.array.shape[-1]} elements"
            )
        return self.array[(*self.batch, at)].astype(np.int64)
