"""Puts the entries of a tensor in another order, by counting sorts, in linear time."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, emit
from passloom_plugin.core.control import for_each, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.assembly import assemble, require_width, shape_of
from passloom_plugin.formats.axes import axis_size, joined, split
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.named import listed_levels, nested_levels
from passloom_plugin.formats.types import encoding_of, sparse_type
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, Space, iterate

Visit = Callable[[Values, Value], None]
"""Takes an entry's coordinates and its value."""


@dataclass(frozen=True)
class Entries:
    """The stored entries of a tensor, with one coordinate for each dimension."""

    each: Callable[[Visit], None]
    tensor: ir.RankedTensorType
    """Gives the static sizes and the element type."""
    shape: Sequence[Index]
    order: tuple[Axis, ...]
    """The axes by which they come sorted, among those that agree along all other axes."""
    may_repeat: bool
    width: int
    """Bits that will hold any position or coordinate, with 0 for `index`."""

    @staticmethod
    def of(tensor: Value) -> "Entries":
        encoding = encoding_of(tensor.type)
        assert encoding is not None and encoding.axes is not None
        axes, levels = encoding.axes, range(len(encoding.levels))

        def each(visit: Visit) -> None:
            def body(_: Values, by_level: Values, iterator: Value) -> Values:
                visit(_by_dimension(axes, by_level), emit(EXTRACT_VALUE, tensor, iterator))
                return []

            iterate(Space(tensor, levels), levels, [], body)

        may_repeat = encoding.may_scatter_repeats
        is_sorted = not may_repeat and all(level.ordered for level in encoding.levels)
        is_narrow = encoding.position_width == encoding.coordinate_width == 32
        # Else the positions' width says nothing about the number of entries.
        width = 32 if is_narrow and encoding.is_packed and not encoding.pads else 0
        of = ir.RankedTensorType(tensor.type)
        return Entries(each, of, shape_of(tensor), axes if is_sorted else (), may_repeat, width)


# By index width: enough digits that none has more than about two million buckets.
_DIGITS = {32: 2, 0: 3}


def sorted_tensor(entries: Entries, axes: Sequence[Axis], has_dense_top: bool) -> Value:
    """The entries in COO, or in COO below one dense level, which for a matrix is CSR or CSC.

    Without a dense level, time and memory do not grow with the sizes of the dimensions.
    """
    dense = int(has_dense_top and len(axes) > 1)  # The number of dense levels.
    sizes = [axis_size(axis, entries.shape[axis.dimension]) for axis in axes]
    for size in sizes[dense:]:
        require_width(ix.sub(ix.maximum(size, 1), 1), entries.width, "coordinates")
    keys: list[_Key] = []
    for level in reversed(range(max(_unsorted_levels(entries.order, axes), dense))):
        is_one_digit = level < dense or axes[level].within_block
        keys += _digits(level, sizes[level], 1 if is_one_digit else _DIGITS[entries.width])

    def each(visit: Visit) -> None:
        entries.each(
            lambda at, value: visit([split(axis, at[axis.dimension]) for axis in axes], value)
        )

    *earlier, last = keys or [_Key(lambda _: 0, 1)]
    for key in earlier:
        each = _counting_sort(each, key, entries, range(len(axes))).each
    done = _counting_sort(each, last, entries, range(dense, len(axes)))
    positions, length = done.starts, ix.add(last.buckets, 1) if dense else 2
    if not dense:
        ix.store(done.count, positions, [1])
    encoding = _encoding(axes, dense, entries)
    buffers = [positions, *done.coordinates, done.values]
    tensor = sparse_type(entries.tensor.shape, entries.tensor.element_type, encoding)
    return assemble(tensor, ix.values(sizes), buffers, [length, *[done.count] * (len(buffers) - 1)])


@dataclass(frozen=True)
class _Key:
    of: Callable[[Values], Index]
    buckets: Index


@dataclass(frozen=True)
class _SortedEntries:
    starts: Value
    count: Value
    coordinates: Values
    values: Value

    def each(self, visit: Visit) -> None:
        def body(at: Value) -> None:
            visit(
                [ix.load(each, [at]) for each in self.coordinates],
                emit("memref.load", self.values, at),
            )

        for_each(0, self.count, body)


def _counting_sort(
    each: Callable[[Visit], None], key: _Key, entries: Entries, kept: range
) -> _SortedEntries:
    """Stable. Bucket b is counted at b + 2 and filled from b + 1, which leaves its start at b."""
    number, slots = ix.of_width(entries.width), ix.value(ix.add(key.buckets, 2))
    starts = allocate([slots], number)

    def advance(slot: Index) -> Value:
        position = ix.load(starts, [slot])
        ix.store(ix.add(position, 1), starts, [slot])
        return position

    def tally(by_level: Values, _: Value) -> None:
        advance(ix.add(key.of(by_level), 2))

    def accumulate(slot: Value, before: Values) -> Values:
        total = ix.value(ix.add(before[0], ix.load(starts, [slot])))
        ix.store(total, starts, [slot])
        return [total]

    for_each(0, slots, lambda slot: ix.store(0, starts, [slot]))
    each(tally)
    (count,) = for_loop(0, slots, [ix.value(0)], accumulate)
    coordinates = [allocate([count], number) for _ in kept]
    values = allocate([count], entries.tensor.element_type)

    def place(by_level: Values, value: Value) -> None:
        position = advance(ix.add(key.of(by_level), 1))
        create("memref.store", [value, values, position])
        for level, buffer in zip(kept, coordinates, strict=True):
            ix.store(by_level[level], buffer, [position])

    each(place)
    return _SortedEntries(starts, count, coordinates, values)


def _unsorted_levels(given: Sequence[Axis], wanted: Sequence[Axis]) -> int:
    """How many leading levels to sort by, so that the order given settles the ties."""
    return next(
        count
        for count in range(len(wanted) + 1)
        if count == len(wanted)
        or [each for each in given if each not in wanted[:count]] == list(wanted[count:])
    )


def _digits(level: int, size: Index, count: int) -> list[_Key]:
    """Keys for the parts of a coordinate, the lowest first, so that none has many buckets."""
    if count == 1:
        return [_Key(lambda by_level: by_level[level], size)]
    length = ix.sub(64, emit("math.ctlz", ix.value(size)))
    bits = ix.value(ix.div(ix.add(length, count - 1), count))
    buckets = emit("arith.shli", ix.value(1), bits)

    def digit(place: int, by_level: Values) -> Value:
        shifted = emit("arith.shrui", by_level[level], ix.value(ix.mul(bits, place)))
        return emit("arith.andi", shifted, ix.value(ix.sub(buckets, 1)))

    return [_Key(functools.partial(digit, place), buckets) for place in range(count)]


def _encoding(axes: Sequence[Axis], dense: int, entries: Entries) -> Encoding:
    top = nested_levels(axes[:dense], [True] * dense)
    below = listed_levels(axes[dense:], is_unique=not entries.may_repeat)
    return Encoding((*top, *below), entries.width, entries.width)


def _by_dimension(axes: Sequence[Axis], by_level: Values) -> Values:
    coordinates = dict(zip(axes, by_level, strict=True))
    return [
        joined(coordinates, dimension) for dimension in sorted({axis.dimension for axis in axes})
    ]
