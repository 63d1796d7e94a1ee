"""Protects the linalg results that have subscripts such as `[i, i]` or `[2 * i]`.

Bufferization assumes that the loops of an op write every element of its results.
"""

from mlir import ir

from passloom_plugin.core.building import Value, create, emit
from passloom_plugin.core.control import as_value
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern
from passloom_plugin.core.traversal import body_of, is_used
from passloom_plugin.sparse.sparsify.kernel import indexing_maps


@pattern("linalg.generic")
def keep_partial_results(op: ir.OpView) -> Rewrite:
    body, first = body_of(op), len(op.operands) - len(op.results)
    elements, maps = list(body.arguments)[first:], (indexing_maps(op) or [])[first:]
    for result, element, subscripts in zip(op.results, elements, maps, strict=True):
        if not (subscripts.is_permutation or is_used(element)):
            _feign_a_use(element, body)
        if not subscripts.is_projected_permutation:
            _hide_the_maker(result, op)
    return MODIFIED


def _feign_a_use(element: Value, body: ir.Block) -> None:
    """Otherwise the old contents are dropped."""
    with ir.InsertionPoint.at_block_begin(body):
        emit("arith.select", as_value(True), element, element)


def _hide_the_maker(result: Value, op: ir.OpView) -> None:
    """Otherwise a buffer like the result gets its sizes from the loops and the subscripts."""
    with ir.InsertionPoint.after(op):
        same = create("tensor.cast", [result], [result.type])
    result.replace_all_uses_except(same.result, same)
