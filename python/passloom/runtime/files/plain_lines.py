r"""Proves that SciPy drops nothing from a block of lines, in a fraction of SciPy's own time.

SciPy refuses a line that lacks a number. But of a line that has too much, such as `1 2 3.4.5`, it
takes what suits it. So every line must match

    blank* (number (blank+ number)* blank*)? \n

A regular expression takes several times as long as SciPy. Here, as in Parabix and simdjson, each
class of characters is a string of bits, one for each byte, and so is a set of cursors, one in each
line. Adding two such strings carries all cursors over their runs of a class at once. A cursor that
meets the wrong character is dropped, so the block is plain if all reach the ends of their lines.
"""

from collections.abc import Sequence

import numpy as np

from passloom.runtime.arrays import Array
from passloom.runtime.files.columns import Column


def count_plain_lines(text: bytes, columns: Sequence[Column]) -> int | None:
    """How many lines are not blank; None if SciPy might misread one."""
    classify = _Classifier(text)
    digit, feed = classify.digits(), classify.any_of(b"\n")
    blank, minus, plus, point, letter = map(classify.any_of, (b" \t\r", b"-", b"+", b".", b"eE"))
    if blank.max() == 2**64 - 1:
        return None  # A line's cursor could be lost before it is counted.
    gap = blank | minus

    starts = feed.copy()
    starts[0] |= 1
    cursors = _past_run(starts, feed | blank)
    lines = _count(cursors) - 1  # One has gone past the end.
    for number, column in enumerate(columns):
        if number:
            cursors = _past_run(cursors & blank, gap)
        elif column.bounds is None or column.bounds[0] < 0:
            cursors = _past_run(cursors, minus)
        cursors = _past_run(cursors, digit)
        if column.bounds is None:
            cursors = _past_run(cursors, digit | (cursors & point))
            cursors = _past_exponent(cursors, letter, minus | plus, digit)
    is_plain = _count(cursors & feed) == lines or _count(_past_run(cursors, blank) & feed) == lines
    return lines if is_plain else None


class _Classifier:
    """Makes strings of bits, in whole words that reach past the end of the text."""

    def __init__(self, text: bytes) -> None:
        self._text, self._codes = text, np.frombuffer(text, np.uint8)
        self._padded = np.empty((len(text) // 64 + 1) * 64, np.uint8)
        self._padded[len(text) :] = 0
        self._flags = self._padded[: len(text)].view(bool)
        self._none = np.zeros(len(self._padded) // 64, np.uint64)

    def digits(self) -> Array:
        values = np.subtract(self._codes, ord("0"), out=self._flags.view(np.uint8))
        np.less(values, 10, out=self._flags)
        return self._packed()

    def any_of(self, characters: bytes) -> Array:
        bits: Array = self._none
        for character in characters:
            if character in self._text:  # Far quicker than the comparison that it may save.
                np.equal(self._codes, character, out=self._flags)
                bits = self._packed() if bits is self._none else bits | self._packed()
        return bits

    def _packed(self) -> Array:
        return np.packbits(self._padded, bitorder="little").view("<u8")


def _past_exponent(cursors: Array, letter: Array, sign: Array, digit: Array) -> Array:
    at_letter = cursors & letter
    if not at_letter.any():
        return cursors
    powers = _sum(at_letter, at_letter)  # A bit plus itself is the next bit.
    powers = _sum(powers, powers & sign)
    moved: Array = (cursors ^ at_letter) | _past_run(powers & digit, digit)
    return moved


def _count(cursors: Array) -> int:
    return int(np.bitwise_count(cursors).sum(dtype=np.uint32))


def _past_run(cursors: Array, wanted: Array) -> Array:
    moved = _sum(cursors, wanted)
    moved &= ~wanted
    return moved


def _sum(first: Array, second: Array) -> Array:
    """Of two long numbers, low word first. A carry, and so a cursor, dies in a word of all ones."""
    total: Array = first + second
    total[1:] += (total < first)[:-1]
    return total
