"""Rules that turn tiles into KHR cooperative matrices."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, create, emit
from passloom_plugin.core.diagnostics import PassError, position_of
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.ops import COMPUTE, CONSTANT, EXTRACT, INSERT, LOAD, STORE
from passloom_plugin.tiles.spirv.buffers import ShaderBuffer
from passloom_plugin.tiles.spirv.instructions import as_word, instruction, read, write
from passloom_plugin.tiles.spirv.interface import Matrix, ProductShape
from passloom_plugin.tiles.spirv.memory import note_store
from passloom_plugin.tiles.spirv.structure import Variable
from passloom_plugin.tiles.spirv.translation import Rules, Translation
from passloom_plugin.tiles.spirv.types import FUNCTION, converted, enum, pointer
from passloom_plugin.tiles.types import Tile, tile_of

RULES = Rules()


def matrix_type(t: Translation, op: ir.Operation) -> ir.Type:
    """The type of the op's result, which the device will have to offer."""
    tile = tile_of(op.result)
    t.shader.require("CooperativeMatrixKHR")
    t.shader.require_type(tile.scalar)
    matrix = Matrix(tile.rows, tile.columns, str(tile.element), tile.role)
    t.shader.interface.matrices.setdefault(matrix, position_of(op.location))
    return converted(tile.type)


def element_of(matrix: Variable, tile: Tile, number: Value) -> Value:
    """A pointer to one of the elements that this thread holds."""
    return instruction("AccessChain", matrix.address, number, to=pointer(tile.scalar, FUNCTION))


@RULES.on(LOAD)
def _load(t: Translation, op: ir.Operation, buffer: ShaderBuffer, *indices: Value) -> Value:
    start, stride, layout = _place(op, buffer, indices)
    return emit(
        "spirv.KHR.CooperativeMatrixLoad",
        start,
        stride,
        to=matrix_type(t, op),
        matrix_layout=layout,
        memory_operand=buffer.access,
    )


@RULES.on(STORE)
def _store(
    t: Translation, op: ir.Operation, tile: Value, buffer: ShaderBuffer, *indices: Value
) -> None:
    note_store(t, buffer)
    start, stride, layout = _place(op, buffer, indices)
    create(
        "spirv.KHR.CooperativeMatrixStore",
        [start, tile, stride],
        matrix_layout=layout,
        memory_operand=buffer.access,
    )


def _place(
    op: ir.Operation, buffer: ShaderBuffer, indices: Sequence[Value]
) -> tuple[Value, Value, ir.Attribute]:
    """SPIR-V counts the stride in pointees, as `leadDimension` counts it in elements."""
    if buffer.storage == FUNCTION:
        raise PassError(op, f"'{op.name}' needs memory that the whole subgroup sees")
    access = Access(op)
    layout = "ColumnMajor" if access.by_columns else "RowMajor"
    stride = as_word(access.lead * buffer.cells.count)
    return buffer.pointer(buffer.position(indices)), stride, enum("coop_matrix_layout_khr", layout)


@RULES.on(CONSTANT)
def _fill(t: Translation, op: ir.Operation, scalar: Value) -> Value:
    return instruction("CompositeConstruct", scalar, to=matrix_type(t, op))


@RULES.on(COMPUTE)
def _product(t: Translation, op: ir.Operation, *operands: Value) -> Value:
    a, b, c = map(tile_of, op.operands)
    product = ProductShape(
        c.rows, c.columns, a.columns, str(a.element), str(b.element), str(c.element)
    )
    t.shader.interface.products.setdefault(product, position_of(op.location))
    signs = [f"{name}Signed" for name, tile in (("A", a), ("B", b)) if _is_signed(tile)]
    built = create("spirv.KHR.CooperativeMatrixMulAdd", operands, [matrix_type(t, op)])
    if signs:
        # The sum wraps, so its sign changes no bit; but devices list it with that of the factors.
        flags = enum("cooperative_matrix_operands_khr", *signs, "CSigned", "ResultSigned")
        built.attributes["matrix_operands"] = flags
    return built.result


def _is_signed(tile: Tile) -> bool:
    return isinstance(tile.element, ir.IntegerType) and not tile.element.is_unsigned


@RULES.on(EXTRACT)
def _extract(_: Translation, op: ir.Operation, matrix: Value, index: Value) -> Value:
    tile = tile_of(op.operands[0])
    return read(element_of(Variable.holding(matrix), tile, index), tile.scalar)


@RULES.on(INSERT)
def _insert(_: Translation, op: ir.Operation, new: Value, matrix: Value, index: Value) -> Value:
    variable = Variable.holding(matrix)
    write(element_of(variable, tile_of(op.result), index), new)
    return variable.get()
