"""Sparse tensors, stored level by level in the buffers that MLIR's sparse dialect defines.

A position numbers the stored entries of one level. Each format says which positions lie under a
position of the level above, and what the coordinate at a position is.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from passloom.check.interpreter.arrays import Array, Point, filled
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.scalars import INDEX, Integer
from passloom.check.interpreter.types import Type
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.levels import BATCH, DENSE, LOOSE_COMPRESSED, SINGLETON

Entry = tuple[Point, Any]
"""Coordinates, and the value there."""


class StoredField(NamedTuple):
    """One of a tensor's buffers: its positions or its coordinates at a level, or its values."""

    kind: str
    level: int | None = None


VALUES = StoredField("values")


class Node(NamedTuple):
    """A place in the tree of levels: one position, or a run of them that share a coordinate."""

    batch: Point = ()
    """The coordinates of the batch levels above, which choose among sets of buffers."""
    positions: Sequence[int] = (0,)


ROOT = Node()


def sharers(encoding: Encoding, level: int) -> list[int]:
    """The levels whose coordinates are interleaved with those of `level`, itself included."""
    levels = encoding.levels
    joins = [each.format == SINGLETON and not each.soa for each in levels] + [False]
    first, last = level, level
    while first > 0 and joins[first]:
        first -= 1
    while joins[last + 1]:
        last += 1
    return list(range(first, last + 1)) if levels[first].has_positions else [level]


@functools.cache
def fields_of(encoding: Encoding) -> tuple[StoredField, ...]:
    """In the order in which `sparse_tensor.assemble` takes them."""
    fields = []
    for number, level in enumerate(encoding.levels):
        if level.has_positions:
            fields.append(StoredField("positions", number))
        if not level.is_full and sharers(encoding, number)[0] == number:
            fields.append(StoredField("coordinates", number))
    return (*fields, VALUES)


@functools.cache
def axes_of(encoding: Encoding) -> tuple[Axis, ...]:
    if encoding.axes is None:
        raise NotCoveredError("a level map is neither a permutation nor a blocking")
    return encoding.axes


def index_type(encoding: Encoding, kind: str) -> Integer:
    width = encoding.position_width if kind == "positions" else encoding.coordinate_width
    return _integer(width)


@functools.cache
def _integer(width: int) -> Integer:
    return Integer(width) if width else INDEX


def level_sizes(axes: Sequence[Axis], shape: Sequence[int]) -> Point:
    if any(shape[axis.dimension] % axis.block for axis in axes):
        raise UndefinedBehaviourError(f"the shape {tuple(shape)} is not made of whole blocks")
    return tuple(axis.size(shape) for axis in axes)


def shape_of_levels(encoding: Encoding, sizes: Sequence[int]) -> Point:
    pairs = list(zip(axes_of(encoding), sizes, strict=True))
    dimensions = sorted({axis.dimension for axis, _ in pairs})
    return tuple(
        math.prod(size for axis, size in pairs if axis.dimension == each) for each in dimensions
    )


def to_levels(axes: Sequence[Axis], point: Sequence[int]) -> Point:
    return tuple([divmod(point[axis.dimension], axis.block)[axis.within_block] for axis in axes])


def to_dimensions(axes: Sequence[Axis], coordinates: Sequence[int]) -> Point:
    point: dict[int, int] = {}
    for axis, coordinate in zip(axes, coordinates, strict=True):
        part = coordinate if axis.within_block else coordinate * axis.block
        point[axis.dimension] = point.get(axis.dimension, 0) + part
    return tuple(point[dimension] for dimension in range(len(point)))


def add(of: Type, left: Any, right: Any) -> Any:
    """Entries that are stored more than once stand for their sum."""
    if Poison in (type(left), type(right)):
        return left if type(left) is Poison else right
    return left | right if of.width == 1 else of.fit(left + right)


class SliceOrigin(NamedTuple):
    source: "StoredTensor"
    offsets: Sequence[int]
    strides: Sequence[int]


