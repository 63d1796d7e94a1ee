"""Computes a kernel, after any steps that bring it into a form which one loop nest can take."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.control import any_of, branch
from passloom_plugin.core.diagnostics import INTERNAL, name_in
from passloom_plugin.core.traversal import outside_loops
from passloom_plugin.dialects.requests import Request
from passloom_plugin.formats.assembly import assemble, empty, level_sizes, shape_of, take_apart
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import unbatched, unblocked_type, with_format
from passloom_plugin.sparse.counting import Team
from passloom_plugin.sparse.sorting import Entries, sorted_tensor
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.blocks import plan_in_blocks
from passloom_plugin.sparse.sparsify.conflicts import OrderConflict, form_from_caller, next_conflict
from passloom_plugin.sparse.sparsify.demands import Demands
from passloom_plugin.sparse.sparsify.dense import DenseOutput, is_blank
from passloom_plugin.sparse.sparsify.dense_result import DenseEmitter
from passloom_plugin.sparse.sparsify.expansion import Expansion, has_many_rows
from passloom_plugin.sparse.sparsify.expression import Element
from passloom_plugin.sparse.sparsify.gpu_operands import for_threads
from passloom_plugin.sparse.sparsify.gpu_results import GpuDenseEmitter, emit_gpu_sparse_result
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand, UnsupportedError
from passloom_plugin.sparse.sparsify.lattice import TooManyPointsError
from passloom_plugin.sparse.sparsify.nest import LoopNest
from passloom_plugin.sparse.sparsify.on_pattern import emit_on_pattern
from passloom_plugin.sparse.sparsify.plan import Plan
from passloom_plugin.sparse.sparsify.pooling import Pooling
from passloom_plugin.sparse.sparsify.renumbering import (
    SLACK,
    is_too_long,
    renumbered,
    with_dense_top,
)
from passloom_plugin.sparse.sparsify.riders import PATTERN, plan_on_one_pattern
from passloom_plugin.sparse.sparsify.sparse_result import emit_sparse_result, shared_pattern
from passloom_plugin.sparse.sparsify.splitting import Split
from passloom_plugin.sparse.sparsify.tuned import emit_in_best_format

# A union of three operands, and the case in which none is present.
_MOST_CASES_UNSPLIT = 8
TOO_MANY_CASES = "its operands are present in too many combinations"


@dataclass(frozen=True)
class Stages:
    reassociate: bool
    threads: int
    grain: int
    shares_buffers: bool
    """Whether a result may use an operand's buffers, as it may unless something inserts entries."""
    explain: Callable[[str], None]
    """Gets a remark for each step that costs more than the formula shows."""
    for_gpu: bool = False
    slack: int = SLACK
    demands: Demands | None = None

    def compute(self, kernel: Formula, is_final: bool = True) -> Value:
        kernel = _with_old_entries_as_input(kernel)
        may_ride = self.shares_buffers and not self.for_gpu
        if may_ride and (plan := plan_on_one_pattern(kernel, self.reassociate)):
            return self._emit(plan, is_final)
        try:
            algebra = Algebra(kernel)
        except TooManyPointsError:
            algebra = None
        is_large = algebra is None or len(algebra.cases) > _MOST_CASES_UNSPLIT
        # A part would be a sparse temporary, which a GPU cannot build.
        if is_large and not self.for_gpu:
            if expansion := Expansion.forced(kernel):
                return self.compute(self._expanded(expansion), is_final)
            if split := Split.of(kernel, self.reassociate):
                return self.compute(split.rest(self.compute(split.first(), False)), is_final)
        if algebra is None:
            raise UnsupportedError(TOO_MANY_CASES)
        if _gathers_blocks(kernel) and not self.for_gpu:
            if plan := plan_in_blocks(kernel, algebra, self.reassociate):
                return self._emit(plan, is_final)
            self.explain("its result is computed without blocks, and then converted")
            return self.convert(kernel.op, self.compute_plainly(kernel), kernel.output.value.type)
        notes: list[str] = []  # They wait until it is sure that the op is not refused.
        noting = replace(self, explain=notes.append) if self.for_gpu else self
        if pooling := Pooling.of(kernel, algebra):
            result = noting._pooled(pooling, is_final)
        else:
            result = self._emit(noting.plan(kernel, algebra, may_renumber=True), is_final)
        for note in notes:
            self.explain(note)
        return result

    def plan(self, kernel: Formula, algebra: Algebra, may_renumber: bool = False) -> Plan:
        """With the operands in forms that its loops can walk."""
        plan = Plan.of(kernel, algebra, self.reassociate, self.for_gpu)
        if not self.for_gpu and (expansion := Expansion.of(plan)):
            kernel = self._expanded(expansion)
            return self.plan(kernel, Algebra(kernel), may_renumber)
        for number in plan.operands if self.for_gpu else ():
            explain = functools.partial(self._explain_operand, kernel, plan.operands[number])
            plan = _with_operand(plan, number, for_threads(plan, number, explain))
        # A conversion can turn a dense level into a sparse one, with which another must merge.
        while conflict := next_conflict(plan, may_renumber):
            plan = self._resolved(plan, conflict)
        return plan

    def convert(self, op: ir.OpView | ir.Operation, source: Value, tensor: ir.Type) -> Value:
        """`source` in another format, with no remark on what that takes."""
        copy = Formula.copying(op, source, empty(tensor, shape_of(source)))
        return replace(self, explain=lambda _: None).compute(copy, is_final=False)

    def _expanded(self, expansion: Expansion) -> Formula:
        readers = expansion.readers()
        note = "is copied, with an entry for each iteration that reads one"
        self._explain_operand(readers, readers.inputs[0], note)
        return expansion.applied(self.plan(readers, Algebra(readers)))

    def _pooled(self, pooling: Pooling, is_final: bool) -> Value:
        stored = pooling.over_entries()
        plan = self.plan(stored, Algebra(stored))
        counts = replace(self, explain=lambda _: None).compute(pooling.counting(plan), False)
        return self.compute(pooling.finishing(self._emit(plan, False), counts), is_final)

    def compute_plainly(self, kernel: Formula) -> Value:
        """Into dense and compressed levels with no blocks, whatever the format of the result."""
        output = kernel.output
        tensor = unblocked_type(output.value.type, output.element_type)
        start = (
            empty(tensor, shape_of(output.value))
            if is_blank(output.value)
            else self.convert(kernel.op, output.value, tensor)
        )
        return self.compute(replace(kernel, output=replace(output, value=start)), False)

    def _resolved(self, plan: Plan, conflict: OrderConflict) -> Plan:
        if kept := form_from_caller(plan, conflict):
            return _with_operand(plan, conflict.operand, kept)
        operand = plan.operands[conflict.operand]
        given = replace(operand, value=plan.before_renumbering(operand.value))
        self._explain_operand(plan.kernel, given, f"is converted: {conflict.reason}")
        team = Team(self.threads, self.grain)
        if conflict.wants_dense_top:
            plan = renumbered(plan, conflict.top.dimension, self.slack)
            converted = with_dense_top(plan, conflict.operand, conflict.axes, team, self.slack)
        else:
            with outside_loops(operand.value):
                converted = sorted_tensor(Entries.of(operand.value), conflict.axes, False, team)
        return _with_operand(plan, conflict.operand, converted)

    def _explain_operand(self, kernel: Formula, operand: Operand, message: str) -> None:
        given = list(kernel.op.operands)
        is_given = operand.value in given
        name = f"operand {given.index(operand.value)}" if is_given else "a partial result"
        if is_given and operand.element is not None:
            name = name_in(operand.element.location) or name
        if name != INTERNAL:
            self.explain(f"{name} {message}")

    def _emit(self, plan: Plan, is_final: bool) -> Value:
        kernel, algebra = plan.kernel, plan.algebra
        repeating = self.demands.note(plan) if self.demands else frozenset()
        if (
            self.shares_buffers
            and kernel.request == Request()
            and (copied := _copied_operand(plan))
        ):
            return copied
        if not kernel.output.encoding:
            nest = LoopNest(plan)
            output = DenseOutput.fresh(kernel, nest.sizes, algebra.overwrites, is_final)
            if self.for_gpu:
                GpuDenseEmitter(nest, output).update(nest.root)
            else:
                emit_in_best_format(DenseEmitter(nest, output, repeating=repeating))
            return output.as_tensor()
        if self.for_gpu:
            return emit_gpu_sparse_result(LoopNest(plan))
        if kernel.has_riders:
            return emit_on_pattern(LoopNest(plan), PATTERN, plan.operands[PATTERN].value)
        if algebra.inputs and algebra.overwrites and algebra.terms.matters(frozenset()):
            self.explain("its body is not zero where its operands are, so it stores every element")
        return self._with_short_workspace(plan) if plan.has_workspace else self._build(plan)

    def _build(self, plan: Plan) -> Value:
        return emit_sparse_result(LoopNest(plan), self.threads, self.grain, self.shares_buffers)

    def _with_short_workspace(self, plan: Plan) -> Value:
        """An equation computes with coordinates, so they can be renumbered only once it is gone."""
        loop = plan.result_variables[-1].dimension
        plan = self._without_batches(plan, loop)
        is_long = is_too_long(plan, loop, self.slack) if plan.kernel.is_tied(loop) else None
        tests = [each for each in (is_long, has_many_rows(plan, self.slack)) if each is not None]
        if not tests or not (expansion := Expansion.of(plan, is_forced=True)):
            return self._build(renumbered(plan, loop, self.slack))
        quiet = replace(self, explain=lambda _: None, shares_buffers=False)
        return branch(
            any_of(tests),
            [plan.kernel.output.value.type],
            lambda: [quiet.compute(quiet._expanded(expansion), False)],
            lambda: [self._build(renumbered(plan, loop, self.slack))],
        )[0]

    def _without_batches(self, plan: Plan, loop: int) -> Plan:
        """If the loop may be too long, as only coordinates in one list can be renumbered."""
        for number, operand in plan.operands.items():
            if not (operand.encoding and operand.encoding.batch_rank):
                continue
            if loop in operand.dimensions and is_too_long(plan, loop, self.slack) is not None:
                note = "is copied without its batch levels, so that it can be renumbered"
                self._explain_operand(plan.kernel, operand, note)
                plain = with_format(operand.value.type, unbatched(operand.encoding))
                copy = self.convert(plan.kernel.op, operand.value, plain)
                plan = _with_operand(plan, number, copy)
        return plan


