"""The ways in which the innermost loops give a sparse result its entries."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, is_nonzero
from passloom_plugin.core.control import Condition, as_value, branch, seldom
from passloom_plugin.core.indices import Index
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, Space, iterate
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.results.appending import Counter, Update, Writing
from passloom_plugin.sparse.results.scratch import Scratch
from passloom_plugin.sparse.results.workspace import Marks, Workspace
from passloom_plugin.sparse.sparsify.dense import blank_element
from passloom_plugin.sparse.sparsify.expression import Element, Expression, KeptOrDropped, nodes_of
from passloom_plugin.sparse.sparsify.nest import Body, LoopNest, Point
from passloom_plugin.sparse.sparsify.plan import Walker

Term = Callable[[Point, Expression, Values], Values]
Loop = Callable[[Point, Values, Body], Values]

# A search for one coordinate in a row takes about as long as this many steps along it.
_STEPS_OF_A_SEARCH = 32


def most_steps(nest: LoopNest, point: Point, length: Callable[[Walker], Index]) -> Index:
    """Of the next loop: for a union its rows together, and for an intersection the shortest."""
    matters, present = nest.plan.algebra.terms.matters, point.present
    stepped = [each for each in nest.plan.walkers(point.depth, present) if not each.level.is_full]
    if matters(present.difference(each.operand for each in stepped)):
        return nest.size(nest.plan.order[point.depth])
    if needed := [each for each in stepped if not matters(present - {each.operand})]:
        return functools.reduce(ix.minimum, map(length, needed))
    return functools.reduce(ix.add, map(length, stepped), 0)


class Rows(ABC):
    """Takes over where the loops over the result's levels end."""

    def __init__(self, nest: LoopNest, workers: Index) -> None:
        self._nest, self._plan, self._algebra = nest, nest.plan, nest.plan.algebra
        self._workers, self._blank = workers, blank_element(nest.plan.kernel)
        self._last = nest.plan.result_variables[-1]

    @staticmethod
    def of(nest: LoopNest, workers: Index) -> "Rows":
        if not nest.plan.has_workspace:
            return _Direct(nest, workers)
        if nest.plan.algebra.sampler is not None:
            return _Sampled(nest, workers)
        last = nest.plan.result_encoding.levels[-1]
        return (_Sorted if last.ordered or last.is_full else _Gathered)(nest, workers)

    def prepare_count(self, worker: Index) -> None:  # noqa: B027 (most have nothing to do)
        pass

    def prepare_fill(self, worker: Index) -> None:  # noqa: B027
        pass

    @abstractmethod
    def count(self, result: Counter, worker: Index, point: Point, cursors: Values) -> Values:
        """Moves the cursors as `fill` will, with as little work as it can."""

    @abstractmethod
    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        """Appends the entries under `point`."""

    def _each_term(
        self,
        point: Point,
        carried: Values,
        term: Term,
        total: int | None = None,
        loop: Loop | None = None,
    ) -> Values:
        """Calls `term`, in the remaining loops, wherever the body does something.

        `total` is the place of the accumulator among the carried values, if it is one of them.
        """
        if point.depth < len(self._plan.order):
            return (loop or self._nest.loop)(
                self._nest.with_elements(point),
                carried,
                lambda at, own: self._each_term(at, own, term, total, loop),
            )

        def choose(node: Expression) -> Values:
            if self._algebra.is_idle(node):
                return carried
            if not isinstance(node, KeptOrDropped):
                return term(point, node, carried)
            holds = self._nest.compute(
                point, None if total is None else carried[total], node.condition
            )
            types = [value.type for value in carried]
            return branch(holds, types, lambda: choose(node.kept), lambda: choose(node.dropped))

        return choose(self._algebra.body(point.present))

    def _each_in_row(
        self,
        point: Point,
        operand: int,
        carried: Values,
        body: Callable[[Value, Value, Values], Values],
    ) -> Values:
        """Calls `body` with each coordinate and value in the last level of an operand."""
        tensor = self._plan.operands[operand].value
        loop = iterate(
            self._space(point, operand, point.depth),
            [0],
            carried,
            lambda own, at, it: body(at[0], emit(EXTRACT_VALUE, tensor, it), own),
        )
        return list(loop.results)

    def _space(self, point: Point, operand: int, level: int) -> Space:
        tensor = self._plan.operands[operand].value
        return Space(tensor, range(level, level + 1), point.iterators[operand])


