"""Makes sure that SciPy sees only lines that it reads in full.

By itself it takes from a line what suits it: 1.5 from `1.5D+02`, 1 from `1,5`, and three numbers
from four. So each line must match a regular expression. That is slow, but which digits a line has
makes no difference: with each one a 0, as in `00 000 -0.00e+00`, few distinct lines are left.
"""

import io
import re
from collections.abc import Sequence

import numpy as np

from passloom.files.columns import NUMBER, Column, read_line
from passloom.files.text import LineBlock

_LEADING_PLUS = re.compile(rb"\s\+")


def plain_lines(block: LineBlock, columns: Sequence[Column]) -> tuple[bytes, int]:
    """The lines of `block` as SciPy needs them, and how many are not blank."""
    outlines = set(io.BytesIO(_with_digits_as_zeros(block.text)))
    if not all(map(_line_pattern(columns).fullmatch, outlines)):
        return _respelled(block, columns)
    text, count = block.text.replace(b"D", b"E").replace(b"d", b"e"), len(block.numbers)
    if _LEADING_PLUS.search(b" ".join([b"", *outlines])):
        text = text.replace(b"+", b"")  # SciPy refuses those, and an exponent needs none either.
    if any(map(bytes.isspace, outlines)):
        count -= sum(map(bytes.isspace, io.BytesIO(text)))
    return text, count


def _with_digits_as_zeros(text: bytes) -> bytes:
    codes = np.frombuffer(text, np.uint8)
    digits = codes - ord("0")  # Any other character comes to 10 or more.
    return (codes - digits * (digits < 10)).tobytes()


def _line_pattern(columns: Sequence[Column]) -> re.Pattern[bytes]:
    """A blank line, or one number for each column. SciPy checks the bounds."""
    numbers = rb"[ \t]++".join(map(_word_pattern, columns))
    return re.compile(rb"[ \t]*+(?:%b[ \t]*+)?\n" % numbers, re.I)


def _word_pattern(column: Column) -> bytes:
    if column.bounds is None:
        return NUMBER.pattern
    return rb"[+-]?\d++" if column.bounds[0] < 0 else rb"\+?\d++"


def _respelled(block: LineBlock, columns: Sequence[Column]) -> tuple[bytes, int]:
    """The slow way, which takes an integer spelled like 1.0, and words any fault."""
    lines = dict.fromkeys(block.numbers, "\n")
    entries = list(block.entries())
    for line in entries:
        lines[line.number] = " ".join(map(str, read_line(line, columns))) + "\n"
    return "".join(lines.values()).encode(), len(entries)
