"""Matrix Market files. SciPy parses the numbers, but sees only lines that it is known to get right.

By itself it reads 1.5D+02 as 1.5 and 1,5 as 1, drops extra columns, fills a truncated symmetric
array with zeros, allocates whatever the header claims, and crashes on a NUL or an empty array.
"""

import io
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from passloom.runtime.data.arrays import Array
from passloom.runtime.data.tensors import Tensor
from passloom.runtime.files import limits, memory, scipy_reader
from passloom.runtime.files.bit_strings import Characters
from passloom.runtime.files.columns import Column, read_line
from passloom.runtime.files.matrix_market_header import Header, read_header
from passloom.runtime.files.plain_lines import PlainLines
from passloom.runtime.files.scipy_reader import Entries
from passloom.runtime.files.text import Block, Line, Text
from passloom_plugin.core.errors import PassloomError


def read(file: IO[bytes]) -> Any:
    """A `csr_array`, or an ndarray for the array form."""
    text = Text(file)
    memory.prepare_heap(text.file_size)
    header = read_header(text)
    plain_lines = PlainLines(header.columns, text.file_size)
    body = _checked_body(text, header, plain_lines)
    if not 0 < 2 * len(header.columns) * header.entries <= text.most_bytes:
        _count_through(body)  # The claim is zero, or false. Nothing is allocated for it.
    if header.is_dense and not header.entries:
        return _empty_array(header)
    if not header.is_dense:
        try:
            limits.check_rows(header.shape[0], header.entries)
        except PassloomError as error:
            raise header.size_line.error(error) from None
    try:
        parsed = _parse(file, header, body, text.most_bytes)
    except MemoryError:
        _count_through(body)  # A false claim is the better explanation.
        raise
    plain_lines.prepare_for_next_file()
    if header.is_dense:
        return parsed
    if _may_overflow(parsed[0]):
        return _summed_without_overflow(file, header, parsed)
    parsed = _whole(file, header, parsed)  # Frees a listed triangle, before the last copy is made.
    return _summed(header, parsed)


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


def _checked_body(text: Text, header: Header, plain_lines: PlainLines) -> Iterator[bytes]:
    """Blocks of plain numbers on their original lines, as many as the header promises."""
    quickly, slowly = partial(_plain, plain_lines), partial(_respelled, header.columns)
    count = 0
    promise = f"the {header.entries:,} that line {header.size_line.number} promises"
    for block in text.blocks():
        parts = list(block.read(quickly, slowly))
        found = sum(lines for _, lines in parts)
        if count + found > header.entries:
            extra = next(islice(block.entries(), header.entries - count, None))
            raise extra.error(f"there are more entries than {promise}")
        count += found
        yield from (plain for plain, _ in parts)
    if count < header.entries:
        raise PassloomError(
            f"the file is truncated: it ends at line {text.line_count}, "
            f"with {count:,} entries of {promise}"
        )


def _count_through(body: Iterator[bytes]) -> None:
    for _ in body:
        pass


def _plain(lines: PlainLines, block: Block) -> tuple[bytes, int] | None:
    """The text, but for Fortran's exponents, and the number of its entries."""
    text = block.text
    for letter in b"Dd":
        if letter in text:  # E follows D. This is far quicker than `bytes.replace`.
            codes = np.frombuffer(text, np.uint8)
            text = (codes + (codes == letter).view(np.uint8)).tobytes()
    count = lines.count(block.characters if text is block.text else Characters(text))
    return None if count is None else (text, count)


def _respelled(columns: Sequence[Column], block: Block) -> tuple[bytes, int]:
    """The slow way, for comments, plus signs and integers with a point; and for faults."""
    lines = [""] * block.line_count
    for line in block.entries():
        lines[line.number - block.first_line] = " ".join(map(str, read_line(line, columns)))
    return "\n".join([*lines, ""]).encode(), len(lines) - lines.count("")


def _parse(file: IO[bytes], header: Header, body: Iterator[bytes], most_bytes: int) -> Any:
    try:
        return scipy_reader.parse(header, body, most_bytes)
    except scipy_reader.RefusalError as refusal:
        # An index out of range, say. `read_line` words that better.
        for block in _reread(file):
            if block.first_line <= refusal.line < block.first_line + block.line_count:
                _respelled(header.columns, block)
        raise


def _empty_array(header: Header) -> Any:
    dtypes = {"integer": np.int64, "unsigned-integer": np.uint64, "complex": np.complex128}
    return np.zeros(header.shape, dtypes.get(header.field, np.float64))


def _reread(file: IO[bytes]) -> Iterator[Block]:
    text = Text(file)
    read_header(text)
    return text.blocks()


def _entry_line(file: IO[bytes], entry: int) -> Line:
    lines = chain.from_iterable(block.entries() for block in _reread(file))
    return next(islice(lines, entry, None))


def _summed(header: Header, entries: Entries) -> Any:
    return scipy.sparse.coo_array(entries, header.shape).tocsr()


def _may_overflow(values: Array) -> bool:
    """Integers wrap around when repeats add up, or when the least is negated."""
    if values.dtype.kind not in "iu":
        return False
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) * len(values) >= 2**63


def _summed_without_overflow(file: IO[bytes], header: Header, listed: Entries) -> Any:
    values, coordinates = listed
    matrix = _summed(header, _whole(file, header, listed))
    rounded = _summed(header, _whole(file, header, (values.astype(float), coordinates))).tocoo()
    if np.any(is_wrapped := abs(rounded.data - matrix.data) > 2**62):
        row, column = (each[np.argmax(is_wrapped)] + 1 for each in rounded.coords)
        raise PassloomError(f"the entry ({row}, {column}) comes to more than {matrix.dtype} holds")
    return matrix


def _whole(file: IO[bytes], header: Header, listed: Entries) -> Entries:
    """With the mirror images, if the file lists one triangle."""
    if header.symmetry == "general":
        return listed
    values, (rows, columns) = listed
    is_below, is_above = rows > columns, rows < columns
    if (has_above := is_above.any()) and is_below.any():
        _check_no_twins(file, header, rows, columns)
    if header.symmetry == "skew-symmetric" and np.any(odd := (rows == columns) & (values != 0)):
        raise _entry_line(file, int(np.argmax(odd))).error(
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
    return values, (rows, columns)


def _check_no_twins(file: IO[bytes], header: Header, rows: Any, columns: Any) -> None:
    """A file with both (i, j) and (j, i) may mean their sum, or may list the whole matrix."""
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    order = np.lexsort((low, high))
    is_twin = (np.diff(low[order]) == 0) & (np.diff(high[order]) == 0) & (np.diff(rows[order]) != 0)
    if is_twin.any():
        entry = int(order[1:][is_twin].min())
        row, column = rows[entry] + 1, columns[entry] + 1
        raise _entry_line(file, entry).error(
            f"({row}, {column}) and ({column}, {row}) are both listed, but a {header.symmetry} "
            "file holds one triangle; remove the other, or change the banner to 'general'"
        )
