"""Rewrites the branches that upstream's buffer passes cannot follow: switches and loops."""

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, constant, emit, segments
from passloom_plugin.core.control import branch
from passloom_plugin.core.control_flow import branches
from passloom_plugin.core.memrefs import strided_view
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import blocks_of, body_of, enclosing, inline_block, ops_in

_LIFTING = "func.func(canonicalize,lift-cf-to-scf,canonicalize)"


class StructureBranches(Pass, name="loom-structure-branches"):
    """Turn loops made of branches into scf, and switches into chains of plain branches.

    Bufferization does not follow tensors round such a loop or through a switch, and may write over
    one that is still needed. An `scf.index_switch` with no tensor among its results stays.
    """

    def run(self, root: ir.Operation) -> None:
        structure_branches(root)
        apply_once(root, [expand_index_switch, split_twin_edges])


def structure_branches(root: ir.Operation) -> None:
    """Leaves only scf ops, and `cf.br` and `cf.cond_br` that lead forwards."""
    apply_once(root, [expand_switch])
    for function in ops_in(root, "func.func"):
        if any(map(_has_branch_loop, ops_in(function, "func.func", "scf.execute_region"))):
            PassManager.parse(_LIFTING).run(function)
            # Lifting leaves a switch where there are several kinds of exit.
            apply_once(function, [expand_switch, replace_poison])


@pattern("cf.switch")
def expand_switch(op: ir.OpView) -> Rewrite:
    """LLVM makes a switch of the chain again."""
    flag, block = op.operands[0], op.operation.block
    (default, passed), *cases = branches(op.operation)
    point = ir.InsertionPoint(op)
    for at, (target, arguments) in enumerate(cases):
        number = ir.DenseIntElementsAttr(op.attributes["case_values"])[at]
        block = block.create_after()
        with point:
            is_case = ix.equal(flag, constant(flag.type, number))
            counts = segments(1, len(arguments), 0)
            _jump("cf.cond_br", [is_case, *arguments], [target, block], operandSegmentSizes=counts)
        point = ir.InsertionPoint(block)
    with point:
        _jump("cf.br", passed, [default])
    return ERASE


@pattern("scf.index_switch")
def expand_index_switch(op: ir.OpView) -> Rewrite:
    types = op.results.types
    if not any(isinstance(of, ir.RankedTensorType | ir.UnrankedTensorType) for of in types):
        return None
    default, *blocks = blocks_of(op)
    numbers = list(ir.DenseI64ArrayAttr(op.attributes["cases"]))

    def choose(at: int) -> Values:
        if at == len(blocks):
            return inline_block(default, [])
        is_case = ix.equal(op.operands[0], numbers[at])
        return branch(is_case, types, lambda: inline_block(blocks[at], []), lambda: choose(at + 1))

    return choose(0)


@pattern("cf.cond_br")
def split_twin_edges(op: ir.OpView) -> Rewrite:
    """Of two edges to one block, bufferization converts the operands of only the first."""
    (target, first), (other, second) = branches(op.operation)
    if target != other or not first:
        return None
    detour = op.operation.block.create_after()
    with ir.InsertionPoint(detour):
        _jump("cf.br", second, [target])
    counts = segments(1, len(first), 0)
    _jump("cf.cond_br", [op.operands[0], *first], [target, detour], operandSegmentSizes=counts)
    return ERASE


def _jump(name: str, operands: Values, targets: list[ir.Block], **attributes: ir.Attribute) -> None:
    ir.Operation.create(name, [], operands, attributes, successors=targets)


@pattern("ub.poison")
def replace_poison(op: ir.OpView) -> Value | None:
    """It stands for an array that a path does not use, but whose address is still compared."""
    of = op.result.type
    if not isinstance(of, ir.ShapedType) or isinstance(of, ir.VectorType):
        return None
    function = enclosing(op, "func.func")
    assert function is not None
    with ir.InsertionPoint.at_block_begin(body_of(function)):
        if isinstance(of, ir.RankedTensorType):
            sizes = [ix.value(0) for at in range(of.rank) if of.is_dynamic_dim(at)]
            return emit("tensor.empty", *sizes, to=of)
        if isinstance(of, ir.UnrankedTensorType):
            scalar = emit("tensor.empty", to=ir.RankedTensorType.get([], of.element_type))
            return emit("tensor.cast", scalar, to=of)
        cell = allocate([], of.element_type, stack=True)
        if isinstance(of, ir.UnrankedMemRefType):
            return emit("memref.cast", cell, to=of)
        return strided_view(cell, ir.MemRefType(of), 0, [0] * of.rank, [1] * of.rank)


def _has_branch_loop(op: ir.Operation) -> bool:
    """Removes blocks that nothing branches to, until none is left or only cycles are."""
    waiting = {block: len(block.predecessors) for block in blocks_of(op)}
    ready = [block for block, count in waiting.items() if count == 0]
    while ready:
        for successor in ready.pop().successors:
            waiting[successor] -= 1
            if waiting[successor] == 0:
                ready.append(successor)
    return any(waiting.values())
