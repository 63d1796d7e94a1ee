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
        """The sum of two strings as long numbers."""

    def count(self, places: P) -> int: ...

    def is_any(self, places: P) -> int: ...


class Characters(Scan[Array]):
    """Scans with NumPy. It keeps the strings of characters, so they must not be changed."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._codes = np.frombuffer(text, np.uint8)
        self._length = len(text) // 64 + 1
        self._found: dict[int, Array | None] = {}

    def digits(self) -> Array:
        # With the digits moved to the top of int8, it is the quickest of NumPy's comparisons.
        moved = self._codes + (127 - ord("9"))
        return self._packed(np.greater(moved.view(np.int8), 127 - 10, out=moved.view(bool)))

    def any_of(self, characters: bytes) -> Array:
        found = [bits for bits in map(self._find, characters) if bits is not None]
        return reduce(or_, found) if found else np.zeros(self._length, np.uint64)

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
        if total[total.argmax()] == 2**64 - 1:  # A carry may have to pass through this integer.
            exact = int.from_bytes(run.data, "little") + int.from_bytes(places.data, "little")
            return np.frombuffer(exact.to_bytes(total.nbytes + 1, "little")[:-1], "<u8")
        total[1:] += (total < places)[:-1]
        return total

    def count(self, places: Array) -> int:
        return int(np.add.reduce(np.bitwise_count(places), dtype=np.uint32))

    def is_any(self, places: Array) -> bool:
        return bool(places.any())

    def _find(self, character: int) -> Array | None:
        if character not in self._found:
            self._found[character] = None
            if character in self.text:  # Far quicker than the comparison that it may save.
                self._found[character] = self._packed(self._codes == character)
        return self._found[character]

    def _packed(self, flags: Array) -> Array:
        bits = np.packbits(flags, bitorder="little")
        bits.resize(8 * self._length, refcheck=False)
        return bits.view("<u8")
