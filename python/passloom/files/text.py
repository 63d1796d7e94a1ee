"""A text file as numbered lines, whatever its encoding and its line endings."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from passloom.files import limits
from passloom_plugin.core.errors import PassloomError

_COMMENT = re.compile(rb"[%#].*")
_BLOCK_SIZE = 2**19


class Line(NamedTuple):
    number: int
    text: bytes

    def error(self, cause: object) -> PassloomError:
        return PassloomError(f"line {self.number}: {cause}")


class LineBlock(NamedTuple):
    """Whole lines, with their comments cut off."""

    numbers: range
    text: bytes

    def entries(self) -> Iterator[Line]:
        """The lines that are not blank."""
        lines = map(Line, self.numbers, self.text.splitlines())
        return (line for line in lines if line.text.strip())


class Text:
    """Gives a header line by line, and then the rest in blocks. Closing it closes `file`."""

    def __init__(self, file: IO[bytes]) -> None:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self._file = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "replace")
        self.rewind()

    def rewind(self) -> None:
        self._file.seek(0)
        self.lines_read = 0

    def close(self) -> None:
        self._file.close()

    def next_line(self, *, with_comments: bool = False) -> Line | None:
        """The next line that is not blank, or None at the end of the file."""
        while text := self._whole_lines(0):
            self.lines_read += 1
            if text := (text if with_comments else _COMMENT.sub(b"", text)).strip():
                return Line(self.lines_read, text)
        return None

    def blocks(self) -> Iterator[LineBlock]:
        """All that follows the last `next_line`."""
        while text := self._whole_lines(_BLOCK_SIZE):
            if b"%" in text or b"#" in text:  # Far quicker than the search that it may save.
                text = _COMMENT.sub(b"", text)
            first = self.lines_read + 1
            self.lines_read += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            yield LineBlock(range(first, self.lines_read + 1), text)

    def _whole_lines(self, size: int) -> bytes:
        """So many characters and the rest of their last line, in UTF-8 and ending in LF."""
        start, rest = self._file.read(size), self._file.readline(limits.LONGEST_LINE + 1)
        if len(rest.rstrip("\n")) > limits.LONGEST_LINE:
            raise Line(self.lines_read + start.count("\n") + 1, b"").error(
                f"it is longer than the limit of {limits.LONGEST_LINE:,} bytes"
            )
        text = (start + rest).encode().rstrip(b"\x1a")  # DOS ends a file with Ctrl-Z.
        return text + b"\n" if text and not text.endswith(b"\n") else text
