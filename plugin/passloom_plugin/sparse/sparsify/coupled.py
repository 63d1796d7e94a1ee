"""Computes results that depend on each other, as those of an argmax do, in one nest of loops."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate
from passloom_plugin.core.control import as_value, while_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import tensor_view
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.dialects.requests import Request, refuse_requests
from passloom_plugin.formats.assembly import shape_of
from passloom_plugin.formats.types import unblocked_type, with_format
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.conversions import as_result
from passloom_plugin.sparse.sparsify.dense import (
    DenseOutput,
    blank_element,
    fill_value,
    is_blank,
)
from passloom_plugin.sparse.sparsify.dense_result import DenseEmitter, emit_on_buffers
from passloom_plugin.sparse.sparsify.expression import Accumulator, Apply, Element, Expression
from passloom_plugin.sparse.sparsify.gaps import Gap
from passloom_plugin.sparse.sparsify.kernel import (
    Formula,
    Operand,
    UnsupportedError,
    indexing_maps,
)
from passloom_plugin.sparse.sparsify.lattice import Present, TooManyPointsError
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.stages import TOO_MANY_CASES, Stages


def are_coupled(kernels: Sequence[Formula]) -> bool:
    """Whether one reads another's element after that may have changed."""
    changing = {each.output.element for each in kernels if each.has_reductions} - {None}
    return any(each.element in changing for kernel in kernels for each in kernel.inputs)


def compute_together(kernels: Sequence[Formula], stages: Stages) -> Values:
    """The results are dense buffers, which the body reads as it does its inputs."""
    op = kernels[0].op
    refuse_requests(op, "its results depend on each other")
    count = len(op.operands) - len(kernels)
    results = [
        Operand(_initial_buffer(kernel, stages), subscripts, kernel.output.element)
        for kernel, subscripts in zip(kernels, (indexing_maps(op) or [])[count:], strict=True)
    ]
    inputs = [_as_input(kernels, number, stages) for number in range(count)]
    is_aligned = all(each.has_distinct_loops and each.loops == results[0].loops for each in results)
    # Results with different loops leave no choice: all run in order, as if over one element.
    output = results[0] if is_aligned else Operand(ix.value(0), ir.AffineMap.get_empty(), None)
    joint = Formula(op, (*inputs, *results), replace(output, element=None), kernels[0].yields)
    parts = [replace(joint, yields=each.yields) for each in kernels]
    bodies = functools.cache(lambda present: [read_body(each, present) for each in parts])

    def rule(present: Present) -> Expression:
        numbered = enumerate(bodies(present), count)
        if all(isinstance(each, Element) and each.operand == n for n, each in numbered):
            return Accumulator(output.element_type)
        return Apply(output.element_type, "each result", tuple(bodies(present)), {})

    try:
        algebra = Algebra(joint := replace(joint, rule=rule))
    except TooManyPointsError:
        raise UnsupportedError(TOO_MANY_CASES) from None
    if algebra.terms.matters(frozenset()) or stages.for_gpu:
        order = [loop for loop in output.dimensions if loop is not None] + joint.reductions
        joint = replace(joint, request=Request(tuple(order)))
    nest = LoopNest(stages.plan(joint, algebra))
    buffers = dict(enumerate(map(DenseOutput.in_place, results), count))
    emitter = _Emitter(nest, buffers[count], results=buffers, bodies=bodies, is_aligned=is_aligned)
    emitter.update(nest.root)
    return [
        as_result(tensor_view(each.value, with_format(each.value.type, None)), kernel, stages)
        for each, kernel in zip(results, kernels, strict=True)
    ]


def _as_input(kernels: Sequence[Formula], number: int, stages: Stages) -> Operand:
    """Without blocks, which would split the runs of absent entries."""
    operand = kernels[0].inputs[number]
    if not any(each.reads(operand) for each in kernels):
        return replace(operand, element=None)
    if stages.for_gpu or not any(each.within_block for each in operand.variables):
        return operand
    plain = unblocked_type(operand.value.type, operand.element_type)
    return replace(operand, value=stages.convert(kernels[0].op, operand.value, plain))


def _initial_buffer(kernel: Formula, stages: Stages) -> Value:
    output, outs = kernel.output, kernel.output.value
    is_empty = is_blank(outs) if output.encoding else defining_op(outs, "tensor.empty")
    if (fill := blank_element(kernel) if is_empty else fill_value(outs)) is not None:
        source = Operand(fill, ir.AffineMap.get_empty(), fill)
    else:
        plain = with_format(outs.type, None)
        dense = stages.convert(kernel.op, outs, plain) if output.encoding else outs
        source = Operand.whole(dense, dense)
    buffer = allocate(shape_of(outs), output.element_type)
    copy = Formula(kernel.op, (source,), Operand.whole(buffer), source.value)
    emit_on_buffers(copy, stages.reassociate, stages.for_gpu)
    return buffer


@dataclass(frozen=True)
class _Emitter(DenseEmitter):
    results: dict[int, DenseOutput] = field(kw_only=True)
    """By their number as inputs."""
    bodies: Callable[[Present], list[Expression]] = field(kw_only=True)
    is_aligned: bool = field(kw_only=True)

    def update(self, point: Point, _: Values | None = None) -> Values:
        plan, results = self.nest.plan, self.results.values()
        is_chosen = self.is_aligned and plan.only_reductions_from(point.depth)
        if point.depth < len(plan.order) and not is_chosen:
            return self.nest.loop(point, [], self.update, self._facts(point))
        totals = self._reduce(point, [each.load(point.coordinates) for each in results])
        for result, total in zip(results, totals, strict=True):
            result.store(total, point.coordinates)
        return []

    def _reduce(self, point: Point, totals: Values) -> Values:
        nest, plan = self.nest, self.nest.plan
        if point.depth == len(plan.order):
            point = replace(point, elements=dict(zip(self.results, totals, strict=True)))
            return [nest.compute(point, None, each) for each in self.bodies(point.present)]
        variable, points = plan.order[point.depth], plan.points(point.depth, point.present)
        bodies = dict(zip(self.results, self.bodies(frozenset()), strict=True))
        gap = Gap.of(plan.kernel, variable, bodies) if frozenset() in points else None
        if gap is None:
            return nest.loop(point, totals, self._reduce)

        def cross(start: Value, stop: Index, totals: Values) -> Values:
            def step(state: Values) -> Values:
                at, *old = state
                new = self._reduce(Point({}, {**point.coordinates, variable: at}), old)
                last = ix.maximum(following := ix.add(at, 1), ix.sub(stop, 1))
                is_steady = as_value(gap.is_steady(old, new, at, stop))
                return [ix.select(is_steady, last, following), *new]

            return while_loop([start, *totals], lambda state: ix.less(state[0], stop), step)[1:]

        def visit(entry: Point, carried: Values) -> Values:
            at = entry.coordinates[variable]
            after = self._reduce(entry, cross(carried[0], at, carried[1:]))
            return [ix.value(ix.add(at, 1)), *after]

        start, *totals = nest.loop(point, [ix.value(0), *totals], visit, points=points[:-1])
        return cross(start, nest.size(variable), totals)
