"""The memory that compiled code is given and returns, arranged so that a stray access shows."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from passloom.check.interpreter.memory import spread_out
from passloom.storage.arrays import Array, DType, array_at
from passloom_plugin.core.errors import PassloomError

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
        self, array: Array, fill: int, strides: Sequence[int | None] | None = None, offset: int = 0
    ) -> None:
        self._strides = spread_out(array.shape, strides)
        self._offset, self._fill = offset, fill
        steps = [max(size - 1, 0) * n for size, n in zip(array.shape, self._strides, strict=True)]
        below = -sum(min(step, 0) for step in steps) * array.itemsize
        length = (offset + sum(map(abs, steps)) + 1) * array.itemsize + 2 * _MARGIN
        self._allocated = _LIBC.malloc(length)
        if not self._allocated:
            raise MemoryError
        self._aligned = (self._allocated + below + _MARGIN) // _ALIGNMENT * _ALIGNMENT
        self._bytes = view(self._allocated, [length], [1], np.dtype(np.uint8))
        self._bytes[:] = fill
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

    def take(self, name: str) -> Array:
        """What it holds now. This spends it: all of it is filled, to find any other write."""
        held = copied(self._elements)
        raw = np.dtype(f"V{held.itemsize}")
        self._elements.view(raw)[...] = np.void(bytes([self._fill] * held.itemsize))
        if (self._bytes != self._fill).any():
            raise MalformedError(f"it writes outside {name}")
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
