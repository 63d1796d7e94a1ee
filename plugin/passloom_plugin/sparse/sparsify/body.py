"""Reads a linalg op's region as an expression, for a given set of present operands."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, read_integer
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import attributes_of, body_of, ops_of
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Accumulator,
    Apply,
    Element,
    Expression,
    Invariant,
    LoopIndex,
    simplify,
)
from passloom_plugin.sparse.sparsify.kernel import Kernel, UnsupportedError
from passloom_plugin.sparse.sparsify.lattice import Present


def read_body(kernel: Kernel, present: Present) -> Expression:
    block = body_of(kernel.op)
    types = [argument.type for argument in block.arguments]
    arguments: list[Expression] = [
        Absent(of) if operand.encoding and number not in present else Element(of, number)
        for number, (operand, of) in enumerate(zip(kernel.inputs, types, strict=False))
    ]
    # The regions of a few named ops have no argument for the result.
    arguments += map(Accumulator, types[len(arguments) :])
    return _Reader().block(block, arguments)


class _Reader:
    def __init__(self) -> None:
        self._nodes: dict[Value, Expression] = {}

    def block(self, block: ir.Block, arguments: Sequence[Expression]) -> Expression:
        self._nodes.update(zip(block.arguments, arguments, strict=True))
        *ops, terminator = ops_of(block)
        for op in ops:
            node = self._op(op, [self._node(operand) for operand in op.operands])
            self._nodes[op.result] = node
        return self._node(terminator.operands[0])

    def _node(self, value: Value) -> Expression:
        return self._nodes.get(value) or Invariant(value.type, value)

    def _op(self, op: ir.Operation, operands: list[Expression]) -> Expression:
        match op.name:
            case "linalg.index":
                return LoopIndex(op.result.type, read_integer(op, "dim"))
            case "sparse_tensor.unary":
                present = _present(operands)
                return self._region(op, 0 if present else 1, present)
            case "sparse_tensor.binary":
                return self._binary(op, operands)
            case "sparse_tensor.reduce":
                present = _present(operands[:2])
                if len(present) == 2:
                    return self._region(op, 0, present)
                return present[0] if present else operands[0]
            case "sparse_tensor.select" if _present(operands):
                choices = (self._region(op, 0, operands), operands[0], Absent(op.result.type))
                return Apply(op.result.type, "arith.select", choices, {})
            case "sparse_tensor.select":
                return operands[0]
        if len(op.regions) or len(op.results) != 1 or not is_pure(op):
            raise UnsupportedError(f"its body contains '{op.name}'")
        return simplify(Apply(op.result.type, op.name, tuple(operands), attributes_of(op)))

    def _binary(self, op: ir.Operation, operands: list[Expression]) -> Expression:
        present = _present(operands)
        if len(present) != 1:
            return self._region(op, 0, present) if present else Absent(op.result.type)
        region, side = (1, "left") if present[0] is operands[0] else (2, "right")
        if f"{side}_identity" in op.attributes:
            return present[0]
        return self._region(op, region, present)

    def _region(self, op: ir.Operation, number: int, arguments: list[Expression]) -> Expression:
        """An empty region of a semiring op yields no entry."""
        blocks = list(op.regions[number].blocks)
        return self.block(blocks[0], arguments) if blocks else Absent(op.result.type)


def _present(operands: list[Expression]) -> list[Expression]:
    return [operand for operand in operands if not isinstance(operand, Absent)]
