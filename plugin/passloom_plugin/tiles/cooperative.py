"""The rules of `spirv.KHR` cooperative-matrix loads and stores that upstream does not check."""

import re

from mlir import ir

from passloom_plugin.core.building import Value, read_integer
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.tiles.access import STORAGE_CLASSES, STORAGE_RULE, Lines
from passloom_plugin.tiles.multiples import ANY, Congruence
from passloom_plugin.tiles.types import packed_bytes

KHR_LOAD, KHR_STORE = "spirv.KHR.CooperativeMatrixLoad", "spirv.KHR.CooperativeMatrixStore"

# The bindings expose these types only as text.
_MATRIX = re.compile(r"!spirv\.coopmatrix<(\d+)x(\d+)x(\w+), \w+, \w+>")
_POINTER = re.compile(r"!spirv\.ptr<(.*), (\w+)>")


def khr_access_problem(op: ir.Operation) -> str | None:
    is_store = op.name == KHR_STORE
    pointer, stride = op.operands[0], op.operands[1 + is_store]
    matrix = _MATRIX.fullmatch(str((op.operands[1] if is_store else op.result).type))
    spelling = _POINTER.fullmatch(str(pointer.type))
    assert matrix is not None and spelling is not None
    pointee, storage = ir.Type.parse(spelling[1]), spelling[2]
    size = packed_bytes(pointee)
    if not size:
        return f"needs a pointer to a number or a vector of numbers, not to {pointee}"
    if storage not in STORAGE_CLASSES:
        return f"needs a pointer into {STORAGE_RULE}, not {storage}"
    if "alignment" in op.attributes and read_integer(op, "alignment").bit_count() != 1:
        return "has an alignment that is not a power of two"
    by_columns = "ColumnMajor" in str(op.attributes["matrix_layout"])
    lines = Lines.of(
        int(matrix[1]), int(matrix[2]), ir.Type.parse(matrix[3]), by_columns=by_columns
    )
    unit = Congruence(size)
    return lines.problem(_start(pointer) * unit, _number(stride) * unit, is_store=is_store)


def _number(value: Value) -> Congruence:
    op = defining_op(value, "spirv.Constant")
    return ANY if op is None else Congruence(read_integer(op, "value"))


def _start(pointer: Value) -> Congruence:
    """In pointees, where the pointer is an element of the first array of a variable."""
    chain = defining_op(pointer, "spirv.AccessChain")
    if chain is None or not defining_op(chain.operands[0], "spirv.mlir.addressof"):
        return ANY
    *outer, last = map(_number, list(chain.operands)[1:])
    return last if all(each == Congruence(0) for each in outer) else ANY