def _with_operand(plan: Plan, number: int, value: Value) -> Plan:
    changed = replace(plan.operands[number], value=value)
    return replace(plan, operands=plan.operands | {number: changed})


def _with_old_entries_as_input(kernel: Formula) -> Formula:
    """Without a reduction, the old entries of a sparse result are an input like any other."""
    output = kernel.output
    if (
        not output.encoding
        or kernel.has_reductions
        or is_blank(output.value)
        or not kernel.reads(output)
    ):
        return kernel
    return replace(kernel, inputs=(*kernel.inputs, output), output=replace(output, element=None))


def _copied_operand(plan: Plan) -> Value | None:
    """The operand that already is the result, as one may be after a conversion."""
    body, output = plan.algebra.body(plan.algebra.inputs), plan.kernel.output
    if not isinstance(body, Element) or plan.kernel.ops or body.operand not in plan.operands:
        return None
    operand = plan.operands[body.operand]
    if plan.kernel.has_reductions:
        return None
    if (operand.subscripts, operand.value.type) == (output.subscripts, output.value.type):
        return operand.value
    is_converted = operand.value != plan.kernel.inputs[body.operand].value
    if not (is_converted and output.encoding and shared_pattern(plan)):
        return None
    # A transpose: the same buffers, with other names for the dimensions.
    buffers, lengths = zip(*take_apart(operand.value).values(), strict=True)
    return assemble(output.value.type, level_sizes(operand.value), list(buffers), lengths)


def _gathers_blocks(kernel: Formula) -> bool:
    """Whether a blocked result would need a workspace for more than its last level."""
    is_blocked = any(each != Axis(each.dimension) for each in kernel.output.variables)
    walked = (variable for each in kernel.sparse_inputs.values() for variable in each.variables)
    return is_blocked and any(map(kernel.is_reduction, walked))
