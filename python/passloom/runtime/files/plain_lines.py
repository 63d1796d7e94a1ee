"""Proves that SciPy drops nothing from a block of lines, in a fraction of SciPy's own time.

SciPy refuses a line that lacks a number. But of a line that has too much, such as `1 2 3.4.5`, it
takes what suits it. So no word may go on after a number, and the lines may have no words to spare.

A regular expression takes several times as long as SciPy. Here, as in Parabix and simdjson, each
class of characters is a string of bits, one for each byte. Adding two such strings carries a bit
along every word, or every line, at once. NumPy runs the rule, until it pays to compile it.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from passloom.runtime.files.bit_strings import Characters, P, Scan, past_run
from passloom.runtime.files.columns import Column
from passloom_plugin.core.bindings import explaining_bindings

# On so much text, the compiled rule wins back the time to compile it, and the time to start MLIR.
_BYTES_FOR_COMPILING, _BYTES_FOR_STARTING = 2**26, 2**29


class _Tally(NamedTuple):
    known_bytes: int
    words: int
    lines: int
    indexed_lines: int
    has_stray_marks: int
    has_long_word: int
    has_long_gap: int


class PlainLines:
    """For lines of some integers, and then some real numbers."""

    def __init__(self, integers: int, reals: int) -> None:
        self._integers, self._reals = integers, reals
        self._bytes = 0
        self._compiled: Callable[[bytes], Sequence[int]] | None = None

    def expect(self, size: int) -> None:
        """Compiles the rule, if this file and those before it are large enough."""
        self._bytes += size
        start = 0 if "mlir.execution_engine" in sys.modules else _BYTES_FOR_STARTING
        if self._compiled is None and self._bytes > start + _BYTES_FOR_COMPILING:
            with suppress(ImportError), explaining_bindings():  # Loading needs no MLIR.
                from passloom.runtime.compiling.bit_scans import compile_scan

                self._compiled = compile_scan(self._tally)

    def count(self, characters: Characters) -> int | None:
        """How many lines are not blank; None if SciPy might misread one."""
        text = characters.text
        found = _Tally(*self._compiled(text)) if self._compiled else self._tally(characters)
        is_plain = (
            found.known_bytes == len(text)
            and found.words == found.lines * (self._integers + self._reals)
            and found.indexed_lines == found.lines
            and not (found.has_stray_marks or found.has_long_word or found.has_long_gap)
        )
        return found.lines if is_plain else None

    def _tally(self, text: Scan[P]) -> _Tally:
        digit, end, blank = text.digits(), text.any_of(b"\r\n"), text.any_of(b" \t")
        space, word = end | blank, digit | text.any_of(b"-+.eE" if self._reals else b"-")
        word_starts = line_starts = text.with_start(text.following(space)) & word
        words = lines = text.count(word_starts)
        if text.may_have(b" \t"):
            line_starts = past_run(text, text.with_start(end), space) & word
            lines = text.count(line_starts)
        indexed_lines = lines
        if self._integers and self._reals:
            past_indices = _past_indices(text, line_starts, self._integers, digit, blank)
            indexed_lines = text.count(past_indices)
        return _Tally(
            text.count(word | space),
            words,
            lines,
            indexed_lines,
            text.is_any(_stray_marks(text, word, word_starts)),
            text.fills_64_bits(word),
            text.fills_64_bits(space),
        )


def plain_lines_of(columns: Sequence[Column]) -> PlainLines:
    integers = sum(column.bounds is not None for column in columns)
    return _shared(integers, len(columns) - integers)


_shared = functools.cache(PlainLines)


def _stray_marks(text: Scan[P], word: P, starts: P) -> P:
    """The signs, points and exponents at which SciPy would stop reading a word."""
    dot = text.any_of(b".")
    inner_sign = text.any_of(b"-+") ^ (starts & text.any_of(b"-"))
    # The carry from a word's first mark clears the rest of the word, but for further marks.
    faults = text.add(word, dot) & dot
    if not text.may_have(b"eE"):
        return faults | inner_sign
    letter = text.any_of(b"eE")
    after_letter = text.following(letter)
    faults |= (text.add(word, letter) ^ dot) & (dot | letter)
    faults |= inner_sign & ~after_letter
    faults |= (after_letter | text.following(inner_sign)) & ~word
    return faults


def _past_indices(text: Scan[P], line_starts: P, indices: int, digit: P, blank: P) -> P:
    """One place in each line that begins with so many words of digits alone."""
    ends = past_run(text, line_starts, digit) & blank
    next_index = digit | (text.following(blank) & blank)
    for _ in range(indices - 1):
        ends = past_run(text, ends, next_index | ends) & blank
    return ends
