"""Emits a kernel for a GPU: one nest of loops, in which no iteration waits for another."""

from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control import for_each
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import AnyOp, ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.sparsify.dense_result import DenseEmitter
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.on_pattern import emit_on_pattern
from passloom_plugin.sparse.sparsify.sparse_result import shared_pattern
from passloom_plugin.sparse.streams.reshaping import RESHAPES

_BUILDERS = (
    *("linalg.", *RESHAPES),
    *(f"tensor.{name}" for name in ("insert", "extract_slice", "pad", "concat")),
    *(f"sparse_tensor.{name}" for name in ("compress", "concatenate", "convert", "new", "reorder")),
)


@dataclass(frozen=True)
class GpuDenseEmitter(DenseEmitter):
    """An element has one store where the format allows, and else is updated by a scatter."""

    def update(self, point: Point, _: Values | None = None) -> Values:
        plan = self.nest.plan
        if not (self.initialized or point.depth or self._stores_each_element()):
            self._initialize(point, {})
            return replace(self, initialized=True).update(point)
        rest = plan.order[point.depth :]
        if not rest or (plan.kernel.is_reduction(rest[0]) and self._can_gather(point.depth)):
            self._gather(point, self._chosen_from(point.depth))
            return []
        known = facts.parallel()
        if plan.kernel.is_reduction(rest[0]):
            known = {facts.SCATTER: ir.StringAttr.get(str(plan.combiner))} if plan.scatters else {}
        return self.nest.loop(point, [], self.update, known)

    def _gather(self, point: Point, waiting: list[Axis]) -> None:
        """Dense loops over the result that lie inside reductions, as in a block, move outside."""
        if waiting:

            def pinned(at: Value) -> None:
                tiles = {**point.tiles, waiting[0]: Window(at, ix.value(ix.add(at, 1)))}
                self._gather(replace(point, tiles=tiles), waiting[1:])

            for_each(0, self.nest.size(waiting[0]), pinned, facts.parallel())
            return
        place = {**point.coordinates, **{each: tile.start for each, tile in point.tiles.items()}}
        read = self.output.load if self.initialized else self.output.initial
        self.output.store(self.nest.reduce(point, read(place)), place)

    def _chosen_from(self, depth: int) -> list[Axis]:
        plan = self.nest.plan
        return [each for each in plan.order[depth:] if not plan.kernel.is_reduction(each)]

    def _can_gather(self, depth: int) -> bool:
        plan = self.nest.plan
        depths = map(plan.order.index, self._chosen_from(depth))
        return not any(plan.may_be_absent(each, plan.algebra.all_present) for each in depths)

    def _stores_each_element(self) -> bool:
        plan = self.nest.plan
        kinds = [*map(plan.kernel.is_reduction, plan.order), True]
        depth = kinds.index(True)
        return self._can_gather(depth) and plan.visits_every_coordinate(
            range(depth), plan.algebra.all_present
        )


def refuse_building(root: ir.Operation) -> None:
    """For the ops that are left, whose loops would append one entry after another."""
    for op in ops_in(root):
        if op.name.startswith(_BUILDERS) and any(map(is_sparse, op.results.types)):
            raise _new_pattern(op, f"the result of '{op.name}'")


def _new_pattern(op: AnyOp, what: str) -> PassError:
    return PassError(
        op,
        f"{what} does not have the pattern and the format of an operand. A GPU builds a new "
        "pattern only with cuSPARSE on the target 'cuda', which multiplies two sorted CSR matrices "
        "of f32, f64 or complex numbers, with all indices of 32 or all of 64 bits: make the result "
        "dense, or compute it on the target 'cpu'",
    )


def emit_gpu_sparse_result(nest: LoopNest) -> Value:
    plan = nest.plan
    model, sampler = shared_pattern(plan), plan.algebra.sampler
    if model is None or sampler is None:
        raise _new_pattern(plan.kernel.op, plan.result_name)
    return emit_on_pattern(nest, sampler, model)
