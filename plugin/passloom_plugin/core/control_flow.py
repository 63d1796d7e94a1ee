"""Where scf and cf ops send their operands. The bindings have no branch interfaces."""

import itertools
from collections.abc import Callable, Iterator

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.traversal import blocks_of, body_of


def receivers(op: ir.Operation, number: int) -> Values | None:
    """The values that an operand of an scf op or a branch becomes.

    None if it steers the control flow, or if `op` is any other op.
    """
    name = op.name
    if name.startswith("cf."):
        at = number - len(op.operands) + sum(len(block.arguments) for block in op.successors)
        for block in op.successors:
            if 0 <= at < len(block.arguments):
                return [block.arguments[at]]
            at -= len(block.arguments)
    if not name.startswith("scf."):
        return None
    owner = op if len(op.regions) else op.parent
    assert owner is not None
    results = owner.results
    match name, owner.name:
        case "scf.for", _:
            return None if number < 3 else [body_of(op).arguments[number - 2], results[number - 3]]
        case "scf.yield", "scf.for":
            return [body_of(owner).arguments[number + 1], results[number]]
        case "scf.while" | "scf.yield", "scf.while":
            return [body_of(owner).arguments[number]]
        case "scf.condition", _ if number > 0:
            return [list(blocks_of(owner))[1].arguments[number - 1], results[number - 1]]
        case "scf.yield", "scf.if" | "scf.index_switch" | "scf.execute_region":
            return [results[number]]
    return None


def dependents(sources: Values, among: Callable[[Value], bool] = lambda _: True) -> set[Value]:
    """`sources`, and the values that are computed from them or that they are passed on to."""
    found, pending = set(sources), list(sources)
    while pending:
        for use in pending.pop().uses:
            op = use.owner.operation
            is_control_flow = op.name.startswith(("scf.", "cf."))
            reached = receivers(op, use.operand_number) if is_control_flow else op.results
            new = [value for value in reached or () if value not in found and among(value)]
            found.update(new)
            pending += new
    return found


def branches(op: ir.Operation) -> Iterator[tuple[ir.Block, Values]]:
    """Each successor of a cf terminator, with the values that its arguments get."""
    operands: list[Value] = list(op.operands)[op.name != "cf.br" :]
    for block in op.successors:
        count = len(block.arguments)
        yield block, operands[:count]
        operands = operands[count:]


def reachable_blocks(region: ir.Region) -> list[ir.Block]:
    """In reverse postorder: each block before its successors, except where a loop closes."""
    stack = [(entry, iter(entry.successors)) for entry in itertools.islice(region.blocks, 1)]
    seen, finished = {block for block, _ in stack}, []
    while stack:
        following = next((each for each in stack[-1][1] if each not in seen), None)
        if following is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(following.successors)))
    return finished[::-1]