class _Direct(Rows):
    """The loops reach each entry once and in order. Any reductions run inside, in a register."""

    def count(self, result: Counter, worker: Index, point: Point, cursors: Values) -> Values:
        return self._entry(result, point, cursors)

    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        return self._entry(result, point, cursors)

    def _entry(self, result: Counter, point: Point, cursors: Values) -> Values:
        def append_if(exists: Condition, value: Callable[[], Value]) -> Values:
            def append() -> Values:
                stored = value() if isinstance(result, Writing) else None
                return result.append(list(point.coordinates.values()), cursors, stored)

            return branch(exists, [cursor.type for cursor in cursors], append, lambda: cursors)

        nest, seed = self._nest, self._algebra.seed
        if not self._algebra.all_present and self._algebra.is_arithmetic:
            # With no pattern to follow, as in a conversion from a dense tensor, zeros are left out.
            value = nest.reduce(point, self._blank)
            return append_if(is_nonzero(value), lambda: value)
        if self._algebra.overwrites:
            return self._each_term(
                point,
                cursors,
                lambda at, node, _: append_if(True, lambda: nest.compute(at, None, node)),
            )
        inner = point.without(seed)
        if seed is not None and seed in point.present:
            return append_if(True, lambda: nest.reduce(inner, nest.element(point, seed)))
        return append_if(self._has_term(inner), lambda: nest.reduce(inner, self._blank))

    def _has_term(self, point: Point) -> Condition:
        reductions = range(point.depth, len(self._plan.order))
        if self._algebra.sampler is not None:
            return True
        if not self._algebra.chooses:
            left = self._plan.never_absent(reductions, point.present)
            if self._algebra.is_arithmetic and self._algebra.terms.matters(left):
                return True
            return self._each_term(point, [as_value(False)], lambda *_: [as_value(True)])[0]

        def term(point: Point, node: Expression, carried: Values) -> Values:
            return [as_value(True), self._nest.compute(point, carried[1], node)]

        return self._each_term(point, [as_value(False), self._blank], term, total=1)[0]


class _Gathered(Rows):
    """The terms come in any order. If a row may too, they gather in the result itself."""

    def __init__(self, nest: LoopNest, workers: Index) -> None:
        super().__init__(nest, workers)
        self._marks = Marks(workers, nest.size(self._last), nest.plan.result_encoding)

    def prepare_count(self, worker: Index) -> None:
        self._marks.prepare(worker)

    def prepare_fill(self, worker: Index) -> None:
        self._marks.prepare(worker)

    def count(self, result: Counter, worker: Index, point: Point, cursors: Values) -> Values:
        def mark(coordinate: Value, _: Update, cursor: Value) -> Value:
            return self._marks.count(worker, cursors[-1], coordinate, cursor)

        return self._gather(point, cursors, mark)

    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        def add(coordinate: Value, update: Update, cursor: Value) -> Value:
            def first_time() -> None:
                coordinates = [*point.coordinates.values(), coordinate]
                result.append(coordinates, [*cursors[:-1], cursor], update(self._blank))

            def again(position: Index) -> None:
                result.update(position, update)

            return self._marks.visit(worker, cursors[-1], coordinate, cursor, first_time, again)

        return self._gather(point, cursors, add)

    def _gather(
        self, point: Point, cursors: Values, add: Callable[[Value, Update, Value], Value]
    ) -> Values:
        """`add` moves the last cursor, for each entry of the seed and for each term."""

        def old(coordinate: Value, value: Value, cursor: Values) -> Values:
            return [add(coordinate, lambda _: value, cursor[0])]

        def term(point: Point, node: Expression, cursor: Values) -> Values:
            update = functools.partial(self._nest.compute, point, root=node)
            return [add(point.coordinates[self._last], update, cursor[0])]

        cursor, seed = cursors[-1:], self._algebra.seed
        if seed is not None and seed in point.present:
            cursor = self._each_in_row(point, seed, cursor, old)
        return [*cursors[:-1], *self._each_term(point.without(seed), cursor, term)]


