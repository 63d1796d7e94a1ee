"""Hands checked Matrix Market text to SciPy's native parser, with no copy on the way."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import scipy.io

from passloom.runtime.data.arrays import Array
from passloom.runtime.files.matrix_market_header import Header
from passloom.runtime.files.memory import has_room_for_threads
from passloom_plugin.core.errors import PassloomError

try:  # The steps of `mmread`, which has no option for its threads.
    from scipy.io._fast_matrix_market import _get_read_cursor, _read_body_array, _read_body_coo
except ImportError:
    _get_read_cursor = None

Entries = tuple[Array, tuple[Array, Array]]
"""Values, rows and columns, as `coo_array` takes them."""

# SciPy gives each thread 2 MiB of text at a time, so threads only slow a smaller file.
_FEWEST_BYTES_FOR_THREADS = 3 * 2**20
_MOST_BYTES_FOR_ENTRY = 32  # Two int64 indices and a complex value.


class RefusalError(PassloomError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


def parse(header: Header, body: Iterator[bytes], most_bytes: int) -> Any:
    """An array, or the `Entries` as listed. `body` has the lines that follow the size line."""
    stream = _Stream(chain([_two_lines(header)], body))
    is_threaded = most_bytes >= _FEWEST_BYTES_FOR_THREADS and has_room_for_threads(
        _MOST_BYTES_FOR_ENTRY * header.entries
    )
    try:
        return _read(stream, header, None if is_threaded else 1)
    except (ValueError, OverflowError) as error:
        if found := re.match(r"Line (\d+): (.*)", str(error)):
            raise RefusalError(header.size_line.number + int(found[1]) - 2, found[2]) from None
        raise
    finally:
        if stream.failure is not None:
            raise stream.failure from None


def _two_lines(header: Header) -> bytes:
    rows, columns = header.shape
    if header.is_dense:
        rest = f"array {header.field} {header.symmetry}\n{rows} {columns}"
    else:
        rest = f"coordinate {header.field} general\n{rows} {columns} {header.entries}"
    return f"%%MatrixMarket matrix {rest}\n".encode()


def _read(stream: "_Stream", header: Header, threads: int | None) -> Any:
    if _get_read_cursor is None:
        matrix = scipy.io.mmread(stream, spmatrix=False)
        return matrix if header.is_dense else (matrix.data, matrix.coords)
    cursor, _ = _get_read_cursor(stream, threads)
    return _read_body_array(cursor) if header.is_dense else _read_body_coo(cursor)[0]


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
