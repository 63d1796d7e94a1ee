"""Lays an array out as a storage buffer."""

from dataclasses import dataclass

import numpy as np

from passloom.runtime.signature import Parameter
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError


@dataclass(frozen=True)
class Image:
    """An array as it lies in a storage buffer, gaps included. Distances count its elements."""

    array: Array
    strides: tuple[int, ...]
    offset: int
    length: int

    @staticmethod
    def of(array: Array, parameter: Parameter) -> "Image":
        strides = tuple(stride // array.itemsize for stride in array.strides)
        reaches = [max(size - 1, 0) * at for size, at in zip(array.shape, strides, strict=True)]
        behind = -sum(reach for reach in reaches if reach < 0)
        offset = parameter.type.offset or behind
        if offset < behind:
            raise PassloomError(f"{parameter}: its negative strides need a dynamic offset")
        ahead = sum(reach for reach in reaches if reach > 0)
        return Image(array, strides, offset, offset + ahead + 1 if array.size else 0)

    @property
    def size_in_bytes(self) -> int:
        return self.length * self.array.itemsize

    def contents(self) -> Array:
        """An array of bytes."""
        memory = np.zeros(self.size_in_bytes, np.uint8)
        if self.array.size:
            self._within(memory)[...] = self.array
        return memory

    def write_back(self, contents: Array) -> None:
        if self.array.size:
            self.array[...] = self._within(contents)

    def _within(self, memory: Array) -> Array:
        array = self.array
        start = self.offset * array.itemsize
        return np.ndarray(array.shape, array.dtype, memory, start, array.strides)
