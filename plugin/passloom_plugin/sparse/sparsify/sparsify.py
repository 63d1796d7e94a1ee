"""The pass that replaces ops on sparse tensors with loops, or hands them to upstream."""

from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassError, name_in, remark
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, MODIFIED, Pattern, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, body_of, is_used, ops_in, ops_of
from passloom_plugin.dialects.requests import refuse_requests, requests_on
from passloom_plugin.dialects.runtime import TUNED, TUNED_COLUMNS
from passloom_plugin.dialects.tasks import GRAIN, GRAIN_HELP, THREADS_HELP
from passloom_plugin.formats.assembly import copy_of, empty, shape_of
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.formats.views import VIEW, insert_views, uses_of_buffers
from passloom_plugin.sparse.numbering import define_numbering
from passloom_plugin.sparse.sparsify.conversions import (
    as_result,
    can_append_to,
    copying_patterns,
    lower_reads,
    plain_types_first,
)
from passloom_plugin.sparse.sparsify.coupled import are_coupled, compute_together
from passloom_plugin.sparse.sparsify.demands import Demands
from passloom_plugin.sparse.sparsify.dense import is_blank, keep_readable, starts_beside_identity
from passloom_plugin.sparse.sparsify.dense_result import emit_on_buffers
from passloom_plugin.sparse.sparsify.gpu_operands import plain_form
from passloom_plugin.sparse.sparsify.gpu_results import refuse_building
from passloom_plugin.sparse.sparsify.kernel import (
    SEMIRING_OPS,
    Formula,
    UnsupportedError,
    linalg_names,
)
from passloom_plugin.sparse.sparsify.renumbering import SLACK, SLACK_HELP
from passloom_plugin.sparse.sparsify.stages import Stages
from passloom_plugin.sparse.sparsify.temporaries import choose_formats

FALLBACK_HELP = "Leave an unsupported op to upstream's sparsifier; if false, it is an error"
REASSOCIATE_HELP = "Allow floating-point reductions to be regrouped and fused with products"
GPU_HELP = "Build loops for the threads of a GPU"
_RUNTIME_HELP = "Leave the function that renumbers coordinates to passloom's runtime"
_DEMANDS_HELP = "List the arguments whose rows need not be sorted, or may repeat entries"
_OTHER_START = (
    "'sparse_tensor.reduce' starts from the constant in 'outs', which is not its identity; "
    "upstream's sparsifier would start from the identity"
)


class Sparsify(Pass, name="loom-sparsify"):
    """Turn linalg ops on sparse tensors, and the ops that move entries, into sparse iteration.

    The loops follow the operands' storage order and skip the entries that cannot change the
    result. A sparse result is sized first, then filled. Each loop is marked with what the schedule
    may assume about it. A dense op that states a schedule is lowered here too, before upstream's
    passes can drop its attributes.
    """

    fallback: bool = option(True, FALLBACK_HELP)
    reassociate: bool = option(True, REASSOCIATE_HELP)
    threads: int = option(1, THREADS_HELP, minimum=1)
    grain: int = option(GRAIN, GRAIN_HELP, minimum=1)
    slack: int = option(SLACK, SLACK_HELP, minimum=0)
    gpu: bool = option(False, GPU_HELP)
    runtime: bool = option(False, _RUNTIME_HELP)
    demands: bool = option(False, _DEMANDS_HELP)

    def run(self, root: ir.Operation) -> None:
        insertions = ops_in(root, "tensor.insert", "sparse_tensor.compress")
        shares_buffers = not any(is_sparse(op.result.type) for op in insertions)

        if not self.gpu:
            choose_formats(root, self.reassociate)
        demands = Demands(root) if self.demands else None

        def stages(op: AnyOp) -> Stages:
            def explain(message: str) -> None:
                remark(op, f"{name_in(op.location) or repr(op.operation.name)}: {message}")

            options = self.reassociate, self.threads, self.grain
            return Stages(*options, shares_buffers, explain, self.gpu, self.slack, demands)

        def sparsify(*names: str) -> Pattern:
            return pattern(*names)(sparsify_op).given(stages, self.fallback)

        insert_views(root)
        for op in ops_in(root) if self.gpu else ():
            refuse_requests(op, "a GPU's schedule chooses its own loops")
        plain_types_first(root)
        conversions = copying_patterns(stages)
        apply_once(root, [sparsify(*linalg_names(root) - {"linalg.fill"}), *conversions])
        # These come last, because an op that accumulates into zeros must see that they are zeros.
        apply_once(root, [erase_unused, sparsify("linalg.fill")])
        apply_once(root, [erase_unused])
        lower_reads(root)
        for name in {TUNED, TUNED_COLUMNS}.intersection(root.attributes):
            del root.attributes[name]
        for view in ops_in(root, VIEW):
            _give_buffers(view, replace(stages(view), shares_buffers=False))
        if demands:
            demands.state()
        if self.gpu:
            refuse_building(root)
        if not self.runtime:
            define_numbering(root)


