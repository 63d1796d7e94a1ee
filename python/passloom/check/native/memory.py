"""The memory that compiled code is given and returns, arranged so that a stray access shows."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from passloom.check.interpreter.memory import spread_out
from passloom.storage.arrays import Array, DType, array_at
from passloom_plugin.core.errors import PassloomError

FILLS = (0xA5, 0x3B)
"""Two bytes for memory that native code has not written."""

_MARGIN = 4096
_ALIGNMENT = 256
_PERTURB = -6  # An option of glibc's `mallopt`.

_LIBC = ctypes.CDLL(None)
_LIBC.malloc.restype, _LIBC.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]


class MalformedError(PassloomError):
    """Compiled code broke the promises of a type, or wrote where it may not."""


def fill_new_memory(fill: int) -> None:
    """Memory that was never written must not pass for zeros. 0 turns this off."""
    _LIBC.mallopt(_PERTURB, fill and fill ^ 0xFF)


class FencedBuffer:
    """A copy of an array between two margins. It is never freed: the worker ends instead."""

    def __init__(
        self,
        array: Array,
        fill: int,
        strides: Sequence[int | None] | None = None,
        offset: int = 0,
        within: "tuple[FencedBuffer, int] | None" = None,
    ) -> None:
        """It may lie `within` another, from one of that one's elements on."""
        self._strides = spread_out(array.shape, strides)
        self._offset, self._fill = offset, fill
        steps = [max(size - 1, 0) * n for size, n in zip(array.shape, self._strides, strict=True)]
        self.length = offset + sum(map(abs, steps)) + 1
        """In elements, with those that it skips."""
        if within is None:
            below = -sum(min(step, 0) for step in steps) * array.itemsize
            size = self.length * array.itemsize + 2 * _MARGIN
            self._allocated: int = _LIBC.malloc(size)
            if not self._allocated:
                raise MemoryError
            self._aligned: int = (self._allocated + below + _MARGIN) // _ALIGNMENT * _ALIGNMENT
            self._bytes: Array = view(self._allocated, [size], [1], np.dtype(np.uint8))
            self._bytes[:] = fill
        else:
            whole, start = within
            self._allocated, self._bytes = whole._allocated, whole._bytes
            self._aligned = whole._aligned + start * array.itemsize
        first = self._aligned + offset * array.itemsize
        self._elements = view(first, array.shape, self._strides, array.dtype)
        self._elements[...] = array

    def descriptor(self, lanes: Sequence[int] = ()) -> list[int]:
        """With `lanes`, the last dimensions are those of each element."""
        rank = self._elements.ndim - len(lanes)
        strides = [stride // math.prod(lanes) for stride in self._strides[:rank]]
        return [
            self._allocated,
            self._aligned,
            self._offset,
            *self._elements.shape[:rank],
            *strides,
        ]

    @staticmethod
    def take_all(arguments: "dict[int, FencedBuffer]") -> dict[int, Array]:
        """What they hold now. This spends them: all of each is filled, to find any other write."""
        held = {number: copied(each._elements) for number, each in arguments.items()}
        for each in arguments.values():
            size = each._elements.itemsize
            each._elements.view(f"V{size}")[...] = np.void(bytes([each._fill] * size))
        for number, each in arguments.items():
            if (each._bytes != each._fill).any():
                raise MalformedError(f"it writes outside argument {number}")
        return held


def view(address: int, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Array:
    return array_at(address, shape, dtype, [stride * dtype.itemsize for stride in strides])


def read_memref(words: Sequence[int], dtype: DType, rank: int, lanes: Sequence[int] = ()) -> Array:
    """The memory that a descriptor names. It is not copied."""
    _, aligned, offset, *rest = words[: 3 + 2 * rank]
    shape, count = [*rest[:rank], *lanes], math.prod(lanes)
    strides = [stride * count for stride in rest[rank:]]
    strides += [math.prod(lanes[at + 1 :]) for at in range(len(lanes))]
    try:
        if 0 in shape:
            return np.zeros(shape, dtype)
        return view(aligned + offset * count * dtype.itemsize, shape, strides, dtype)
    except (ValueError, OverflowError, TypeError):
        raise MalformedError(
            f"it returns no array, but the descriptor {list(words)[: 3 + 2 * rank]}"
        ) from None


def copied(array: Array) -> Array:
    """A copy. Only the lowest bit of an `i1` is defined."""
    return np.array(array.view(np.uint8) & 1, bool) if array.dtype == bool else array.copy()