@dataclass(eq=False)
class StoredTensor:
    """The value of a sparse tensor."""

    encoding: Encoding
    element: Type
    shape: Point
    buffers: dict[StoredField, View]
    """Each is cut to its size in use, and has a leading dimension for each batch level."""
    inserted: tuple[Entry, ...] = ()
    """Entries that `sparse_tensor.load` has yet to add."""
    packed: Callable[[], list[Array]] | None = None
    """For an argument of a `#loom.format`, it gives the numbers in the format's own buffers."""
    origin: SliceOrigin | None = None
    """What it was cut from. With a slice encoding, it is a view of that."""
    axes: tuple[Axis, ...] = field(init=False)
    sizes: Point = field(init=False)

    def __post_init__(self) -> None:
        self.axes = axes_of(self.encoding)
        self.sizes = level_sizes(self.axes, self.shape)

    @property
    def owner(self) -> "StoredTensor":
        """The tensor whose buffers a program sees. A slice has none of its own."""
        return self.origin.source.owner if self.origin and self.encoding.is_slice else self

    def coordinates(self, level: int) -> View:
        """The coordinates of one level, picked out from any that share their buffer."""
        group = sharers(self.encoding, level)
        whole = self.buffers[StoredField("coordinates", group[0])]
        if len(group) == 1:
            return whole
        *batch, length = whole.shape
        return View(
            whole.buffer,
            whole.offset + group.index(level) * whole.strides[-1],
            (*batch, length // len(group)),
            (*whole.strides[:-1], whole.strides[-1] * len(group)),
        )

    def positions_under(self, level: int, batch: Point, parent: int) -> range:
        traits = self.encoding.levels[level]
        if not traits.has_positions:
            count = self.sizes[level] if traits.is_full else traits.stored_per_block or 1
            return range(parent * count, (parent + 1) * count)
        at = 2 * parent if traits.format == LOOSE_COMPRESSED else parent
        positions, of = self.buffers[StoredField("positions", level)], self._index_type("positions")
        begin, end = (of.to_bits(defined(positions[*batch, each])) for each in (at, at + 1))
        if begin > end:
            raise UndefinedBehaviourError(
                f"the positions of level {level} fall from {begin} to {end}"
            )
        return range(begin, end)

    def children(self, level: int, parent: Node) -> Iterator[tuple[int, Node]]:
        """The coordinates under a node of the level above, in storage order.

        On a non-unique level, a run of positions with the same coordinate is one child.
        """
        traits, batch = self.encoding.levels[level], parent.batch
        if traits.format == BATCH:
            yield from ((each, Node((*batch, each))) for each in range(self.sizes[level]))
            return
        spans = [self.positions_under(level, batch, each) for each in parent.positions]
        if traits.format == DENSE:
            for span in spans:
                yield from ((each, Node(batch, (at,))) for each, at in enumerate(span))
            return
        if traits.format == SINGLETON and spans:
            spans = [range(spans[0].start, spans[-1].stop)]
        stored, of = self.coordinates(level), self._index_type("coordinates")

        def coordinate(position: int) -> int:
            return of.to_bits(defined(stored[*batch, position]))

        for span in spans:
            if traits.unique:
                yield from ((coordinate(at), Node(batch, (at,))) for at in span)
            else:
                runs = itertools.groupby(span, coordinate)
                yield from ((each, Node(batch, tuple(run))) for each, run in runs)

    def descendants(self, levels: range, parent: Node = ROOT) -> Iterator[tuple[Point, Node]]:
        """The nodes at the last of `levels`, with their coordinates at all of them."""
        for coordinate, child in self.children(levels[0], parent):
            if len(levels) == 1:
                yield (coordinate,), child
            else:
                for below, node in self.descendants(levels[1:], child):
                    yield (coordinate, *below), node

    def values_at(self, leaf: Node) -> list[Any]:
        return [self.buffers[VALUES][*leaf.batch, position] for position in leaf.positions]

    def value_at(self, leaf: Node) -> Any:
        return functools.reduce(functools.partial(add, self.element), self.values_at(leaf))

    def entries(self) -> list[Entry]:
        """Every stored value, in storage order, by its coordinates in the dimensions."""
        if self.inserted:
            raise UndefinedBehaviourError("the tensor is read before 'sparse_tensor.load'")
        return [
            (to_dimensions(self.axes, coordinates), value)
            for coordinates, leaf in self.descendants(range(len(self.sizes)))
            for value in self.values_at(leaf)
        ]

    def by_point(self) -> dict[Point, Any]:
        return summed(self.element, self.entries())

    def to_dense(self) -> Array:
        dense = filled(self.shape, self.element.zero)
        for point, value in self.by_point().items():
            dense[point] = value
        return dense

    def check(self, level: int = 0, parent: Node = ROOT) -> None:
        """Buffers that break their format's promises make a tensor with no meaning."""
        if level == len(self.sizes):
            self.values_at(parent)
            return
        # Only a singleton level makes promises about a whole run of parents.
        is_singleton = self.encoding.levels[level].format == SINGLETON
        parents = [Node(parent.batch, (each,)) for each in parent.positions]
        for each in [parent] if is_singleton else parents:
            children = list(self.children(level, each))
            self._check_siblings(level, [coordinate for coordinate, _ in children])
            for _, child in children:
                self.check(level + 1, child)

    def _check_siblings(self, level: int, coordinates: list[int]) -> None:
        traits, size = self.encoding.levels[level], self.sizes[level]
        if max(coordinates, default=-1) >= size:
            fault = f"are not all below its size {size}"
        elif traits.unique and len(set(coordinates)) < len(coordinates):
            fault = "repeat, though it is unique"
        elif traits.ordered and coordinates != sorted(coordinates):
            fault = "are not sorted, though it is ordered"
        else:
            return
        raise UndefinedBehaviourError(f"the coordinates {coordinates} of level {level} {fault}")

    def _index_type(self, kind: str) -> Integer:
        return index_type(self.encoding, kind)


def summed(element: Type, entries: Sequence[Entry]) -> dict[Point, Any]:
    total: dict[Point, Any] = {}
    for point, value in entries:
        total[point] = add(element, total[point], value) if point in total else value
    return total
