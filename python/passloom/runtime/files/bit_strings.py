"""Sets of places in a text, as strings of bits: one bit for each byte, 64 to an integer."""

from functools import reduce
from operator import or_
from typing import Protocol, Self, TypeVar

import numpy as np

from passloom.runtime.data.arrays import Array


class Places(Protocol):
    def __and__(self, other: Self, /) -> Self: ...
    def __or__(self, other: Self, /) -> Self: ...
    def __xor__(self, other: Self, /) -> Self: ...
    def __invert__(self) -> Self: ...


P = TypeVar("P", bound=Places)


class Scan(Protocol[P]):
    """What a rule may ask of a text. The strings reach past its end, where they find nothing."""

    def digits(self) -> P: ...

    def any_of(self, characters: bytes) -> P: ...

    def may_have(self, characters: bytes) -> bool: ...

    def with_start(self, places: P) -> P:
        """These places, and the text's first byte."""

    def following(self, places: P) -> P:
        """Each place, one byte on."""

    def add(self, run: P, places: P) -> P:
        """The sum of two strings as long numbers. A carry may be lost if `run` fills 64 bits."""

    def count(self, places: P) -> int: ...

    def is_any(self, places: P) -> int: ...

    def fills_64_bits(self, places: P) -> int: ...


def past_run(text: Scan[P], places: P, wanted: P) -> P:
    """Each place, moved past the run of `wanted` that it is in."""
    moved = text.add(wanted, places)
    moved |= wanted
    moved ^= wanted
    return moved


class Characters(Scan[Array]):
    """Scans with NumPy. It keeps the strings of characters, so they must not be changed."""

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

    def may_have(self, characters: bytes) -> bool:
        return any(self._find(each) is not None for each in characters)

    def with_start(self, places: Array) -> Array:
        more = places.copy()
        more[0] |= 1
        return more

    def following(self, places: Array) -> Array:
        moved: Array = places + places
        moved[1:] |= places[:-1] >> 63
        return moved

    def add(self, run: Array, places: Array) -> Array:
        total: Array = places + run
        total[1:] += (total < places)[:-1]
        return total

    def count(self, places: Array) -> int:
        return int(np.add.reduce(np.bitwise_count(places), dtype=np.uint32))

    def is_any(self, places: Array) -> bool:
        return bool(places.any())

    def fills_64_bits(self, places: Array) -> bool:
        return bool(places.max() == 2**64 - 1)

    def _find(self, character: int) -> Array | None:
        if character not in self._found:
            self._found[character] = None
            if character in self.text:  # Far quicker than the comparison that it may save.
                np.equal(self._codes, character, out=self._flags)
                self._found[character] = self._packed()
        return self._found[character]

    def _packed(self) -> Array:
        return np.packbits(self._padded, bitorder="little").view("<u8")
