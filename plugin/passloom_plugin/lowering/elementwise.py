"""Turns element-wise ops on whole sparse tensors into linalg."""

from mlir import ir

from passloom_plugin.core.building import Value, create, emit
from passloom_plugin.core.linalg import create_generic
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import attributes_of, body_of, ops_in
from passloom_plugin.formats.assembly import empty, shape_of
from passloom_plugin.formats.types import is_sparse


class ElementwiseToLinalg(Pass, name="loom-elementwise-to-linalg"):
    """Turn `arith` and `math` ops with a sparse result into `linalg.generic`.

    Upstream's pass drops the encoding of a result whose element type is new, as in a comparison.
    It also aborts as it folds `x - x` on dense integers of a dynamic size, so those come here too.
    """

    def run(self, root: ir.Operation) -> None:
        names = {op.name for op in ops_in(root) if op.name.startswith(("arith.", "math."))}
        apply_once(root, [pattern(*names - {"arith.constant"})(generalize)])


def generalize(op: ir.OpView) -> Rewrite:
    if len(op.results) != 1 or not (is_sparse(op.result.type) or _folds_to_a_constant(op)):
        return None
    if not all(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
        return None  # A select on a scalar picks a whole tensor.
    rank = ir.ShapedType(op.result.type).rank
    operands: list[Value] = [*op.operands, empty(op.result.type, shape_of(op.operands[0]))]
    identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))
    generic = create_generic(operands, [identity] * len(operands), ["parallel"] * rank)
    body = body_of(generic)
    *elements, result = body.arguments
    with ir.InsertionPoint(body):
        create(
            "linalg.yield",
            [emit(op.operation.name, *elements, to=result.type, **attributes_of(op))],
        )
    return generic


def _folds_to_a_constant(op: ir.OpView) -> bool:
    is_integer_op = op.operation.name in ("arith.subi", "arith.xori", "arith.cmpi")
    return is_integer_op and op.operands[0] == op.operands[1]
