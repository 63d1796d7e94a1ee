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

from passloom.runtime.data.arrays import Array
from passloom.runtime.files.bit_strings import Characters, count, following, past_run
from passloom.runtime.files.columns import Column


def count_plain_lines(characters: Characters, columns: Sequence[Column]) -> int | None:
    """How many lines are not blank; None if SciPy might misread one."""
    digit, end, blank = characters.digits(), characters.any_of(b"\r\n"), characters.any_of(b" \t")
    space = end | blank
    if space.max() == 2**64 - 1:
        return None  # A line's cursor could be lost before it is counted.
    starts = end.copy()
    starts[0] |= 1
    cursors = past_run(starts, space)
    lines = count(cursors) - 1  # One has gone past the end.

    # What may come between the blank before a number and the end of its whole part.
    whole = digit | (following(blank) & (blank | characters.any_of(b"-")))
    for number, column in enumerate(columns):
        if number:
            cursors &= blank
            cursors = past_run(cursors, whole | cursors)
        elif column.bounds is None or column.bounds[0] < 0:
            cursors = past_run(cursors, digit | (cursors & characters.any_of(b"-")))
        else:
            cursors = past_run(cursors, digit)
        if column.bounds is None:
            cursors = past_run(cursors, digit | (cursors & characters.any_of(b".")))
            cursors = _past_exponent(cursors, characters, digit)
    is_plain = count(cursors & end) == lines or count(past_run(cursors, blank) & end) == lines
    return lines if is_plain else None


def _past_exponent(cursors: Array, characters: Characters, digit: Array) -> Array:
    at_letter = cursors & characters.any_of(b"eE")
    if not at_letter.any():
        return cursors
    powers = past_run(at_letter, at_letter | (following(at_letter) & characters.any_of(b"+-")))
    moved: Array = (cursors ^ at_letter) | past_run(powers & digit, digit)
    return moved
