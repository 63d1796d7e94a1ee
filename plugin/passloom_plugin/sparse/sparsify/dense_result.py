"""Emits a kernel whose result is dense."""

from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Values
from passloom_plugin.core.control import for_loop
from passloom_plugin.dialects import facts
from passloom_plugin.formats.axes import Coordinates
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.block_sums import sum_blocks, sums_blocks
from passloom_plugin.sparse.sparsify.dense import DenseOutput
from passloom_plugin.sparse.sparsify.kernel import Formula
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.plan import Plan


def emit_on_buffers(kernel: Formula, reassociate: bool, for_gpu: bool = False) -> None:
    nest = LoopNest(Plan.of(kernel, Algebra(kernel), reassociate, for_gpu))
    DenseEmitter(nest, DenseOutput.in_place(kernel.output), initialized=True).update(nest.root)


@dataclass(frozen=True)
class DenseEmitter:
    nest: LoopNest
    output: DenseOutput
    initialized: bool = False
    """Whether the part of the result under the current point holds its initial value."""
    repeating: frozenset[int] = frozenset()
    """The operands whose rows may repeat a coordinate, though their types rule that out."""

    def update(self, point: Point, _: Values | None = None) -> Values:
        """The loops that choose an element of the result."""
        plan, output = self.nest.plan, self.output
        read = output.load if self.initialized else output.initial
        if sums_blocks(self.nest, point):
            for element, coordinates in sum_blocks(self.nest, point, read):
                output.store(element, coordinates)
            return []
        if plan.only_reductions_from(point.depth):
            output.store(self.nest.reduce(point, read(point.coordinates)), point.coordinates)
            return []
        inner = self
        if not self.initialized and not self._visits_each_element_once(point):
            self._initialize(point, point.coordinates)
            inner = replace(self, initialized=True)
        return self.nest.loop(self.nest.with_elements(point), [], inner.update, self._facts(point))

    def _visits_each_element_once(self, point: Point) -> bool:
        plan, depths = self.nest.plan, range(point.depth, point.depth + 1)
        if tiled := self.nest.next_tiled(point):
            return not plan.kernel.is_reduction(tiled)
        is_reduction = plan.kernel.is_reduction(plan.order[point.depth])
        return not is_reduction and plan.visits_every_coordinate(depths, point.present)

    def _initialize(self, point: Point, coordinates: Coordinates) -> Values:
        """Gives their initial value to the elements whose known coordinates these are."""
        plan = self.nest.plan
        loops = plan.kernel.output.dimensions
        unknown = [v for v in plan.order if v.dimension in loops and v not in coordinates]
        if not unknown:
            self.output.store(self.output.initial(coordinates), coordinates)
            return []
        variable = min(unknown, key=lambda each: (loops.index(each.dimension), each.within_block))
        return for_loop(
            *self.nest.bounds(point, variable),
            [],
            lambda at, _: self._initialize(point, {**coordinates, variable: at}),
            attributes=facts.parallel(),
        )

    def _facts(self, point: Point) -> facts.Facts:
        plan = self.nest.plan
        if tiled := self.nest.next_tiled(point):
            return {} if plan.kernel.is_reduction(tiled) else facts.parallel()
        walkers = plan.walkers(point.depth, point.present)
        levels = [walker.level for walker in walkers]
        if not plan.kernel.is_reduction(plan.order[point.depth]):
            if any(each.operand in self.repeating and each.number == 1 for each in walkers):
                return {facts.SCATTER: ir.StringAttr.get(plan.combiner or "")}
            may_repeat = any(not (level.unique or level.ordered) for level in levels)
            return {} if may_repeat else facts.parallel()
        known: facts.Facts = {} if plan.operands else {facts.STREAMS: ir.UnitAttr.get()}
        # A dense loop around sparse ones leaves the threads to those.
        if plan.combiner and not (point.depth or point.tiles) and (levels or known):
            known[facts.SCATTER] = ir.StringAttr.get(plan.combiner)
        return known
