"""Takes a part out of a sparse tensor, or puts one into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, emit, summed
from passloom_plugin.core.control import Condition, all_of, branch, for_each, negate, require, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.formats.assembly import shape_of
from passloom_plugin.formats.axes import axes_of, joined
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, Space, iterate
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.sorting import Entries, Visit
from passloom_plugin.sparse.streams.dense import Step

Bounds = Sequence[tuple[Index, Index] | None]
"""For each dimension, where the indices of interest start and stop; None for all of them."""


@dataclass(frozen=True)
class Progression:
    """The indices that a slice takes in one dimension. The stride may be negative or zero."""

    offset: Index
    size: Index
    stride: Index

    @property
    def rises(self) -> bool:
        return isinstance(self.stride, int) and self.stride > 0

    @property
    def may_stall(self) -> bool:
        return not isinstance(self.stride, int) or self.stride == 0

    def at(self, place: Index) -> Index:
        return ix.add(self.offset, ix.mul(place, self.stride))

    def bounds(self) -> tuple[Index, Index]:
        first, last = self.offset, self.at(ix.sub(ix.maximum(self.size, 1), 1))
        if not self.rises:
            first, last = ix.minimum(first, last), ix.maximum(first, last)
        return first, ix.add(last, 1)

    def find(self, index: Value) -> tuple[Value, Condition]:
        """The first place that takes `index`, and whether there is one."""
        distance, step = ix.sub(index, self.offset), self.stride
        if not self.rises:
            falls = ix.signed_less(self.stride, 0)
            distance, step = (ix.select(falls, ix.sub(0, each), each) for each in (distance, step))
        # A negative distance is a huge unsigned one, and so is its place.
        place = ix.value(ix.div(distance, ix.maximum(step, 1)))
        is_exact = ix.is_int(step, 1) or ix.equal(ix.mul(place, step), distance)
        return place, all_of([is_exact, ix.less(place, self.size)])


def progressions_of(op: AnyOp) -> list[Progression]:
    dynamic = (each for each in op.operands if isinstance(each.type, ir.IndexType))
    lists = [ix.mixed(op, f"static_{name}", dynamic) for name in ("offsets", "sizes", "strides")]
    return [
        Progression(offset, size, stride if (known := ix.known(stride)) is None else known)
        for offset, size, stride in zip(*lists, strict=True)
    ]


def sliced(op: AnyOp) -> Entries:
    """For `tensor.extract_slice`. It visits only the rows that the slice spans."""
    tensor, taken = op.operands[0], progressions_of(op)
    source, result = Entries.of(tensor), ir.RankedTensorType(op.result.type)
    kept = _kept_dimensions(taken, result)
    bounds = [
        None if (each.offset, each.size, each.stride) == (0, size, 1) else each.bounds()
        for each, size in zip(taken, source.shape, strict=True)
    ]

    def each(visit: Visit) -> None:
        def step(at: Values, value: Value, _: Values) -> Values:
            places, hits = zip(*map(Progression.find, taken, at), strict=True)

            def found(new: Values) -> None:
                visit([new[dimension] for dimension in kept], value)

            when(all_of(hits), lambda: _each_repeat(taken, places, found, []))
            return []

        _walk_within(tensor, bounds, [], step)

    is_sorted = all(taken[at].rises for at in kept) and all(x.block == 1 for x in source.order)
    order = [Axis(kept.index(x.dimension)) for x in source.order if x.dimension in kept]
    return replace(
        source,
        each=each,
        tensor=result,
        shape=[taken[at].size for at in kept],
        order=tuple(dict.fromkeys(order)) if is_sorted else (),
        width=0 if any(each.may_stall for each in taken) else source.width,
    )


def _each_repeat(
    taken: Sequence[Progression], first: Sequence[Value], body: Callable[[Values], None], at: Values
) -> None:
    """A stride of zero takes one index at every place."""
    if len(at) == len(taken):
        return body(at)
    own, place = taken[len(at)], first[len(at)]
    if not own.may_stall:
        return _each_repeat(taken, first, body, [*at, place])
    stop = ix.select(ix.equal(own.stride, 0), own.size, ix.add(place, 1))
    return for_each(place, stop, lambda each: _each_repeat(taken, first, body, [*at, each]))


def with_part(op: AnyOp, part: Entries, whole: Entries) -> Entries:
    """For `tensor.insert_slice`."""
    taken = progressions_of(op)
    kept = _kept_dimensions(taken, part.tensor)

    def each(visit: Visit) -> None:
        def keep(at: Values, value: Value) -> None:
            is_covered = all_of([hit for _, hit in map(Progression.find, taken, at)])
            when(negate(is_covered), lambda: visit(at, value))

        def put(at: Values, value: Value) -> None:
            places = dict(zip(kept, at, strict=True))
            visit(ix.values([own.at(places.get(n, 0)) for n, own in enumerate(taken)]), value)

        whole.each(keep)
        part.each(put)

    may_repeat = whole.may_repeat or part.may_repeat or any(each.may_stall for each in taken)
    return replace(whole, each=each, order=(), may_repeat=may_repeat, width=0)


def element_at(tensor: Value, indices: Values) -> Value:
    """For `tensor.extract`. An ordered level is searched, and any other scanned."""
    encoding = encoding_of(tensor.type)
    assert encoding is not None

    def step(at: Values, value: Value, carried: Values) -> Values:
        is_wanted = all_of(list(map(ix.equal, at, indices)))
        total = summed(carried[0], value) if encoding.may_scatter_repeats else value
        return branch(is_wanted, [value.type], lambda: [total], lambda: carried)

    for at, (index, size) in enumerate(zip(indices, shape_of(tensor), strict=True)):
        require(ix.less(index, size), f"'tensor.extract' needs its index below dimension {at}")
    zero = constant(ir.ShapedType(tensor.type).element_type, 0)
    return _walk_within(tensor, [(each, ix.add(each, 1)) for each in indices], [zero], step)[0]


def _walk_within(tensor: Value, bounds: Bounds, carried: Values, step: Step) -> Values:
    """Visits the entries within the bounds, and maybe others that share a block with those."""
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    axes = axes_of(encoding)
    windows = [_window(axis, bounds[axis.dimension]) for axis in axes]

    def descend(above: Values, parent: Value | None, carried: Values) -> Values:
        if (level := len(above)) == len(axes):
            assert parent is not None
            at = [joined(dict(zip(axes, above, strict=True)), n) for n in range(len(bounds))]
            return step(at, emit(EXTRACT_VALUE, tensor, parent), carried)
        loop = iterate(
            Space(tensor, range(level, level + 1), parent, windows[level]),
            [0],
            carried,
            lambda values, own, iterator: descend([*above, *own], iterator, values),
        )
        return list(loop.results)

    return descend([], None, carried)


def _window(axis: Axis, bounds: tuple[Index, Index] | None) -> Window | None:
    if bounds is None or axis.within_block:
        return None
    start, stop = bounds
    return Window(*ix.values([ix.div(start, axis.block), ix.ceil_div(stop, axis.block)]))


def _kept_dimensions(taken: Sequence[Progression], part: ir.RankedTensorType) -> list[int]:
    """The type of a slice may leave out those whose size is a static 1."""
    kept: list[int] = []
    for dimension, each in enumerate(taken):
        if not ix.is_int(each.size, 1) or part.shape[len(kept) : len(kept) + 1] == [1]:
            kept.append(dimension)
    return kept
