"""Builds the loop nest of a planned kernel, one loop variable at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.sparse import facts
from passloom_plugin.sparse.encoding import Axis
from passloom_plugin.sparse.iteration.ops import EXTRACT_VALUE, Space, coiterate, iterate
from passloom_plugin.sparse.sparsify import scalar
from passloom_plugin.sparse.sparsify.dense import DenseInput, DenseOutput, loop_index, loop_sizes
from passloom_plugin.sparse.sparsify.expression import Element, Expression, LoopIndex
from passloom_plugin.sparse.sparsify.lattice import Present
from passloom_plugin.sparse.sparsify.plan import Plan, Walker


@dataclass(frozen=True)
class _Point:
    """What the enclosing loops have fixed."""

    iterators: Mapping[int, Value | None]
    """For each operand that is still present, its iterator; None above its first level."""
    coordinates: Mapping[Axis, Value] = field(default_factory=dict)
    initialized: bool = False
    """Whether the part of the result that lies under this point holds its initial value."""

    @property
    def depth(self) -> int:
        return len(self.coordinates)

    @property
    def present(self) -> Present:
        return frozenset(self.iterators)


_Body = Callable[[_Point, Values], Values]


class Emitter:
    def __init__(self, plan: Plan) -> None:
        kernel = plan.kernel
        self._plan = plan
        self._sizes = loop_sizes(kernel)
        self._dense = {
            n: DenseInput(each) for n, each in enumerate(kernel.inputs) if not each.encoding
        }
        self._output = DenseOutput(kernel, self._sizes, starts_as_zero=plan.overwrites)

    def emit(self) -> Value:
        self._update(_Point(dict.fromkeys(self._plan.all_present)), [])
        return self._output.as_tensor()

    def _update(self, point: _Point, _: Values) -> Values:
        """The loops that choose an element of the result."""
        if self._plan.only_reductions_from(point.depth):
            read = self._output.load if point.initialized else self._output.initial
            (total,) = self._reduce(point, [read(point.coordinates)])
            self._output.store(total, point.coordinates)
            return []
        if not point.initialized and not self._visits_each_element_once(point):
            self._initialize(point.coordinates)
            point = replace(point, initialized=True)
        return self._loop(point, [], self._update)

    def _reduce(self, point: _Point, carried: Values) -> Values:
        """The innermost reductions, which keep the element in a register."""
        plan = self._plan
        if point.depth == len(plan.order):
            return [self._compute(point, carried[0])]
        if len(point.present) == 1 and plan.one_visit_covers_absence():
            return self._reduce_visiting_absence_once(point, carried)
        return self._loop(point, carried, self._reduce)

    def _reduce_visiting_absence_once(self, point: _Point, carried: Values) -> Values:
        """Keeps a reduction such as a row's maximum linear in the number of stored entries."""
        variable = self._plan.order[point.depth]
        walkers = self._plan.walkers(variable, point.present)
        if not walkers or walkers[0].level.is_full:
            return self._loop(point, carried, self._reduce)
        carried = self._loop(point, carried, self._reduce, [point.present])
        space = self._space(point, walkers[0])
        count = iterate(space, [], [ix.value(0)], lambda n, *_: [ix.value(ix.add(n[0], 1))]).result
        inner = map(self._size, self._plan.order[point.depth + 1 :])
        lacking = ix.sub(self._size(variable), count)
        for size in inner:
            lacking = ix.minimum(lacking, size)
        return branch(
            ix.less(0, lacking),
            [carried[0].type],
            lambda: [self._compute(_Point({}), carried[0])],
            lambda: carried,
        )

    def _loop(
        self, point: _Point, carried: Values, body: _Body, points: list[Present] | None = None
    ) -> Values:
        variable = self._plan.order[point.depth]
        walkers = self._plan.walkers(variable, point.present)
        points = self._lattice_points(point) if points is None else points
        known = self._facts(variable, walkers, carried)
        if not points:
            return carried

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
            size = self._size(variable)
            return for_loop(0, size, carried, lambda at, own: enter(own, at, {}), attributes=known)
        spaces = [self._space(point, walker) for walker in walkers]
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
                spaces.append(Space.of_all_coordinates(self._size(variable)))
            loop = coiterate(spaces, cases, carried, enter)
        facts.state(loop, known)
        return list(loop.results)

    def _lattice_points(self, point: _Point) -> list[Present]:
        return self._plan.lattice.points(point.present, self._may_be_absent(point))

    def _may_be_absent(self, point: _Point) -> set[int]:
        walkers = self._plan.walkers(self._plan.order[point.depth], point.present)
        return {walker.operand for walker in walkers if not walker.level.is_full}

    def _visits_each_element_once(self, point: _Point) -> bool:
        is_reduction = self._plan.kernel.is_reduction(self._plan.order[point.depth])
        emptiest = point.present - self._may_be_absent(point)
        return not is_reduction and emptiest in self._lattice_points(point)

    def _initialize(self, coordinates: Mapping[Axis, Value]) -> Values:
        """Gives their initial value to the elements whose known coordinates these are."""
        loops = self._plan.kernel.output.dimensions
        unknown = [v for v in self._plan.order if v.dimension in loops and v not in coordinates]
        if not unknown:
            self._output.store(self._output.initial(coordinates), coordinates)
            return []
        variable = min(unknown, key=lambda each: (loops.index(each.dimension), each.within_block))
        return for_loop(
            0,
            self._size(variable),
            [],
            lambda at, _: self._initialize({**coordinates, variable: at}),
            attributes={facts.PARALLEL: ir.UnitAttr.get()},
        )

    def _compute(self, point: _Point, accumulator: Value) -> Value:
        def leaf(node: Expression) -> Value:
            if isinstance(node, LoopIndex):
                return loop_index(point.coordinates, node.loop)
            if not isinstance(node, Element):
                return accumulator
            if (iterator := point.iterators.get(node.operand)) is None:
                return self._dense[node.operand].load(point.coordinates)
            return emit(EXTRACT_VALUE, self._plan.kernel.inputs[node.operand].value, iterator)

        return scalar.build(self._plan.bodies[point.present], leaf, self._plan.reassociate)

    def _facts(self, variable: Axis, walkers: list[Walker], carried: Values) -> facts.Facts:
        if carried and self._plan.combiner:
            return {facts.REDUCE: ir.StringAttr.get(self._plan.combiner)}
        may_repeat = any(not (walker.level.unique or walker.level.ordered) for walker in walkers)
        if may_repeat or self._plan.kernel.is_reduction(variable):
            return {}
        return {facts.PARALLEL: ir.UnitAttr.get()}

    def _space(self, point: _Point, walker: Walker) -> Space:
        tensor = self._plan.kernel.inputs[walker.operand].value
        return Space(
            tensor, range(walker.number, walker.number + 1), point.iterators[walker.operand]
        )

    def _size(self, variable: Axis) -> Index:
        if variable.within_block:
            return variable.block
        return ix.div(self._sizes[variable.dimension], variable.block)
