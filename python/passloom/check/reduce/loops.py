"""Moves that narrow loops and branches: fewer carried values, coordinates, cases and operands."""

from collections.abc import Iterator
from functools import partial

from mlir import ir

from passloom.check.reduce.draft import (
    Draft,
    Edit,
    InapplicableError,
    drop_argument,
    drop_operand,
    filled,
    rebuilt,
    replace,
    stand_in,
    without,
)
from passloom_plugin.core.building import Value, segments
from passloom_plugin.core.traversal import blocks_of, body_of, contains, is_used, ops_of
from passloom_plugin.sparse.iteration.ops import (
    COITERATE,
    ITERATE,
    cases_attribute,
    cases_of,
    mask_attribute,
    named_coordinates,
)

# A loop's last operands are its initial values. This is where its blocks take them.
_FIRST_CARRIED = {"scf.for": 1, "affine.for": 1, "scf.while": 0, ITERATE: 0, COITERATE: 0}
_BRANCHES = ("scf.if", "scf.index_switch", "affine.if")


def carried_arguments(op: ir.Operation, block: ir.Block) -> dict[Value, Value]:
    """The initial value of each argument of `block` that the loop `op` carries."""
    if not _is_loop(op):
        return {}
    initial = list(op.operands)[len(op.operands) - len(op.results) :]
    return dict(zip(list(block.arguments)[_FIRST_CARRIED[op.name] :], initial, strict=False))


def drop_carried_values(draft: Draft) -> Iterator[Edit]:
    """From one op, or from a whole nest, since a pass may need its loops to match."""

    def drop(ops: list[ir.Operation], number: int) -> None:
        for op in reversed(ops):
            if number < len(op.results):
                _drop_result(op, number)

    carriers = [op for op in draft.ops() if op.name in _BRANCHES or _is_loop(op)]
    for op in carriers:
        nest = [each for each in carriers if contains(op, each)]
        for ops in [nest, [op]] if nest[1:] else [nest]:
            yield from (partial(drop, ops, number) for number in reversed(range(len(op.results))))


def drop_coordinates(draft: Draft) -> Iterator[Edit]:
    for op in draft.ops(ITERATE, COITERATE):
        yield from (partial(_drop_coordinate, op, n) for n in range(len(named_coordinates(op))))


def drop_cases(draft: Draft) -> Iterator[Edit]:
    """Removes a case of a `coiterate`, or one of its spaces."""
    for op in draft.ops(COITERATE):
        if len(op.regions) > 1:
            yield from (partial(_drop_case, op, number) for number in range(len(op.regions)))
        if (count := len(op.operands) - len(op.results)) > 1:
            yield from (partial(_drop_space, op, number) for number in range(count))


def drop_linalg_inputs(draft: Draft) -> Iterator[Edit]:
    for op in draft.ops("linalg.generic"):
        count, _ = ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])
        yield from (partial(_drop_input, op, number) for number in range(count))


def _is_loop(op: ir.Operation) -> bool:
    """An `scf.while` counts only if both of its regions take the same types."""
    if op.name == "scf.while":
        return [each.type for each in op.operands] == [each.type for each in op.results]
    return op.name in _FIRST_CARRIED


def _drop_result(op: ir.Operation, number: int) -> None:
    operands, types = list(op.operands), [result.type for result in op.results]
    from_end, changed = len(types) - number, {}
    if op.name in _BRANCHES:
        substitute = stand_in(types[number], op) if is_used(op.results[number]) else None
    else:
        substitute = operands.pop(-from_end)
        for block in blocks_of(op):
            drop_argument(block, _FIRST_CARRIED[op.name] + number, lambda: substitute)
        changed = _with_fewer_operands(op, -1)
    for terminator in [ops_of(block)[-1] for block in blocks_of(op)]:
        drop_operand(terminator, len(terminator.operands) - from_end)
    results = list(rebuilt(op, operands, without(types, number), None, **changed).results)
    replace(op, [*results[:number], substitute or op.results[number], *results[number:]])


def _with_fewer_operands(op: ir.Operation, segment: int) -> dict[str, ir.Attribute]:
    if "operandSegmentSizes" not in op.attributes:
        return {}
    sizes = list(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"]))
    sizes[segment] -= 1
    return {"operandSegmentSizes": segments(*sizes)}


def _drop_coordinate(op: ir.Operation, number: int) -> None:
    for block in blocks_of(op):
        drop_argument(block, len(op.results) + number, lambda: filled(ir.IndexType.get(), 0, op))
    op.attributes["crdUsedLvls"] = mask_attribute(without(named_coordinates(op), number))


def _drop_case(op: ir.Operation, number: int) -> None:
    cases = cases_attribute(without(cases_of(op), number))
    types, regions = [result.type for result in op.results], without(list(op.regions), number)
    replace(op, list(rebuilt(op, list(op.operands), types, regions, cases=cases).results))


def _drop_space(op: ir.Operation, number: int) -> None:
    """Of two cases that then name the same spaces, the one that had this space stays."""
    first_iterator = len(op.results) + len(named_coordinates(op))
    regions: dict[frozenset[int], ir.Region] = {}
    for case, region in zip(cases_of(op), op.regions, strict=True):
        renumbered = frozenset(n - (n > number) for n in case - {number})
        if renumbered and (number in case or renumbered not in regions):
            regions[renumbered] = region
        if renumbered and number in case:
            at = first_iterator + sorted(case).index(number)
            drop_argument(region.blocks[0], at, partial(stand_in, ir.NoneType.get(), op))
    if not regions:  # Upstream's verifier aborts on a loop with no case.
        raise InapplicableError
    changed = _with_fewer_operands(op, 0) | {"cases": cases_attribute(list(regions))}
    operands, types = without(list(op.operands), number), [each.type for each in op.results]
    replace(op, list(rebuilt(op, operands, types, list(regions.values()), **changed).results))


def _drop_input(op: ir.Operation, number: int) -> None:
    body = body_of(op)
    drop_argument(body, number, lambda: filled(body.arguments[number].type, 1, op))
    maps = without(list(ir.ArrayAttr(op.attributes["indexing_maps"])), number)
    changed = _with_fewer_operands(op, 0) | {"indexing_maps": ir.ArrayAttr.get(maps)}
    operands, types = without(list(op.operands), number), [each.type for each in op.results]
    replace(op, list(rebuilt(op, operands, types, None, **changed).results))
