"""Hands checked Matrix Market text to `scipy.io.mmread`, block by block."""

import mmap
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import scipy.io

from passloom.files.matrix_market_header import Header
from passloom_plugin.core.errors import PassloomError

_BYTES_FOR_THREAD = 2**24


class RefusalError(PassloomError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


def parse(header: Header, body: Iterator[bytes]) -> Any:
    """An array, or a `coo_array` of the entries as listed. `body` follows the size line."""
    _check_room(header)
    stream = _Stream(chain([_two_lines(header)], body))
    try:
        return scipy.io.mmread(stream, spmatrix=False)
    except (ValueError, OverflowError) as error:
        if found := re.match(r"Line (\d+): (.*)", str(error)):
            raise RefusalError(header.size_line.number + int(found[1]) - 2, found[2]) from None
        raise
    finally:
        if stream.failure is not None:
            raise stream.failure from None


def _check_room(header: Header) -> None:
    """SciPy aborts the process if `ulimit -v` leaves room for only some of its threads."""
    needed = 8 * len(header.columns) * header.entries + _BYTES_FOR_THREAD * (os.cpu_count() or 1)
    try:
        mmap.mmap(-1, needed, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(f"Reading it takes {needed:,} bytes") from None


def _two_lines(header: Header) -> bytes:
    rows, columns = header.shape
    if header.is_dense:
        rest = f"array {header.field} {header.symmetry}\n{rows} {columns}"
    else:
        rest = f"coordinate {header.field} general\n{rows} {columns} {header.entries}"
    return f"%%MatrixMarket matrix {rest}\n".encode()


class _Stream:
    """Feeds SciPy, whose threads parse one block while the next is checked."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self.failure: BaseException | None = None
        """What ended the stream early. It must not unwind through SciPy's native code."""

    def read(self, size: int) -> bytes:
        """A whole block: SciPy asks for 1 KiB, but takes what it gets."""
        try:
            return next(self._blocks, b"")
        except BaseException as failure:
            self.failure = failure
            return b""
