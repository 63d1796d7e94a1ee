"""Joins the element-wise ops on tiles into as few maps as their types allow."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.findings import Findings
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import defining_op, is_used, ops_in, users
from passloom_plugin.dialects.loom import check_version
from passloom_plugin.tiles.kinds import as_arith, kind_problem
from passloom_plugin.tiles.map import MAP, apply_to_elements, map_problem, tile_map
from passloom_plugin.tiles.ops import CONSTANT, ELEMENTWISE
from passloom_plugin.tiles.types import tile_of
from passloom_plugin.tiles.wrap import wrap_tile_ops


class FuseTileOps(Pass, name="loom-fuse-tile-ops"):
    """Turn each chain of element-wise ops on `!gpu.mma_matrix` into one `loom.tile_map`.

    It takes `arith` and `math` ops, `gpu.subgroup_mma_elementwise` and maps. A constant matrix
    becomes a captured scalar. A chain ends at a tile that is also used outside it, and at the edge
    of a block, so nothing is computed more often than before.
    """

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        findings = Findings()
        for op in ops_in(root, ELEMENTWISE, MAP):
            if problem := map_problem(op) if op.name == MAP else kind_problem(op):
                findings.add(op, f"'{op.name}' {problem}")
        findings.raise_any()
        for op in ops_in(root, ELEMENTWISE):
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(as_arith(op))
            op.erase()
        wrap_tile_ops(root)
        maps = {op.result: op for op in ops_in(root, MAP)}
        while maps:
            chain = _longest_chain(maps)
            for result in chain.maps:
                del maps[result]
            chain.fuse()


_Maps = dict[Value, ir.Operation]
"""Maps by their results, in program order."""


@dataclass(frozen=True)
class _Chain:
    """Maps of one block. Only the last one's result is used by other ops."""

    maps: _Maps

    def fuse(self) -> None:
        *earlier, last = self.maps.values()
        operands = dict.fromkeys(each for op in self.maps.values() for each in op.operands)
        inputs = [value for value in operands if value not in self.maps]
        constants = {value: fill for value in inputs if (fill := _fill(value)) is not None}
        # A map takes its layout from a tile, so it keeps one.
        tiles = [value for value in inputs if value not in constants] or inputs[:1]
        if not earlier and tiles == list(last.operands):
            return

        def body(arguments: Values) -> Value:
            elements = constants | dict(zip(tiles, arguments, strict=True))
            for result, op in self.maps.items():
                elements[result] = apply_to_elements(op, [elements[each] for each in op.operands])
            return elements[last.result]

        with ir.InsertionPoint(last), last.location:
            last.result.replace_all_uses_with(tile_map(tiles, last.result.type, body))
        for op in (last, *reversed(earlier)):
            op.erase()
        for tile in constants:
            if not is_used(tile) and (constant := defining_op(tile)):
                constant.erase()


def _longest_chain(maps: _Maps) -> _Chain:
    """The most maps that can join the last one, given that a map's tiles have one type."""
    end = next(reversed(maps))
    block, feeding = maps[end].block, {end}
    pending = list(maps[end].operands)
    while pending:
        tile = pending.pop()
        is_near = tile in maps and maps[tile].block == block
        if is_near and tile not in feeding and _stays_within(tile, feeding):
            feeding.add(tile)
            pending += maps[tile].operands
    candidates = {result: op for result, op in maps.items() if result in feeding}
    types = dict.fromkeys(op.operands[0].type for op in reversed(candidates.values()))
    return _Chain(max((_taking_only(each, candidates) for each in types), key=len))


def _taking_only(input_type: ir.Type, maps: _Maps) -> _Maps:
    """Drops maps until those left form a chain whose inputs are of `input_type`, or none is."""
    end, kept = next(reversed(maps)), set(maps)

    def fits(result: Value) -> bool:
        return (result == end or _stays_within(result, kept)) and all(
            each in kept or each.type == input_type or _fill(each) is not None
            for each in maps[result].operands
        )

    while misfits := {result for result in kept if not fits(result)}:
        kept -= misfits
    return {result: op for result, op in maps.items() if result in kept}


def _stays_within(tile: Value, results: set[Value]) -> bool:
    return all(op.name == MAP and op.result in results for op in users(tile))


def _fill(tile: Value) -> Value | None:
    """The scalar that a constant matrix repeats, if arith can compute on it."""
    op = defining_op(tile, CONSTANT)
    return op.operands[0] if op and op.operands[0].type == tile_of(tile).scalar else None
