"""`loom.tile_map`, which applies a scalar region to each element of some tiles.

Its tiles have one type, so on any target they share a layout. Its result has their shape and role,
but may have another element type. The region takes one `Tile.scalar` for each tile, may use scalars
from outside, and ends in `gpu.yield`: IRDL cannot define a terminator.
"""

from collections.abc import Callable, Sequence

from mlir import ir

from passloom_plugin.core.building import Value, Values, create
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import AnyOp, body_of, clone_block, ops_in, ops_of
from passloom_plugin.dialects.loom_ops import TileMapOp
from passloom_plugin.tiles.types import mismatch, tile_of, uses_tiles

MAP: str = TileMapOp.OPERATION_NAME


def tile_map(tiles: Sequence[Value], result: ir.Type, body: Callable[[Values], Value]) -> Value:
    tile = tile_of(tiles[0])
    op = TileMapOp(tiles, result)
    block = op.body.blocks.append(*[tile.scalar] * len(tiles))
    with ir.InsertionPoint(block):
        create("gpu.yield", [body(list(block.arguments))])
    return op.result


def apply_to_elements(op: AnyOp, elements: Values) -> Value:
    """Copies the region of a map to the insertion point, for one element of each tile."""
    return clone_block(body_of(op), elements)[0]


def map_problem(op: ir.Operation) -> str | None:
    """What is wrong with a map, beyond what its IRDL definition can say."""
    if len(op.operands) == 0:
        return "takes at least one tile"
    if len(op.regions[0].blocks) != 1:
        return "needs a region of one block"
    tile, result, block = tile_of(op.operands[0]), tile_of(op.result), body_of(op)
    if reason := mismatch(tile, result):
        return f"maps between {reason}"
    if [each.type for each in block.arguments] != [tile.scalar] * len(op.operands):
        return f"needs {len(op.operands)} region argument(s) of type {tile.scalar}"
    *body, last = ops_of(block) or [op]
    if last.name != "gpu.yield" or [each.type for each in last.operands] != [result.scalar]:
        return f"must end in a 'gpu.yield' of one {result.scalar}"
    for nested in (nested for each in body for nested in ops_in(each)):
        if uses_tiles(nested):
            return f"computes on scalars, but its '{nested.name}' uses a tile"
        if not is_pure(nested) or nested.name.startswith("gpu."):
            return f"visits elements in no fixed order, so it cannot hold '{nested.name}'"
    return None
