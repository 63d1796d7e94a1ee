"""FROSTT's .tns files: each line has an entry's coordinates, counted from 1, and then its value.

The shape is as large as the coordinates, unless the file states it: in a first line such as
`# shape: 4 5 6`, or in the two lines that begin MLIR's "extended FROSTT" files.
"""

import io
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse

from passloom.files import limits
from passloom.files.columns import Column, read_line, read_sizes
from passloom.files.printing import entries_of, entry_lines
from passloom.files.text import Line, LineBlock, Text
from passloom.files.unpacking import decompressed
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError

_SHAPE_COMMENT = re.compile(rb"#\s*shape:((?:\s+\d+)+)", re.I)
_NUMBER_BYTES = b"0123456789+-.eE \t\nafintyAFINTY"
_EXACT_IN_FLOAT = 2**53
_REAL = Column("value")
_SIGNED, _UNSIGNED = Column("value", (-(2**63), 2**63 - 1)), Column("value", (0, 2**64 - 1))
_DTYPES = {_REAL: np.float64, _SIGNED: np.int64, _UNSIGNED: np.uint64}


class _Header(NamedTuple):
    rank: int
    shape: Sequence[int] | None = None
    count_line: Line | None = None
    """Where the extended form states its `entries`."""
    entries: int = 0


def read(file: IO[bytes]) -> Any:
    """A `coo_array` of float64, unless its values are integers and float64 would round one."""
    content, _ = decompressed(file)
    with closing(Text(content)) as text:
        header = _read_header(text)
        coordinates, values = _read_entries(text, header, _REAL)
        if len(values) and _EXACT_IN_FLOAT <= np.abs(values).max() <= 2**64:
            for column in _SIGNED, _UNSIGNED:
                with suppress(PassloomError):
                    coordinates, values = _read_entries(text, header, column)
                    break
    shape = header.shape or [int(each.max()) + 1 for each in coordinates]
    if max(shape) < 2**31:  # SciPy keeps the width that it is given.
        coordinates = coordinates.astype(np.int32)
    return scipy.sparse.coo_array((values, tuple(coordinates)), shape=tuple(shape))


def write(file: IO[bytes], result: Any) -> None:
    if result.dtype.kind == "c" or result.ndim == 0:
        raise PassloomError("a .tns file holds real numbers, in one dimension or more")
    coordinates, values = entries_of(result)
    if not len(values) or tuple(int(each.max()) + 1 for each in coordinates) != result.shape:
        file.write(f"# shape: {' '.join(map(str, result.shape))}\n".encode())
    file.writelines(line.encode() for line in entry_lines(coordinates, values))


def _read_header(text: Text) -> _Header:
    top = text.next_line(with_comments=True)
    if top and top.text.lstrip(b"%").lower().startswith(b"matrixmarket"):
        # Its banner would pass for a comment, and its sizes for an entry.
        raise top.error("this is a Matrix Market file: its name must not end in .tns")
    if top and (stated := _SHAPE_COMMENT.fullmatch(top.text)):
        shape = _read_shape(Line(top.number, stated[1]))
        return _Header(len(shape), shape)
    text.rewind()
    first, second, third = (text.next_line() for _ in range(3))
    if first is None or top is None:
        raise PassloomError("it has no entries, and no first line such as '# shape: 4 5'")
    words = first.text.split()
    # The extended form begins with the rank and the entry count, and then the shape.
    if len(words) == 2 and second and words[0] == b"%d" % len(second.text.split()):
        is_vector = words[0] == b"2" and (third is None or len(third.text.split()) == 2)
        if not is_vector or b"extended frostt" in top.text.lower():
            rank, entries = read_sizes(first, ["rank", "entry count"])
            return _Header(rank, _read_shape(second), first, entries)
    return _Header(_checked_rank(first, max(len(words) - 1, 1)))


def _read_shape(line: Line) -> list[int]:
    return read_sizes(line, ["size"] * _checked_rank(line, len(line.text.split())))


def _checked_rank(line: Line, rank: int) -> int:
    if rank > limits.MOST_DIMENSIONS:
        raise line.error(f"{rank:,} dimensions are past the limit of {limits.MOST_DIMENSIONS}")
    return rank


def _read_entries(text: Text, header: _Header, value: Column) -> tuple[Array, Array]:
    """The coordinates, from 0 and with a row for each dimension, and the values."""
    text.rewind()
    if header.count_line:
        text.next_line()
        text.next_line()
    sizes = header.shape or [limits.LARGEST_SIZE] * header.rank
    columns = [*(Column("coordinate", (1, size)) for size in sizes), value]
    parts = [_read_slowly(columns, LineBlock(range(0), b""))]  # There may be no other.
    for block in text.blocks():
        part = _read_quickly(sizes, block) if value is _REAL else None
        parts.append(part or _read_slowly(columns, block))
    coordinates, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    if header.count_line and len(values) != header.entries:
        raise header.count_line.error(
            f"it promises {header.entries:,} entries, but the file has {len(values):,} "
            f"and ends at line {text.lines_read}"
        )
    return np.subtract(coordinates, 1, order="C"), values


def _read_quickly(sizes: Sequence[int], block: LineBlock) -> tuple[Array, Array] | None:
    """None leaves it to `_read_slowly` to take other spellings, or to find the fault."""
    if block.text.translate(None, _NUMBER_BYTES) or block.text.isspace():
        return None
    row = np.dtype([("coordinates", np.float64, len(sizes)), ("value", np.float64)])
    try:
        table = np.loadtxt(io.BytesIO(block.text), row, comments=None, ndmin=1)
    except ValueError:
        return None
    coordinates = np.ascontiguousarray(table["coordinates"].T)
    if not (
        coordinates.min() >= 1
        and np.all(coordinates.max(axis=1) <= np.minimum(sizes, _EXACT_IN_FLOAT - 1))
        and np.array_equal(whole := coordinates.astype(np.int64), coordinates)
    ):
        return None
    return whole, table["value"].copy()


def _read_slowly(columns: Sequence[Column], block: LineBlock) -> tuple[Array, Array]:
    rows = [read_line(line, columns) for line in block.entries()]
    coordinates = np.array([row[:-1] for row in rows], np.int64).reshape(-1, len(columns) - 1)
    return coordinates.T, np.array([row[-1] for row in rows], _DTYPES[columns[-1]])
