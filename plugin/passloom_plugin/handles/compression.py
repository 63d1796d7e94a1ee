"""Converts between the index buffers of a sparse tensor and those that the library takes.

cuSPARSE's SDDMM and SpGEMM take CSR, from which sorted COO differs in one buffer. That one is
converted by parallel loops, because `cusparseXcoo2csr` takes only 32-bit indices.
"""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, element_type, emit, index_attr
from passloom_plugin.core.control import bisect, for_each
from passloom_plugin.dialects.facts import parallel
from passloom_plugin.formats.assembly import assemble, level_sizes
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.types import encoding_of


def index_buffers(matrix: Value, format: str) -> Values:
    """The two buffers that the library's descriptor of that format takes."""
    if _is_interleaved(matrix.type):
        return _separate(emit("sparse_tensor.coordinates_buffer", matrix))
    major = ("coordinates", 0) if format == "coo" else ("positions", 1)
    return [
        emit(f"sparse_tensor.{name}", matrix, level=index_attr(level))
        for name, level in (major, ("coordinates", 1))
    ]


def csr_index_buffers(matrix: Value, format: str) -> Values:
    """Positions and coordinates. Those of a CSC matrix describe its transpose."""
    major, minor = index_buffers(matrix, format)
    return [_positions(major, level_sizes(matrix)[0]) if format == "coo" else major, minor]


def from_csr(tensor: ir.Type, format: str, shape: Values, buffers: Values) -> Value:
    if format != "coo":
        return assemble(tensor, shape, buffers)
    positions, columns, values = buffers
    entries = ix.size_of(values, 0)
    bounds = allocate([ix.value(2)], element_type(positions))
    for at, bound in enumerate(ix.values([0, entries])):
        ix.store(bound, bounds, [at])
    rows = allocate([entries], element_type(columns))

    def find_row(entry: Value) -> None:
        def is_over(row: Value) -> Value:
            return ix.at_most(ix.load(positions, [ix.add(row, 1)]), entry)

        ix.store(bisect(0, shape[0], is_over), rows, [entry])

    for_each(0, entries, find_row, parallel())
    coordinates = [_interleave(rows, columns)] if _is_interleaved(tensor) else [rows, columns]
    return assemble(tensor, shape, [bounds, *coordinates, values])


def _is_interleaved(tensor: ir.Type) -> bool:
    encoding = encoding_of(tensor)
    return encoding is not None and len(layout_of(encoding).coordinates(1).levels) > 1


def _separate(pairs: Value) -> Values:
    entries = ix.value(ix.div(ix.size_of(pairs, 0), 2))
    buffers = [allocate([entries], element_type(pairs)) for _ in range(2)]

    def move(at: Value) -> None:
        for level, buffer in enumerate(buffers):
            ix.store(ix.load(pairs, [ix.add(ix.mul(at, 2), level)]), buffer, [at])

    for_each(0, entries, move, parallel())
    return buffers


def _interleave(rows: Value, columns: Value) -> Value:
    entries = ix.size_of(rows, 0)
    pairs = allocate([ix.value(ix.mul(entries, 2))], element_type(rows))

    def move(at: Value) -> None:
        for level, buffer in enumerate((rows, columns)):
            ix.store(ix.load(buffer, [at]), pairs, [ix.add(ix.mul(at, 2), level)])

    for_each(0, entries, move, parallel())
    return pairs


def _positions(rows: Value, count: Value) -> Value:
    length, entries = ix.value(ix.add(count, 1)), ix.size_of(rows, 0)
    positions = allocate([length], element_type(rows))

    def find(row: Value) -> None:
        ix.store(bisect(0, entries, lambda at: ix.less(ix.load(rows, [at]), row)), positions, [row])

    for_each(0, length, find, parallel())
    return positions
