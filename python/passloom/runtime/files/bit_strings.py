"""Sets of places in a text, as strings of bits: one bit for each byte, 64 to an integer."""

from functools import reduce
from operator import or_

import numpy as np

from passloom.runtime.data.arrays import Array


class Characters:
    """Where a text has each character. The strings reach past its end, and must not be changed."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._codes = np.frombuffer(text, np.uint8)
        self._padded = np.empty((len(text) // 64 + 1) * 64, np.uint8)
        self._padded[len(text) :] = 0
        self._flags = self._padded[: len(text)].view(bool)
        self._found: dict[int, Array | None] = {}

    def digits(self) -> Array:
        values = np.subtract(self._codes, ord("0"), out=self._flags.view(np.uint8))
        np.less(values, 10, out=self._flags)
        return self._packed()

    def any_of(self, characters: bytes) -> Array:
        found = [bits for bits in map(self._find, characters) if bits is not None]
        return reduce(or_, found) if found else np.zeros(len(self._padded) // 64, np.uint64)

    def has(self, characters: bytes) -> bool:
        return any(self._find(each) is not None for each in characters)

    def _find(self, character: int) -> Array | None:
        if character not in self._found:
            self._found[character] = None
            if character in self.text:  # Far quicker than the comparison that it may save.
                np.equal(self._codes, character, out=self._flags)
                self._found[character] = self._packed()
        return self._found[character]

    def _packed(self) -> Array:
        return np.packbits(self._padded, bitorder="little").view("<u8")


def count(places: Array) -> int:
    return int(np.add.reduce(np.bitwise_count(places), dtype=np.uint32))


def following(places: Array, *, first: bool = False) -> Array:
    """Each place, one byte on; and the text's first byte, if asked."""
    moved: Array = places + places
    moved[1:] |= places[:-1] >> 63
    moved[0] |= first
    return moved


def fills_64_bits(places: Array) -> bool:
    return bool(places.max() == 2**64 - 1)


def add(run: Array, places: Array) -> Array:
    """The sum of two strings as long numbers. A carry is lost if `run` fills 64 bits."""
    total: Array = places + run
    total[1:] += (total < places)[:-1]
    return total


def past_run(places: Array, wanted: Array) -> Array:
    """Each place, moved past the run of `wanted` that it is in."""
    moved = add(wanted, places)
    moved |= wanted
    moved ^= wanted
    return moved
