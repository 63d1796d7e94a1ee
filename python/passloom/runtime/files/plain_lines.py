"""Proves that SciPy drops nothing from a block of lines, in a fraction of SciPy's own time.

SciPy refuses a line that lacks a number. But of a line that has too much, such as `1 2 3.4.5`, it
takes what suits it. So no word may go on after a number, and the lines may have no words to spare.

A regular expression takes several times as long as SciPy. Here, as in Parabix and simdjson, each
class of characters is a string of bits, one for each byte. Adding two such strings carries a bit
along every word, or every line, at once.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from passloom.runtime.files.bit_strings import Characters, P, Scan
from passloom.runtime.files.columns import Column
from passloom.runtime.files.rules import Rule

# The bytes of all files so far, and of one file. Compiling takes a core from SciPy, and only a
# large file wins that time back.
_COMPILE_AFTER, _COMPILE_DURING = 2**21, 2**25


class _Tally(NamedTuple):
    known_bytes: int
    words: int
    lines: int
    indexed_lines: int
    has_faults: int


class PlainLines:
    """Checks the blocks of one file."""

    def __init__(self, columns: Sequence[Column], file_size: int) -> None:
        self._integers = sum(column.bounds is not None for column in columns)
        self._reals = len(columns) - self._integers
        self._file_size = file_size
        self._rules: dict[bool, Rule] = {}

    def count(self, characters: Characters) -> int | None:
        """How many lines are not blank; None if SciPy might misread one."""
        text = characters.text
        has_names = self._reals > 0 and (b"n" in text or b"N" in text)
        if has_names not in self._rules:
            self._rules[has_names] = _shared_rule(self._integers, self._reals, has_names)
            if self._file_size * (2 if has_names else 1) > _COMPILE_DURING:
                self._rules[has_names].start_compiling()
        found = _Tally(*self._rules[has_names](characters))
        is_plain = (
            found.known_bytes == len(text)
            and found.words == found.lines * (self._integers + self._reals)
            and found.indexed_lines == found.lines
            and not found.has_faults
        )
        return found.lines if is_plain else None

    def prepare_for_next_file(self) -> None:
        for rule in self._rules.values():
            rule.bytes_served += self._file_size
            if rule.bytes_served > _COMPILE_AFTER:
                rule.start_compiling()


@functools.cache
def _shared_rule(integers: int, reals: int, has_names: bool) -> Rule:
    return Rule(functools.partial(_tally, integers, reals, has_names))


def _tally(integers: int, reals: int, has_names: bool, text: Scan[P]) -> _Tally:
    """For lines of some integers and then some reals. Allowing inf and nan doubles the work."""
    digit, end, blank = text.digits(), text.any_of(b"\r\n"), text.any_of(b" \t")
    space, word = end | blank, digit | text.any_of(b"-+.eE" if reals else b"-")
    if has_names:
        name_letter = text.any_of(b"afintyAFINTY")
        word |= name_letter
    word_starts = line_starts = text.with_start(text.following(space)) & word
    words = lines = text.count(word_starts)
    if text.may_have(b" \t"):
        line_starts = text.add(space, text.with_start(end)) & word
        lines = text.count(line_starts)
    indexed_lines = lines
    if integers and reals:
        indexed_lines = text.count(_past_indices(text, line_starts, integers, digit, blank))
    faults = _stray_marks(text, word, word_starts, space)
    if has_names:
        faults |= _stray_letters(text, name_letter, word_starts, space)
    return _Tally(text.count(word | space), words, lines, indexed_lines, text.is_any(faults))


def _past_indices(text: Scan[P], line_starts: P, indices: int, digit: P, blank: P) -> P:
    """One place in each line that begins with so many words of digits alone."""
    ends = text.add(digit, line_starts) & blank
    for _ in range(indices - 1):
        starts = text.add(blank, ends) & digit
        ends = text.add(digit, starts) & blank
    return ends


def _stray_marks(text: Scan[P], word: P, starts: P, space: P) -> P:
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
    faults |= (after_letter | text.following(inner_sign)) & space
    return faults


def _stray_letters(text: Scan[P], letter: P, starts: P, space: P) -> P:
    """The end of each run of letters but a whole `nan`, `inf` or `infinity`, or its negative."""
    name_starts = starts | text.following(starts & text.any_of(b"-"))
    past_inf = _past(text, name_starts, b"inf")
    name_ends = _past(text, name_starts, b"nan") | past_inf | _past(text, past_inf, b"inity")
    return text.following(letter) & ~(letter | (name_ends & space))


def _past(text: Scan[P], places: P, name: bytes) -> P:
    """The places at which `name` begins, in any letter case, moved to its end."""
    for cases in zip(name, name.upper(), strict=True):
        places = text.following(places & text.any_of(bytes(cases)))
    return places
