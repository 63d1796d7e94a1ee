"""A tile as a 2-D vector, and the ops that compute on it."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, element_type, emit
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control import for_each, for_loop, require
from passloom_plugin.core.conversion import convert_types, forwards_values
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.tiles.cpu.memory import scratch
from passloom_plugin.tiles.cpu.transfers import load_tile, read, store_tile, write
from passloom_plugin.tiles.map import MAP, apply_to_elements
from passloom_plugin.tiles.ops import COMPUTE, CONSTANT, EXTRACT, INSERT
from passloom_plugin.tiles.types import Tile, tile_of


def tiles_to_vectors(root: ir.Operation) -> None:
    """One thread holds the whole of each tile, row by row."""
    rules = [load_tile, store_tile, fill_tile, multiply, map_elements, extract, insert]
    convert_types(
        root, _vector_type, rules, retype=lambda name: forwards_values(name) or name == "ub.poison"
    )


@pattern(CONSTANT)
def fill_tile(op: ir.OpView, operands: Values) -> Rewrite:
    (scalar,) = cast(operands, [tile_of(op.result).scalar])
    return emit("vector.broadcast", scalar, to=_vector_type(op.result.type))


@pattern(COMPUTE)
def multiply(op: ir.OpView, operands: Values) -> Rewrite:
    """`a_transpose` and `b_transpose` only repeat how the operands were loaded."""
    tiles = [tile_of(operand) for operand in op.operands]
    wide = result = tiles[2].scalar
    if isinstance(result, ir.FloatType):
        floats = [ir.F32Type.get(), *(ir.FloatType(tile.element) for tile in tiles)]
        wide = max(floats, key=lambda of: of.width)
    a, b, c = (
        _in_memory(_converted(_extension(tile.element), vector, wide))
        for tile, vector in zip(tiles, operands, strict=True)
    )
    row_type, zero = ir.VectorType.get([tiles[2].columns], wide), ix.value(0)

    def update_row(row: Value) -> None:
        def add_term(k: Value, total: Values) -> Values:
            factor = emit("vector.broadcast", emit("memref.load", a, row, k), to=row_type)
            terms = emit("vector.load", b, k, zero, to=row_type)
            if isinstance(wide, ir.FloatType):
                return [emit("vector.fma", factor, terms, total[0])]
            return [emit("arith.addi", emit("arith.muli", factor, terms), total[0])]

        start = emit("vector.load", c, row, zero, to=row_type)
        create("vector.store", [*for_loop(0, tiles[0].columns, [start], add_term), c, row, zero])

    # `vector.contract` would be unrolled in full, and take LLVM seconds for 16x16x16.
    for_each(0, tiles[0].rows, update_row)
    return _converted("arith.truncf", read(c), result)


@pattern(MAP)
def map_elements(op: ir.OpView, operands: Values) -> Rewrite:
    """A loop over buffers, so that the region is compiled once and not once for each element."""
    tile = tile_of(op.result)
    sources = [_in_memory(vector) for vector in operands]
    result = scratch([tile.rows, tile.columns], tile.scalar)

    def apply(row: Value, column: Value) -> None:
        elements = [emit("memref.load", source, row, column) for source in sources]
        create("memref.store", [apply_to_elements(op, elements), result, row, column])

    for_each(0, tile.rows, lambda row: for_each(0, tile.columns, lambda column: apply(row, column)))
    return read(result)


@pattern(EXTRACT)
def extract(op: ir.OpView, operands: Values) -> Rewrite:
    position = _position(op.operation, tile_of(op.operands[0]))
    return emit("memref.load", _in_memory(operands[0]), *position)


@pattern(INSERT)
def insert(op: ir.OpView, operands: Values) -> Rewrite:
    tile, buffer = tile_of(op.result), _in_memory(operands[1])
    position = _position(op.operation, tile)
    create("memref.store", [operands[0], buffer, *position])
    return read(buffer)


def _position(op: ir.Operation, tile: Tile) -> Values:
    index = op.operands[-1]
    require(ix.less(index, tile.rows * tile.columns), f"'{op.name}' has an index outside the tile")
    return ix.values([ix.div(index, tile.columns), ix.rem(index, tile.columns)])


def _in_memory(vector: Value) -> Value:
    buffer = scratch(ir.VectorType(vector.type).shape, element_type(vector))
    write(vector, buffer)
    return buffer


def _extension(element: ir.Type) -> str:
    if isinstance(element, ir.IntegerType):
        return "arith.extui" if element.is_unsigned else "arith.extsi"
    return "arith.extf"


def _converted(name: str, vector: Value, element: ir.Type) -> Value:
    to = ir.VectorType.get(ir.VectorType(vector.type).shape, element)
    return vector if vector.type == to else emit(name, vector, to=to)


def _vector_type(of: ir.Type) -> ir.Type | None:
    tile = Tile.of(of)
    return None if tile is None else ir.VectorType.get([tile.rows, tile.columns], tile.scalar)