def _give_buffers(view: ir.Operation, stages: Stages) -> None:
    """A copy in the plain format serves the ops that do more than loop over a view."""
    if uses := uses_of_buffers(view.result):
        with ir.InsertionPoint.after(view), view.location:
            tensor = view.result
            copy = (
                plain_form(tensor) if stages.for_gpu else stages.convert(view, tensor, tensor.type)
            )
        for op, number in uses:
            op.operands[number] = copy


def sparsify_op(op: ir.OpView, stages: Callable[[AnyOp], Stages], fallback: bool) -> Rewrite:
    is_semiring = len(op.results) and ops_in(op, *SEMIRING_OPS)
    has_sparse_operand = any(is_sparse(operand.type) for operand in op.operands)
    if not (is_semiring or has_sparse_operand or requests_on(op)):
        return None
    try:
        if not (len(op.results) or has_sparse_operand):
            kernel = Formula.of(op)
            if len(ops_of(body_of(op))[-1].operands) > 1:
                raise UnsupportedError("it writes to several buffers")
            emit_on_buffers(kernel, stages(op).reassociate)
            return ERASE
        kernels = [Formula.of(op, result) for result in range(len(op.results))]
        if not kernels:
            raise UnsupportedError("it has no result")
        if any(map(starts_beside_identity, kernels)):
            remark(op, _OTHER_START)
        if are_coupled(kernels):
            return compute_together(kernels, stages(op))
        return [_in_any_format(each, stages(op)) for each in kernels]
    except UnsupportedError as reason:
        refuse_requests(op, f"only upstream's passes can lower '{op.operation.name}', as {reason}")
        # Upstream aborts on several results.
        if not fallback or len(op.results) > 1:
            raise PassError(op, f"cannot sparsify '{op.operation.name}': {reason}") from None
        remark(op, f"'{op.operation.name}' goes to upstream's sparsifier: {reason}")
        for operand in op.operands:
            keep_readable(operand)
        for number in range(len(op.operands) - len(op.results), len(op.operands)):
            op.operands[number] = _private_copy(op.operands[number])
        return MODIFIED


def _in_any_format(kernel: Formula, stages: Stages) -> Value:
    output = kernel.output
    if output.encoding is None or can_append_to(output.encoding):
        return stages.compute(kernel)
    return as_result(stages.compute_plainly(kernel), kernel, stages)


@pattern("tensor.empty", "linalg.fill", benefit=2)
def erase_unused(op: ir.OpView) -> Rewrite:
    """An unused fill would get loops all the same."""
    is_dead = len(op.results) and is_sparse(op.result.type) and not is_used(op.result)
    return ERASE if is_dead else None


def _private_copy(output: Value) -> Value:
    """Upstream's loops write to an output in place, whoever else can see it."""
    if is_sparse(output.type) and is_blank(output):
        return empty(output.type, shape_of(output))
    return copy_of(output)
