"""Builds the loops of a planned kernel, one variable at a time, and the body inside them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, emit
from passloom_plugin.core.control import branch, for_loop, negate
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.requests import THREAD_LOOP, refusal
from passloom_plugin.formats.assembly import buffers_of
from passloom_plugin.formats.axes import Coordinates, axis_size, joined
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, POSITION, Space, coiterate, iterate
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.sparsify import scalar
from passloom_plugin.sparse.sparsify.dense import DenseInput, loop_sizes
from passloom_plugin.sparse.sparsify.expression import (
    Element,
    Expression,
    Invariant,
    LoopIndex,
    nodes_of,
)
from passloom_plugin.sparse.sparsify.factoring import Factored
from passloom_plugin.sparse.sparsify.lattice import Present
from passloom_plugin.sparse.sparsify.plan import Plan, Walker
from passloom_plugin.sparse.sparsify.ranges import Range, common, solve, whole_ranges


@dataclass(frozen=True)
class Point:
    """What the enclosing loops have fixed."""

    iterators: Mapping[int, Value | None]
    """For each operand that is still present, its iterator; None above its first level."""
    coordinates: Coordinates = field(default_factory=dict)
    elements: Mapping[int, Value] = field(default_factory=dict)
    """The operands' elements that have been read already."""
    looked_up: Mapping[int, Callable[[Coordinates], Value]] = field(default_factory=dict)
    """How to read the operands whose row has been spread out in a workspace."""
    tiles: Mapping[Axis, Window] = field(default_factory=dict)
    """The current tile of each loop whose loop over tiles has begun."""

    @property
    def depth(self) -> int:
        return len(self.coordinates)

    @property
    def present(self) -> Present:
        return frozenset(self.iterators)

    def without(self, operand: int | None) -> "Point":
        return replace(self, iterators={n: it for n, it in self.iterators.items() if n != operand})


Body = Callable[[Point, Values], Values]