class _Sorted(_Gathered):
    """The terms gather in a workspace, from which the row is then taken in order."""

    def __init__(self, nest: LoopNest, workers: Index) -> None:
        super().__init__(nest, workers)
        size, encoding = nest.size(self._last), nest.plan.result_encoding
        self._workspace = Workspace(workers, size, encoding, self._blank.type)

    def prepare_fill(self, worker: Index) -> None:
        super().prepare_fill(worker)
        self._workspace.prepare(worker)

    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        start, values = cursors[-1], self._workspace.values[worker]

        def add(coordinate: Value, update: Update, cursor: Value) -> Value:
            def first_time() -> None:
                self._workspace.add(worker, ix.sub(cursor, start), coordinate)
                values[coordinate] = update(self._blank)

            def again(_: Index) -> None:
                values[coordinate] = update(values[coordinate])

            return self._marks.visit(worker, start, coordinate, cursor, first_time, again)

        def take(coordinate: Value, cursors: Values) -> Values:
            coordinates = [*point.coordinates.values(), coordinate]
            return result.append(coordinates, cursors, values[coordinate])

        count = ix.sub(self._gather(point, cursors, add)[-1], start)
        return self._workspace.drain(worker, count, cursors, take)


class _Sampled(Rows):
    """The row's pattern is the sampler's. Every term is added, and the strays are never read."""

    def __init__(self, nest: LoopNest, workers: Index) -> None:
        super().__init__(nest, workers)
        assert self._algebra.sampler is not None
        self._sampler, size = self._algebra.sampler, nest.size(self._last)
        self._totals = Scratch(workers, size, self._blank.type)
        nodes = (
            node for case in self._algebra.cases for node in nodes_of(self._algebra.body(case))
        )
        is_read = any(isinstance(node, Element) and node.operand == self._sampler for node in nodes)
        element: ir.Type = self._plan.operands[self._sampler].element_type
        self._samples = Scratch(workers, size, element) if is_read else None

    def prepare_fill(self, worker: Index) -> None:
        for scratch in filter(None, (self._totals, self._samples)):
            scratch[worker].clear()

    def count(self, result: Counter, worker: Index, point: Point, cursors: Values) -> Values:
        return self._each_in_row(
            point, self._sampler, cursors, lambda *entry: result.append([], entry[2], None)
        )

    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        totals, seed = self._totals[worker], self._algebra.seed
        samples = self._samples[worker] if self._samples else None

        def start(coordinate: Value, sample: Value, _: Values) -> Values:
            totals[coordinate] = self._blank if seed is None else sample
            if samples:
                samples[coordinate] = sample
            return []

        def term(point: Point, node: Expression, _: Values) -> Values:
            coordinate = point.coordinates[self._last]
            totals[coordinate] = self._nest.compute(point, totals[coordinate], node)
            return []

        def take(coordinate: Value, _: Value, cursors: Values) -> Values:
            return result.append(
                [*point.coordinates.values(), coordinate], cursors, totals[coordinate]
            )

        self._each_in_row(point, self._sampler, [], start)
        inner = point.without(seed)
        if samples:
            inner = replace(inner, looked_up={self._sampler: lambda at: samples[at[self._last]]})
        self._each_term(inner, [], term, loop=self._walk_or_search(point))
        return self._each_in_row(point, self._sampler, cursors, take)

    def _walk_or_search(self, row: Point) -> Loop:
        """A row that is far longer than the sampler's is searched for the latter's entries."""
        samples = self._space(row, self._sampler, row.depth).slot_count()
        limit = ix.mul(samples, _STEPS_OF_A_SEARCH)

        def loop(point: Point, carried: Values, body: Body) -> Values:
            def walk() -> Values:
                return self._nest.loop(point, carried, body)

            def search(coordinate: Value, *_: object) -> Values:
                window = Window(coordinate, ix.value(ix.add(coordinate, 1)))
                return self._nest.loop(point, carried, body, window=window)

            def length(walker: Walker) -> Index:
                return self._space(point, walker.operand, walker.number).slot_count()

            walkers = self._plan.walkers(point.depth, point.present)
            is_ordered = all(each.level.ordered for each in walkers)
            is_free = not self._plan.confining(point.depth)
            if self._plan.order[point.depth] != self._last or not (is_ordered and is_free):
                return walk()
            is_long = seldom(ix.less(limit, most_steps(self._nest, point, length)))
            return branch(
                is_long, [], lambda: self._each_in_row(row, self._sampler, [], search), walk
            )

        return loop
