"""Lays arrays out as storage buffers, and everything else as push constants."""

from dataclasses import dataclass

import numpy as np

from passloom.runtime.launching import Argument
from passloom.runtime.signature import Parameter
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.spirv.interface import PushedWord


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

    def contents(self) -> bytes:
        if not self.array.size or (self.array.flags.c_contiguous and not self.offset):
            return self.array.tobytes()
        memory = bytearray(self.size_in_bytes)
        self._within(memory)[...] = self.array
        return bytes(memory)

    def write_back(self, contents: bytes) -> None:
        if self.array.size:
            self.array[...] = self._within(contents)

    def _within(self, memory: bytes | bytearray) -> Array:
        array = self.array
        start = self.offset * array.itemsize
        return np.ndarray(array.shape, array.dtype, memory, start, array.strides)


def pushed_bytes(word: PushedWord, argument: Argument | Image, parameter: Parameter) -> bytes:
    if isinstance(argument, Image):
        numbers = {"size": argument.array.shape, "stride": argument.strides}
        number = numbers.get(word.part, [argument.offset])[word.number]
    elif word.part == "index":
        number = int(argument)
    else:
        return argument.tobytes().ljust(8, b"\0")[4 * word.number :][:4]
    if not -(2**31) <= number < 2**31:
        raise PassloomError(f"{parameter}: an index has 32 bits on Vulkan, too few for {number}")
    return np.int32(number).tobytes()
