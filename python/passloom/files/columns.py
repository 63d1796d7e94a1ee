"""Reads a line of numbers word by word. This defines what is valid, and words every fault."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from passloom.files.limits import LARGEST_SIZE
from passloom.files.text import Line
from passloom_plugin.core.errors import PassloomError

NUMBER = re.compile(rb"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|inf(?:inity)?|nan)", re.I)
_FORTRAN_EXPONENT = bytes.maketrans(b"dD", b"ee")
_LONGEST_QUOTE = 80


class Column(NamedTuple):
    name: str
    bounds: tuple[int, int] | None = None
    """The least and the greatest whole number that it takes. None stands for real numbers."""

    def read(self, word: bytes) -> int | float:
        if not NUMBER.fullmatch(word):
            raise PassloomError(f"the {self.name} {quoted(word)} is not a number")
        spelling = word.translate(_FORTRAN_EXPONENT).decode()
        if self.bounds is None:
            return float(spelling)
        least, greatest = self.bounds
        try:
            number = Decimal(spelling)  # Exact, even as 1.000000000000000000e+00.
        except InvalidOperation:  # Its exponent is vast.
            number = Decimal("inf")
        if number != number.to_integral_value():
            raise PassloomError(f"the {self.name} {quoted(word)} is not a whole number")
        if not least <= number <= greatest:
            hint = "; indices count from 1" if number == 0 and least == 1 else ""
            raise PassloomError(
                f"the {self.name} {quoted(word)} is not between {least} and {greatest}{hint}"
            )
        return int(number)


def read_line(line: Line, columns: Sequence[Column]) -> list[int | float]:
    words, shown = line.text.split(), line.text.strip()
    if b"," in shown or b";" in shown:
        raise line.error(
            f"{quoted(shown)} has a comma or a semicolon: write decimals with a point, "
            "and put spaces between the numbers"
        )
    if len(words) != len(columns):
        names = ", ".join(column.name for column in columns)
        raise line.error(
            f"expected {len(columns)} number(s) ({names}), found {len(words)} in {quoted(shown)}"
        )
    try:
        return [column.read(word) for column, word in zip(columns, words, strict=True)]
    except PassloomError as error:
        raise line.error(error) from None


def read_sizes(line: Line, names: Sequence[str]) -> list[int]:
    return list(map(int, read_line(line, [Column(name, (0, LARGEST_SIZE)) for name in names])))


def quoted(text: bytes) -> str:
    shown = text[:_LONGEST_QUOTE].decode(errors="replace")
    return repr(shown + "..." if len(text) > _LONGEST_QUOTE else shown)
