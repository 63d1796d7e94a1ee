"""How the arguments and results of a checked program are held. All of them pickle.

| MLIR type                    | Python value                                         |
| ---------------------------- | ---------------------------------------------------- |
| integer, float, complex      | A NumPy scalar: `i1` is `bool_`, `index` is `int64`  |
| dense tensor, memref, vector | An ndarray. Vector elements add trailing dimensions  |
| sparse tensor                | A `SparseValue`                                      |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class SparseValue:
    """The stored entries of a sparse tensor, whatever its format. Stored zeros are entries.

    As an argument the entries may come in any order, which a `nonordered` level keeps. Repeated
    ones stay apart where the format allows it, and are summed elsewhere. A result lists them in
    storage order, with the zeros that fill its dense levels.
    """

    shape: tuple[int, ...]
    coordinates: NDArray[np.int64]
    """One row for each entry, and one column for each dimension."""
    values: NDArray[Any]

    def __post_init__(self) -> None:
        if self.values.ndim != 1 or self.coordinates.shape != (self.values.size, len(self.shape)):
            raise ValueError(
                f"coordinates of shape {self.coordinates.shape} and values of shape "
                f"{self.values.shape} are not the entries of a tensor of rank {len(self.shape)}"
            )
        if ((self.coordinates < 0) | (self.coordinates >= self.shape)).any():
            raise ValueError(f"a coordinate lies outside the shape {self.shape}")

    @classmethod
    def from_dense(cls, dense: ArrayLike) -> Self:
        """The elements that are not zero, row by row."""
        array = np.asarray(dense)
        return cls(array.shape, np.argwhere(array != 0), array[array != 0])

    def toarray(self) -> NDArray[Any]:
        dense = np.zeros(self.shape, self.values.dtype)
        with np.errstate(all="ignore"):
            np.add.at(dense, tuple(self.coordinates.T), self.values)
        return dense


@dataclass(frozen=True, eq=False)
class PackedValue(SparseValue):
    """An argument of a `#loom.format`, which the format's class packs if its buffers are read."""

    buffers: Callable[[], Sequence[NDArray[Any]]]


class Placed(np.ndarray[Any, Any]):
    """A memref argument that shares one memory with a call's other such arguments of its dtype.

    Where they overlap, the later argument's elements count.
    """

    start: int
    """The element of that memory at which its buffer begins."""

    def __new__(cls, start: int, elements: ArrayLike) -> Self:
        if start < 0:
            raise ValueError(f"a buffer cannot begin at the element {start}")
        placed = np.asarray(elements).view(cls)
        placed.start = start
        return placed

    def __array_finalize__(self, source: Any) -> None:
        self.start = getattr(source, "start", 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Placed, (self.start, np.asarray(self))


class Home(NamedTuple):
    """Where a returned memref lies."""

    memory: str | int
    """The name of an argument or a global; or, for new memory, the first result that has it."""
    layout: tuple[int, ...]
    """The offset, and the strides that matter."""


Value = np.generic | NDArray[Any] | SparseValue


def overlapping(arguments: Sequence[object]) -> list[dict[int, int]]:
    """For each memory that arguments share: their numbers, and where each begins."""
    memories: dict[object, dict[int, int]] = {}
    for number, each in enumerate(arguments):
        if isinstance(each, Placed):
            memories.setdefault(each.dtype, {})[number] = each.start
    return list(memories.values())
