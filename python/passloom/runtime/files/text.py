"""A text file as blocks of whole lines, whatever its compression and its line endings."""

import bz2
import codecs
import gzip
import os
import re
from collections.abc import Callable, Iterator
from itertools import accumulate, chain
from typing import IO, Any, NamedTuple, TypeVar

from passloom.runtime.files import limits
from passloom.runtime.files.bit_strings import Characters
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")

_ENTRY = re.compile(rb"(?:\s++|[%#].*+)*+([^%#\n]*+)")
"""Skips blank lines and comments, and takes the next line up to any comment."""
_COMMENT_OR_ENTRY = re.compile(rb"\s*+(.*+)")
_BLOCK_SIZE = 2**19
_SMALL_BLOCK = 2**12
_Decompressor = Callable[[IO[bytes]], Any]
_DECOMPRESSORS: dict[bytes, _Decompressor] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open}


class Line(NamedTuple):
    number: int
    text: bytes

    def error(self, cause: object) -> PassloomError:
        return PassloomError(f"line {self.number}: {cause}")


class Block:
    """Whole lines, which end in LF or CRLF."""

    def __init__(self, first_line: int, text: bytes) -> None:
        self.first_line, self.text = first_line, text
        self.characters = Characters(text)

    @property
    def line_count(self) -> int:
        return self.characters.count(self.characters.any_of(b"\n"))

    def entries(self) -> Iterator[Line]:
        """The lines that have more than a comment."""
        number, counted = self.first_line, 0
        for match in _ENTRY.finditer(self.text):
            if match[1]:
                number += self.text.count(b"\n", counted, match.start(1))
                counted = match.start(1)
                yield Line(number, match[1])

    def read(
        self, quickly: Callable[["Block"], T | None], slowly: Callable[["Block"], T]
    ) -> Iterator[T]:
        """Halves what `quickly` declines, so that one odd line slows only its neighbours."""
        if (result := quickly(self)) is not None:
            yield result
        elif len(self.text) < _SMALL_BLOCK or not (
            middle := self.text.rfind(b"\n", 0, len(self.text) // 2) + 1
        ):
            yield slowly(self)
        else:
            first = Block(self.first_line, self.text[:middle])
            second = Block(self.first_line + first.line_count, self.text[middle:])
            yield from first.read(quickly, slowly)
            yield from second.read(quickly, slowly)


class Text:
    """Reads from the start of `file`: first a header, line by line, and then the rest in blocks."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file_size = size = file.seek(0, os.SEEK_END)
        file.seek(0)
        decompress = _DECOMPRESSORS.get(file.read(2))
        file.seek(0)
        self._chunks = _decoded(
            _expanded(file, decompress) if decompress else _chunks_of_lines(file)
        )
        self.most_bytes = limits.most_expanded(size, limits.TEXT_ALLOWANCE) if decompress else size
        """What the text can be at its longest."""
        self.line_count = 0
        """Of the blocks read so far."""
        self._blocks = self._read_blocks()
        self._current, self._offset = Block(1, b""), 0

    def next_line(self, *, with_comments: bool = False) -> Line | None:
        """The next line that is not blank, or None at the end of the file."""
        pattern = _COMMENT_OR_ENTRY if with_comments else _ENTRY
        while not ((match := pattern.match(self._current.text, self._offset)) and match[1]):
            if (block := next(self._blocks, None)) is None:
                return None
            self._current, self._offset = block, 0
        self._offset = self._current.text.index(b"\n", match.end()) + 1
        return Line(self._next_number() - 1, match[1].strip())

    def blocks(self) -> Iterator[Block]:
        """All that follows the last `next_line`."""
        rest = Block(self._next_number(), self._current.text[self._offset :])
        self._current, self._offset = Block(1, b""), 0  # The next block reuses its memory.
        return chain([rest] if rest.text else [], self._blocks)

    def _next_number(self) -> int:
        return self._current.first_line + self._current.text.count(b"\n", 0, self._offset)

    def _read_blocks(self) -> Iterator[Block]:
        unfinished = b""
        for chunk in self._chunks:
            # A final CR may be half of a CRLF.
            last_feed = chunk.rfind(b"\n")
            end = max(last_feed, chunk.rfind(b"\r", last_feed + 1, -1)) + 1
            if end == len(chunk):  # With nothing unfinished, this sum makes no copy.
                yield self._counted(unfinished + chunk)
            elif end:
                yield self._counted(b"".join([unfinished, memoryview(chunk)[:end]]))
            unfinished = chunk[end:] if end else unfinished + chunk
            if len(unfinished) > limits.LONGEST_LINE:
                raise Line(self.line_count + 1, b"").error(
                    f"it is longer than the limit of {limits.LONGEST_LINE:,} bytes"
                )
        if unfinished := unfinished.rstrip(b"\x1a"):  # DOS ends a file with Ctrl-Z.
            yield self._counted(unfinished + b"\n")

    def _counted(self, text: bytes) -> Block:
        block = Block(self.line_count + 1, text)
        if _has_lone_return(block.characters):
            return self._counted(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        self.line_count += block.line_count
        return block


def _has_lone_return(text: Characters) -> bool:
    return text.may_have(b"\r") and text.is_any(
        text.following(text.any_of(b"\r")) & ~text.any_of(b"\n")
    )


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_BLOCK_SIZE):
        yield chunk


def _chunks_of_lines(file: IO[bytes]) -> Iterator[bytes]:
    """These mostly end where a line does, which saves copying them into blocks."""
    while True:
        start = file.tell()
        file.seek(start + _BLOCK_SIZE)
        size = _BLOCK_SIZE + len(file.readline(_SMALL_BLOCK))
        file.seek(start)
        if not (chunk := file.read(size)):
            return
        yield chunk


def _expanded(file: IO[bytes], decompress: _Decompressor) -> Iterator[bytes]:
    total, is_measured = 0, False
    for chunk in _chunks_of(decompress(file)):
        total += len(chunk)
        if not is_measured and total > limits.EXPANSION * file.tell():
            # It may be a bomb. Decompressing alone finds that out far sooner than parsing would.
            _check_expansion(file, decompress)
            is_measured = True
        yield chunk


def _check_expansion(file: IO[bytes], decompress: _Decompressor) -> None:
    position = file.tell()
    file.seek(0)
    for total in accumulate(map(len, _chunks_of(decompress(file)))):
        limits.check_expansion(file.tell(), total, limits.TEXT_ALLOWANCE)
    file.seek(position)


def _decoded(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In UTF-8, with no byte-order mark."""
    first = next(chunks, b"")
    chunks = chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
    yield from chunks
