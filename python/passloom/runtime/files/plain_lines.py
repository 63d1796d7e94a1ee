"""Proves that SciPy drops nothing from a block of lines, in a fraction of SciPy's own time.

SciPy refuses a line that lacks a number. But of a line that has too much, such as `1 2 3.4.5`, it
takes what suits it. So no word may go on after a number, and the lines may have no words to spare.

A regular expression takes several times as long as SciPy. Here, as in Parabix and simdjson, each
class of characters is a string of bits, one for each byte. Adding two such strings carries a bit
along every word, or every line, at once.
"""

from collections.abc import Sequence

from passloom.runtime.data.arrays import Array
from passloom.runtime.files.bit_strings import (
    Characters,
    add,
    count,
    fills_64_bits,
    following,
    past_run,
)
from passloom.runtime.files.columns import Column


def count_plain_lines(characters: Characters, columns: Sequence[Column]) -> int | None:
    """How many lines are not blank; None if SciPy might misread one."""
    find = characters.any_of
    digit, end, blank = characters.digits(), find(b"\r\n"), find(b" \t")
    integers = sum(column.bounds is not None for column in columns)
    has_reals = integers < len(columns)
    space, word = end | blank, digit | find(b"-+.eE" if has_reals else b"-")
    if count(word | space) < len(characters.text) or fills_64_bits(word) or fills_64_bits(space):
        return None

    word_starts = line_starts = following(space, first=True) & word
    lines = words = count(word_starts)
    if characters.has(b" \t"):
        before_lines = end.copy()
        before_lines[0] |= 1
        line_starts = past_run(before_lines, space)
        lines = count(line_starts) - 1  # One has gone past the end.
    if words != lines * len(columns) or _has_stray_marks(characters, word, word_starts):
        return None
    if has_reals and integers and _count_indexed(line_starts, integers, digit, blank) < lines:
        return None
    return lines


def _has_stray_marks(characters: Characters, word: Array, starts: Array) -> bool:
    """Whether a sign, a point or an exponent stands where SciPy would stop reading the word."""
    dot, sign = characters.any_of(b"."), characters.any_of(b"-+")
    inner_sign = sign ^ (starts & characters.any_of(b"-"))
    # The carry from a word's first mark clears the rest of the word, but for further marks.
    faults = add(word, dot) & dot
    if not characters.has(b"eE"):
        return bool((faults | inner_sign).any())
    letter = characters.any_of(b"eE")
    after_letter = following(letter)
    faults |= (add(word, letter) ^ dot) & (dot | letter)
    faults |= inner_sign & ~after_letter
    faults |= (after_letter | following(inner_sign)) & ~word
    return bool(faults.any())


def _count_indexed(line_starts: Array, indices: int, digit: Array, blank: Array) -> int:
    """How many lines begin with so many words of digits alone."""
    ends = past_run(line_starts, digit) & blank
    next_index = digit | (following(blank) & blank)
    for _ in range(indices - 1):
        ends = past_run(ends, next_index | ends) & blank
    return count(ends)
