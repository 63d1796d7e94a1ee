"""Puts the entries of a tensor in another order, by counting sorts, in linear time."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, emit
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.assembly import assemble, require_width, shape_of
from passloom_plugin.formats.axes import axis_size, joined, split
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.named import listed_levels, nested_levels
from passloom_plugin.formats.types import encoding_of, sparse_type
from passloom_plugin.sparse.counting import (
    ALONE,
    Digits,
    Key,
    RadixSort,
    Share,
    Table,
    Take,
    Team,
    counting_sort,
)
from passloom_plugin.sparse.cuts import Cuts
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, Space, iterate
from passloom_plugin.sparse.iteration.window import Window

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
    estimate: Index = 4096
    """Of their number. It chooses the digits of a sort, and its threads."""

    @staticmethod
    def of(tensor: Value) -> "Entries":
        encoding = encoding_of(tensor.type)
        assert encoding is not None and encoding.axes is not None
        may_repeat = encoding.may_scatter_repeats
        is_sorted = not may_repeat and all(level.ordered for level in encoding.levels)
        order = encoding.axes if is_sorted else ()
        is_narrow = encoding.position_width == encoding.coordinate_width == 32
        # Else the positions' width says nothing about the number of entries.
        width = 32 if is_narrow and encoding.is_packed and not encoding.pads else 0
        of = ir.RankedTensorType(tensor.type)
        count = emit("sparse_tensor.number_of_entries", tensor)
        walk = _Walk(tensor, encoding.axes, encoding.levels[0].ordered)
        return Entries(walk, of, shape_of(tensor), order, may_repeat, width, count)


@dataclass(frozen=True)
class _Walk:
    """The `each` of a stored tensor. Threads can share it, by windows on an ordered first level."""

    tensor: Value
    axes: tuple[Axis, ...]
    can_be_cut: bool

    def __call__(self, visit: Visit, window: Window | None = None) -> None:
        def body(_: Values, by_level: Values, iterator: Value) -> Values:
            visit(_by_dimension(self.axes, by_level), emit(EXTRACT_VALUE, self.tensor, iterator))
            return []

        levels = range(len(self.axes))
        iterate(Space(self.tensor, levels, window=window), levels, [], body)


def sorted_tensor(
    entries: Entries, axes: Sequence[Axis], has_dense_top: bool, team: Team = ALONE
) -> Value:
    """The entries in COO, or in COO below one dense level, which for a matrix is CSR or CSC.

    Without a dense level, time and memory do not grow with the sizes of the dimensions.
    """
    dense = int(has_dense_top and len(axes) > 1)  # The number of dense levels.
    sizes = [axis_size(axis, entries.shape[axis.dimension]) for axis in axes]
    for size in sizes[dense:]:
        require_width(ix.sub(ix.maximum(size, 1), 1), entries.width, "coordinates")
    number = ix.of_width(entries.width)
    types = [*[number] * len(axes), entries.tensor.element_type]
    table: Table | None = None

    def sort_by(key: Key, target: Callable[[Value], Table]) -> tuple[Value, Table]:
        if table is None:
            return counting_sort(*_shared(entries, axes, team, key), key, number, target)
        workers = team.workers(table.count, key)
        return counting_sort(table.shared_by(workers), workers, key, number, target)

    if levels := range(dense, _unsorted_levels(entries.order, axes)):
        indices = [Digits(level, sizes[level], entries.estimate) for level in reversed(levels)]
        radix = RadixSort(indices, types)
        sort_by(indices[0].key(0), radix.start)
        table = radix.finish(team)
    if dense or table is None:
        key = Key(lambda record: record[0], sizes[0]) if dense else Key(lambda _: 0, 1)
        positions, table = sort_by(key, functools.partial(Table.allocate, types[dense:]))
    else:
        positions = allocate([ix.value(2)], number)
        ix.store(0, positions, [0])
        ix.store(table.count, positions, [1])
    encoding = _encoding(axes, dense, entries)
    tensor = sparse_type(entries.tensor.shape, entries.tensor.element_type, encoding)
    lengths = [ix.add(sizes[0], 1) if dense else 2, *[table.count] * len(table.columns)]
    return assemble(tensor, ix.values(sizes), [positions, *table.columns], lengths)


def _shared(entries: Entries, axes: Sequence[Axis], team: Team, key: Key) -> tuple[Share, Index]:
    """The entries as records, with a coordinate for each of `axes`, and how many share them."""

    def as_record(take: Take) -> Visit:
        return lambda at, value: take([*(split(axis, at[axis.dimension]) for axis in axes), value])

    walk = entries.each
    if team.threads == 1 or not (isinstance(walk, _Walk) and walk.can_be_cut):
        return lambda _, take: walk(as_record(take)), 1
    workers, top = team.workers(entries.estimate, key), walk.axes[0]
    cuts = Cuts(axis_size(top, entries.shape[top.dimension]), walk.tensor, workers)
    return lambda worker, take: walk(as_record(take), cuts.window(worker)), workers


def _unsorted_levels(given: Sequence[Axis], wanted: Sequence[Axis]) -> int:
    """How many leading levels to sort by, so that the order given settles the ties."""
    return next(
        count
        for count in range(len(wanted) + 1)
        if count == len(wanted) or _among_ties(given, wanted[:count]) == _joined(wanted[count:])
    )


def _among_ties(order: Sequence[Axis], equal: Sequence[Axis]) -> list[Axis]:
    """What is left of an order among entries that are equal along some axes."""
    return _joined([each for each in order if not {each, Axis(each.dimension)} & {*equal}])


def _joined(order: Sequence[Axis]) -> list[Axis]:
    """A block and then the place in it are in the order of the whole dimension."""
    axes: list[Axis] = []
    for axis in order:
        if axis.within_block and axes[-1:] == [Axis(axis.dimension, axis.block)]:
            axes[-1] = Axis(axis.dimension)
        else:
            axes.append(axis)
    return axes


def _encoding(axes: Sequence[Axis], dense: int, entries: Entries) -> Encoding:
    top = nested_levels(axes[:dense], [True] * dense)
    below = listed_levels(axes[dense:], is_unique=not entries.may_repeat)
    return Encoding((*top, *below), entries.width, entries.width)


def _by_dimension(axes: Sequence[Axis], by_level: Values) -> Values:
    coordinates = dict(zip(axes, by_level, strict=True))
    return [
        joined(coordinates, dimension) for dimension in sorted({axis.dimension for axis in axes})
    ]
