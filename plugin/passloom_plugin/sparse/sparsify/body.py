"""Reads a kernel's body as an expression, for a given set of present operands."""

from collections.abc import Iterable, Mapping, Sequence

from mlir import ir

from passloom_plugin.core.building import Value, read_integer
from passloom_plugin.core.traversal import attributes_of, captured_values, ops_of
from passloom_plugin.sparse.sparsify.dense import constant_in
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Accumulator,
    Apply,
    Branch,
    Element,
    Expression,
    Invariant,
    KeptOrDropped,
    LoopIndex,
    Opaque,
    Part,
)
from passloom_plugin.sparse.sparsify.kernel import Formula
from passloom_plugin.sparse.sparsify.lattice import Present
from passloom_plugin.sparse.sparsify.zeros import simplify


def read_body(
    kernel: Formula,
    present: Present,
    *,
    result_is_present: bool = True,
    so_far: Expression | None = None,
) -> Expression:
    """`so_far` stands for the result's element, if it is given."""
    if kernel.rule:
        return kernel.rule(present)
    elements: dict[Value, Expression] = {}
    for number, operand in enumerate(kernel.inputs):
        if operand.element is not None:
            of, walked = operand.element_type, number if operand.encoding else operand.rides_on
            is_absent = walked is not None and walked not in present
            literal = None if operand.encoding else constant_in(operand.value)
            elements[operand.element] = Absent(of) if is_absent else Element(of, number, literal)
    if (element := kernel.output.element) is not None:
        elements[element] = so_far or (Accumulator if result_is_present else Absent)(element.type)

    def read(choices: list[bool]) -> Expression:
        try:
            return _Reader(elements, choices).read(kernel.ops, [kernel.yields])[0]
        except _UndecidedError as fork:
            kept, dropped = read([*choices, True]), read([*choices, False])
            return KeptOrDropped(kept.type, fork.condition, kept, dropped)

    return read([])


class _UndecidedError(Exception):
    def __init__(self, condition: Expression) -> None:
        self.condition = condition


class _Reader:
    def __init__(self, elements: Mapping[Value, Expression], choices: list[bool]) -> None:
        """`choices` says, for each `sparse_tensor.select` in turn, whether it keeps its entry."""
        self._nodes = dict(elements)
        self._choices = iter(choices)

    def read(self, ops: Sequence[ir.Operation], results: Iterable[Value]) -> list[Expression]:
        for op in ops:
            nodes = self._op(op, [self._node(operand) for operand in op.operands])
            self._nodes.update(zip(op.results, nodes, strict=True))
        return list(map(self._node, results))

    def _node(self, value: Value) -> Expression:
        return self._nodes.get(value) or Invariant(value.type, value)

    def _op(self, op: ir.Operation, operands: list[Expression]) -> list[Expression]:
        match op.name:
            case "linalg.index":
                return [LoopIndex(op.result.type, read_integer(op, "dim"))]
            case "math.clampf":  # Upstream has no lowering for it, and expands it wrongly.
                value, low, high = operands
                capped = simplify(Apply(value.type, "arith.minimumf", (value, high), {}))
                return [simplify(Apply(value.type, "arith.maximumf", (capped, low), {}))]
            case "scf.if":
                return self._branches(op, operands[0]) if len(op.results) else []
            case "sparse_tensor.unary":
                present = _present(operands)
                return [self._region(op, 0 if present else 1, present)]
            case "sparse_tensor.binary":
                return [self._binary(op, operands)]
            case "sparse_tensor.reduce":
                present = _present(operands[:2])
                return [self._region(op, 0, present)] if present[1:] else present or operands[:1]
            case "sparse_tensor.select":
                return [self._select(op, operands)] if _present(operands) else operands
        if len(op.regions):
            return self._opaque(op)
        types = tuple(result.type for result in op.results)
        call = op.name, tuple(operands), attributes_of(op)
        if len(types) == 1:
            return [simplify(Apply(types[0], *call))]
        return [simplify(Part(of, *call, types, number)) for number, of in enumerate(types)]

    def _branches(self, op: ir.Operation, condition: Expression) -> list[Expression]:
        before = tuple(map(self._node, captured_values(op)))

        def chosen(then: Expression, otherwise: Expression) -> Expression:
            operands = condition, then, otherwise
            node = simplify(Branch(then.type, "arith.select", operands, {}, before))
            return otherwise if isinstance(condition, Absent) and isinstance(node, Branch) else node

        return list(map(chosen, *(self._block(region.blocks[0]) for region in op.regions)))

    def _opaque(self, op: ir.Operation) -> list[Expression]:
        operands = tuple(map(self._node, captured_values(op)))
        return [
            Opaque(each.type, op.name, operands, {}, op, n) for n, each in enumerate(op.results)
        ]

    def _block(self, block: ir.Block) -> list[Expression]:
        *ops, terminator = ops_of(block)
        return self.read(ops, terminator.operands)

    def _binary(self, op: ir.Operation, operands: list[Expression]) -> Expression:
        present = _present(operands)
        if len(present) != 1:
            return self._region(op, 0, present) if present else Absent(op.result.type)
        region, side = (1, "left") if present[0] is operands[0] else (2, "right")
        if f"{side}_identity" in op.attributes:
            return present[0]
        return self._region(op, region, present)

    def _select(self, op: ir.Operation, operands: list[Expression]) -> Expression:
        condition = self._region(op, 0, operands)
        if (is_kept := next(self._choices, None)) is None:
            raise _UndecidedError(condition)
        return operands[0] if is_kept else Absent(op.result.type)

    def _region(self, op: ir.Operation, number: int, arguments: list[Expression]) -> Expression:
        """An empty region of a semiring op yields no entry."""
        for block in op.regions[number].blocks:
            self._nodes.update(zip(block.arguments, arguments, strict=True))
            return self._block(block)[0]
        return Absent(op.result.type)


def _present(operands: list[Expression]) -> list[Expression]:
    return [operand for operand in operands if not isinstance(operand, Absent)]