class LoopNest:
    def __init__(self, plan: Plan) -> None:
        plan.check_tiles()
        self.plan = plan
        self.sizes = loop_sizes(plan.kernel)
        self._ranges = whole_ranges(plan.order, self.sizes, plan.kernel.equations)
        self.root = Point(dict.fromkeys(sorted(plan.algebra.all_present)))
        inputs = {n: each for n, each in enumerate(plan.kernel.inputs) if not each.encoding}
        self._dense = {n: DenseInput(each) for n, each in inputs.items() if each.rides_on is None}
        self._riding = {n: buffers_of(inputs[n].value)[-1] for n in inputs if n not in self._dense}

    def size(self, variable: Axis) -> Index:
        """A quotient has none of its own, and counts as 1."""
        numbering = self.plan.numberings.get(variable.dimension)
        size = numbering.size if numbering else self.sizes.get(variable.dimension, 1)
        return axis_size(variable, size)

    def bounds(self, point: Point, variable: Axis) -> tuple[Index, Index]:
        return point.tiles.get(variable) or (0, self.size(variable))

    def next_tiled(self, point: Point) -> Axis | None:
        """The variable of the next loop, if that is a loop over tiles. They come first."""
        return next((each for each in self.plan.tiled if each not in point.tiles), None)

    def loop(
        self,
        point: Point,
        carried: Values,
        body: Body,
        known: facts.Facts | None = None,
        *,
        points: list[Present] | None = None,
        window: Window | None = None,
    ) -> Values:
        """The next loop. It visits the `points` of its lattice, at the coordinates in `window`."""
        plan, tiled = self.plan, self.next_tiled(point)
        variable = tiled or self.plan.order[point.depth]
        if known is not None and variable not in point.tiles:
            known = known | self._threads(variable, known)
        if tiled:
            return self._over_tiles(point, tiled, carried, body, known)
        window = window or point.tiles.get(variable)
        walkers = self.plan.walkers(point.depth, point.present)
        points = self.plan.points(point.depth, point.present) if points is None else points
        if not points:
            return carried
        if plan.confining(point.depth):
            first, last = self._range(point, window)
            if not (walkers or facts.THREADED in (known or {})):
                if plan.is_settled(point.depth):
                    return self._once(point, carried, body, first, last)
                known = known if plan.for_gpu else None  # It is too short for tiles.
            window = Window(ix.value(first), ix.signed_maximum(first, ix.add(last, 1)))

        def enter(carried: Values, coordinate: Value, found: dict[int, Value]) -> Values:
            iterators = dict(point.iterators)
            for number, walker in enumerate(walkers):
                if number in found:
                    iterators[walker.operand] = found[number]
                else:
                    del iterators[walker.operand]
            coordinates = {**point.coordinates, variable: coordinate}
            return body(replace(point, iterators=iterators, coordinates=coordinates), carried)

        if not walkers:
            start, stop = window or (0, self.size(variable))
            return for_loop(
                start, stop, carried, lambda at, own: enter(own, at, {}), attributes=known
            )
        spaces = [replace(self._space(point, walker), window=window) for walker in walkers]
        if len(walkers) == len(points) == 1:
            loop = iterate(spaces[0], [0], carried, lambda own, at, it: enter(own, at[0], {0: it}))
        else:
            cases = [
                frozenset(n for n, walker in enumerate(walkers) if walker.operand in present)
                for present in points
            ]
            if frozenset() in cases:
                # MLIR prints a case without iterators in a form that it cannot parse.
                cases = [case | {len(spaces)} for case in cases]
                spaces.append(replace(Space.of_all_coordinates(self.size(variable)), window=window))
            loop = coiterate(spaces, cases, carried, enter)
            facts.state(loop, {facts.SAME_SIZE: ir.UnitAttr.get()})
        facts.state(loop, known or {})
        return list(loop.results)

    def reduce(self, point: Point, total: Value) -> Value:
        """The innermost reductions, which keep the element in a register."""
        plan = self.plan
        if point.depth == len(plan.order):
            return self.compute(point, total)
        known = {facts.REDUCE: ir.StringAttr.get(plan.combiner)} if plan.combiner else {}

        def inner(point: Point, carried: Values) -> Values:
            return [self.reduce(point, carried[0])]

        if self.next_tiled(point):
            return self.loop(point, [total], inner, dict(known))[0]
        if factored := self._factored(point):
            return self._reduce_factored(point, total, factored, dict(known))
        points = plan.points(point.depth, point.present)
        may_skip = frozenset() in points and not plan.kernel.equations
        if may_skip and plan.algebra.one_visit_covers_absence():
            points.remove(frozenset())
            (total,) = self.loop(point, [total], inner, dict(known), points=points)
            return self._visit_absence_once(point, total, points)
        return self.loop(point, [total], inner, dict(known))[0]

    def count(self, point: Point, walker: Walker) -> Value:
        """The number of coordinates that a level has under `point`."""
        space = self._space(point, walker)
        return iterate(space, [], [ix.value(0)], lambda n, *_: [ix.value(ix.add(n[0], 1))]).result

    def compute(
        self, point: Point, accumulator: Value | None, root: Expression | None = None
    ) -> Value:
        """The body, or the part of it that `root` is, with all coordinates fixed."""

        def leaf(node: Expression) -> Value:
            if isinstance(node, LoopIndex):
                index = joined(point.coordinates, node.loop)
                numbering = self.plan.numberings.get(node.loop)
                return numbering.index(index) if numbering else index
            if isinstance(node, Element):
                return self.element(point, node.operand)
            assert accumulator is not None
            return accumulator

        root = root or self.plan.algebra.body(point.present)
        # Only a reduction gives leave to round otherwise.
        is_loose = self.plan.reassociate and bool(self.plan.kernel.reductions)
        return scalar.build(root, leaf, is_loose)

    def with_elements(self, point: Point) -> Point:
        """Reads the elements that are fixed by now. LLVM cannot move them past a loop's stores."""
        open_loops = {None, *(each.dimension for each in self.plan.order[point.depth :])}
        # A mask whose values do not matter may have no iterator on its last level.
        nodes = nodes_of(self.plan.algebra.body(point.present))
        read = {node.operand for node in nodes if isinstance(node, Element)}
        elements = {
            number: self.element(point, number)
            for number, operand in enumerate(self.plan.kernel.inputs)
            if open_loops.isdisjoint(operand.dimensions)
            if operand.encoding is None or number in read
        }
        return replace(point, elements=elements)

    def element(self, point: Point, operand: int) -> Value:
        if operand in point.elements:
            return point.elements[operand]
        if operand in point.looked_up:
            return point.looked_up[operand](point.coordinates)
        if operand in self._riding:
            rider = self.plan.kernel.inputs[operand]
            pattern = rider.rides_on
            assert pattern is not None
            variables = replace(rider, rides_on=None).variables
            below = variables[len(self.plan.operands[pattern].variables) :]
            return emit("memref.load", self._riding[operand], self.position(point, pattern, below))
        if (iterator := point.iterators.get(operand)) is None:
            return self._dense[operand].load(point.coordinates)
        return emit(EXTRACT_VALUE, self.plan.operands[operand].value, iterator)

    def position(self, point: Point, operand: int, below: Sequence[Axis]) -> Value:
        """That of an operand's entry, if it had the dense levels `below` under its own."""
        iterator = point.iterators[operand]
        assert iterator is not None
        position: Index = emit(POSITION, iterator, to=ir.IndexType.get())
        for variable in below:
            position = ix.add(ix.mul(position, self.size(variable)), point.coordinates[variable])
        return ix.value(position)

    def _range(self, point: Point, window: Window | None) -> Range:
        """What the equations leave to the next loop."""
        variable = self.plan.order[point.depth]
        tiles = {**point.tiles, **({variable: window} if window else {})}
        ranges = self._ranges | {each: (t.start, ix.sub(t.stop, 1)) for each, t in tiles.items()}
        ranges |= {each: (at, at) for each, at in point.coordinates.items()}
        solutions = [solve(each, variable, ranges) for each in self.plan.confining(point.depth)]
        if self.plan.has_one_value(point.depth) and not window:
            return solutions[0][0], solutions[0][0]
        return common([ranges[variable], *solutions])

    def _once(self, point: Point, carried: Values, body: Body, first: Index, last: Index) -> Values:
        """In place of a loop that has one iteration at most."""
        coordinates = {**point.coordinates, self.plan.order[point.depth]: ix.value(first)}
        return branch(
            first is last or negate(ix.signed_less(last, first)),
            [each.type for each in carried],
            lambda: body(replace(point, coordinates=coordinates), carried),
            lambda: carried,
        )

    def _over_tiles(
        self, point: Point, variable: Axis, carried: Values, body: Body, known: facts.Facts | None
    ) -> Values:
        size, step = self.size(variable), self.plan.kernel.request.tile_sizes[variable.dimension]

        def tile(start: Value, own: Values) -> Values:
            stop = ix.value(ix.add(start, ix.minimum(step, ix.sub(size, start))))
            return body(replace(point, tiles={**point.tiles, variable: Window(start, stop)}), own)

        return for_loop(0, size, carried, tile, step=step, attributes=known)

    def _threads(self, variable: Axis, known: facts.Facts) -> facts.Facts:
        """The mark of the loop that is to get the threads. A sparse result has its own workers."""
        kernel, loop = self.plan.kernel, variable.dimension
        if loop != kernel.request.thread_loop or variable.within_block or kernel.output.encoding:
            return {}
        if known.keys() & {facts.PARALLEL, facts.REDUCE, facts.SCATTER}:
            return {facts.THREADED: ir.UnitAttr.get()}
        if not kernel.is_reduction(variable):
            reason = "may meet a coordinate twice, so threads would write to the same elements"
        elif not self.plan.combiner:
            reason = f"is a reduction, and {self.plan.why_in_order}"
        else:
            reason = "is a reduction around a loop over the result, so threads would add to the "
            reason += "same elements"
        raise refusal(kernel.op, THREAD_LOOP, f"loop {loop} {reason}")

    def _factored(self, point: Point) -> Factored | None:
        """For an innermost sum that walks at most one level, and has one case."""
        plan, loop = self.plan, self.plan.order[point.depth].dimension
        if point.depth + 1 < len(plan.order) or not plan.combiner or plan.confining(point.depth):
            return None
        walkers = plan.walkers(point.depth, point.present)
        if len(walkers) > 1 or plan.points(point.depth, point.present) != [point.present]:
            return None

        def varies(factor: Expression) -> bool:
            return any(
                (isinstance(node, LoopIndex) and node.loop == loop)
                or (
                    isinstance(node, Element)
                    and {loop, None} & {*plan.kernel.inputs[node.operand].dimensions}
                )
                for node in nodes_of(factor)
            )

        return Factored.of(plan.algebra.body(point.present), varies)

    def _reduce_factored(
        self, point: Point, total: Value, factored: Factored, known: facts.Facts
    ) -> Value:
        def add_terms() -> Values:
            start = constant(total.type, -0.0)
            (partial,) = self.loop(
                point, [start], lambda at, own: [self.compute(at, own[0], factored.inner)], known
            )
            return [self.compute(point, total, factored.outer(Invariant(partial.type, partial)))]

        # An empty sum must annihilate the shared factors, even if they are inf or NaN.
        walkers = self.plan.walkers(point.depth, point.present)
        terms = (
            self.count(point, walkers[0]) if walkers else self.size(self.plan.order[point.depth])
        )
        return branch(ix.less(0, terms), [total.type], add_terms, lambda: [total])[0]

    def _visit_absence_once(self, point: Point, total: Value, visited: list[Present]) -> Value:
        """Keeps a reduction such as a row's maximum linear in the number of stored entries."""
        variable, *inner = self.plan.order[point.depth :]
        (count,) = self.loop(
            point, [ix.value(0)], lambda _, n: [ix.value(ix.add(n[0], 1))], points=visited
        )
        lacking = functools.reduce(
            ix.minimum, map(self.size, inner), ix.sub(self.size(variable), count)
        )
        return branch(
            ix.less(0, lacking),
            [total.type],
            lambda: [self.compute(Point({}), total)],
            lambda: [total],
        )[0]

    def _space(self, point: Point, walker: Walker) -> Space:
        levels = range(walker.number, walker.number + 1)
        tensor = self.plan.operands[walker.operand].value
        return Space(tensor, levels, point.iterators[walker.operand])
