"""Simulated device memory. Its addresses are real, so `memmove` can copy to it."""

import numpy as np

_ALIGNMENT = 256


class FaultError(Exception):
    """What a GPU would fault on, or PTX leaves undefined."""


class Memory:
    def __init__(self, size=1 << 24):
        self._bytes, self._allocated = np.zeros(size, np.uint8), np.zeros(size, bool)
        self._base = self._bytes.ctypes.data
        self._end, self.sizes = 0, {}

    def __contains__(self, address):
        return 0 <= address - self._base < len(self._bytes)

    def allocate(self, size, alignment=_ALIGNMENT):
        """Aligned as asked but no better, and with a gap on each side."""
        for end in self._ends():
            start = end + -(self._base + end) % _ALIGNMENT + _ALIGNMENT + alignment % _ALIGNMENT
            fits = start + size <= len(self._bytes)
            if fits and not self._allocated[end : start + size + _ALIGNMENT].any():
                self._end = start + size
                self._bytes[start : self._end] = 255  # What was never written reads as NaN.
                self._allocated[start : self._end] = True
                self.sizes[self._base + start] = size
                return self._base + start
        raise MemoryError

    def _ends(self):
        """Where a gap may begin. Freed memory comes last, so that a use after the free faults."""
        yield self._end
        yield 0
        yield from [address - self._base + size for address, size in self.sizes.copy().items()]

    def free(self, address):
        start = address - self._base
        self._allocated[start : start + self.sizes.pop(address)] = False

    def check(self, address, size):
        start = address - self._base
        if start < 0 or np.count_nonzero(self._allocated[start : start + size]) < size:
            raise FaultError("illegal address")

    def read(self, addresses, dtype):
        return self._bytes[self._places(addresses, dtype.itemsize)].view(dtype)[..., 0]

    def write(self, addresses, values):
        content = np.ascontiguousarray(values)[..., None].view(np.uint8)
        self._bytes[self._places(addresses, values.itemsize)] = content

    def _places(self, addresses, size):
        if (addresses % size).any():
            raise FaultError("misaligned address")
        places = addresses.astype(np.int64)[..., None] - self._base + np.arange(size)
        if not ((places >= 0) & (places < len(self._bytes))).all():
            raise FaultError("illegal address")
        if not self._allocated[places].all():
            raise FaultError("illegal address")
        return places
