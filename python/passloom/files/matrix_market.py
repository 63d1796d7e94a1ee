"""Matrix Market files. SciPy parses the numbers, and this checks all that it takes on trust.

By itself it fills a truncated symmetric array with zeros, allocates whatever the header claims,
adds up both triangles of a symmetric matrix, and crashes on an empty array.
"""

import io
import math
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from passloom.files import limits, scipy_reader
from passloom.files.columns import read_line
from passloom.files.matrix_market_header import Header, read_header
from passloom.files.plain_lines import plain_lines
from passloom.files.text import Line, LineBlock, Text
from passloom.files.unpacking import decompressed, matrix_in
from passloom.storage.arrays import Array
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError


def read(file: IO[bytes]) -> Any:
    """A `csr_array`, or an ndarray for the array form."""
    content, size = decompressed(file)
    content, member = matrix_in(content)
    with closing(Text(content)) as text:
        try:
            return _read_matrix(text, size)
        except PassloomError as error:
            raise PassloomError(f"{member!r}: {error}" if member else error) from None


def write(file: IO[bytes], result: Any) -> None:
    if result.ndim > 2:
        raise PassloomError(f"Matrix Market holds at most two dimensions, not {result.ndim}")
    array = result.tocoo() if isinstance(result, Tensor) else result
    matrix = array if array.ndim == 2 else array.reshape(math.prod(array.shape), 1)
    if matrix.dtype != np.uint64:  # Every other type fits int64, float64 or complex128.
        matrix = matrix.astype(np.result_type(matrix.dtype, np.int64), copy=False)
    text = io.BytesIO()  # SciPy seeks, which bzip2 cannot.
    scipy.io.mmwrite(text, matrix, symmetry="general")
    file.write(text.getbuffer())


def _read_matrix(text: Text, most_bytes: int) -> Any:
    header = read_header(text)
    body = _checked_body(text, header)
    if not 0 < 2 * len(header.columns) * header.entries <= most_bytes:
        _count_through(body)  # The claim is zero, or false. Nothing is allocated for it.
    if header.is_dense:
        return _parse(text, header, body) if header.entries else _empty_array(header)
    try:
        limits.check_rows(header.shape[0], header.entries)
    except PassloomError as error:
        raise header.size_line.error(error) from None
    listed = _parse(text, header, body)
    if _may_overflow(listed.data):
        return _summed_without_overflow(text, header, listed)
    listed = _whole(text, header, listed)  # Frees a listed triangle, before the last copy is made.
    return listed.tocsr()


def _checked_body(text: Text, header: Header) -> Iterator[bytes]:
    """Blocks of plain numbers on their original lines, as many as the header promises."""
    count = 0
    promise = f"the {header.entries:,} that line {header.size_line.number} promises"
    for block in text.blocks():
        plain, found = plain_lines(block, header.columns)
        if count + found > header.entries:
            extra = next(islice(block.entries(), header.entries - count, None))
            raise extra.error(f"there are more entries than {promise}")
        count += found
        yield plain
    if count < header.entries:
        raise PassloomError(
            f"the file is truncated: it ends at line {text.lines_read}, "
            f"with {count:,} entries of {promise}"
        )


def _count_through(body: Iterator[bytes]) -> None:
    for _ in body:
        pass


def _parse(text: Text, header: Header, body: Iterator[bytes]) -> Any:
    try:
        return scipy_reader.parse(header, body)
    except scipy_reader.RefusalError as refusal:
        # An index out of range, say. `read_line` words that better.
        for block in _reread(text):
            if refusal.line in block.numbers:
                for line in block.entries():
                    read_line(line, header.columns)
        raise


def _empty_array(header: Header) -> Any:
    dtypes = {"integer": np.int64, "unsigned-integer": np.uint64, "complex": np.complex128}
    return np.zeros(header.shape, dtypes.get(header.field, np.float64))


def _reread(text: Text) -> Iterator[LineBlock]:
    text.rewind()
    read_header(text)
    return text.blocks()


def _entry_line(text: Text, entry: int) -> Line:
    lines = chain.from_iterable(block.entries() for block in _reread(text))
    return next(islice(lines, entry, None))


def _may_overflow(values: Array) -> bool:
    """Integers wrap around when repeats add up, or when the least is negated."""
    if values.dtype.kind not in "iu":
        return False
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) * len(values) >= 2**63


def _summed_without_overflow(text: Text, header: Header, listed: Any) -> Any:
    matrix = _whole(text, header, listed).tocsr()
    reals = scipy.sparse.coo_array((listed.data.astype(float), listed.coords), header.shape)
    rounded = _whole(text, header, reals).tocsr().tocoo()
    if np.any(is_wrapped := abs(rounded.data - matrix.data) > 2**62):
        row, column = (each[np.argmax(is_wrapped)] + 1 for each in rounded.coords)
        raise PassloomError(f"the entry ({row}, {column}) comes to more than {matrix.dtype} holds")
    return matrix


def _whole(text: Text, header: Header, listed: Any) -> Any:
    """With the mirror images, if the file lists one triangle."""
    if header.symmetry == "general":
        return listed
    values, (rows, columns) = listed.data, listed.coords
    is_below, is_above = rows > columns, rows < columns
    if (has_above := is_above.any()) and is_below.any():
        _check_no_twins(text, header, rows, columns)
    if header.symmetry == "skew-symmetric" and np.any(odd := (rows == columns) & (values != 0)):
        raise _entry_line(text, int(np.argmax(odd))).error(
            "a skew-symmetric matrix has only zeros on its diagonal"
        )
    is_off = is_below | is_above
    mirror = values[is_off]
    if header.symmetry != "symmetric":
        mirror = -mirror if header.symmetry == "skew-symmetric" else mirror.conj()
    # With the lower triangle first, the rows of a sorted file need no sorting.
    step = -1 if has_above else 1
    pairs = (values, mirror), (rows, columns[is_off]), (columns, rows[is_off])
    values, rows, columns = (np.concatenate(pair[::step]) for pair in pairs)
    return scipy.sparse.coo_array((values, (rows, columns)), header.shape)


def _check_no_twins(text: Text, header: Header, rows: Any, columns: Any) -> None:
    """A file with both (i, j) and (j, i) may mean their sum, or may list the whole matrix."""
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    order = np.lexsort((low, high))
    is_twin = (np.diff(low[order]) == 0) & (np.diff(high[order]) == 0) & (np.diff(rows[order]) != 0)
    if is_twin.any():
        entry = int(order[1:][is_twin].min())
        row, column = rows[entry] + 1, columns[entry] + 1
        raise _entry_line(text, entry).error(
            f"({row}, {column}) and ({column}, {row}) are both listed, but a {header.symmetry} "
            "file holds one triangle; remove the other, or change the banner to 'general'"
        )
