"""Reads and builds `!gpu.mma_matrix`, which the bindings expose only as text."""

import re
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value, integer
from passloom_plugin.core.traversal import AnyOp

_SPELLING = re.compile(r'!gpu\.mma_matrix<(\d+)x(\d+)x(\w+), "(\w+)">')


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    element: ir.Type
    role: str
    """AOp, BOp or COp: its place in a product."""

    @staticmethod
    def of(of: ir.Type) -> "Tile | None":
        match = _SPELLING.fullmatch(str(of))
        return match and Tile(
            int(match[1]), int(match[2]), ir.Type.parse(match[3], of.context), match[4]
        )

    @property
    def type(self) -> ir.Type:
        spelling = f'!gpu.mma_matrix<{self.rows}x{self.columns}x{self.element}, "{self.role}">'
        return ir.Type.parse(spelling, self.element.context)

    @property
    def scalar(self) -> ir.Type:
        """What arith computes on: the element without its sign, so `i8` for `si8` and `ui8`."""
        element = self.element
        return integer(element.width) if isinstance(element, ir.IntegerType) else element


def is_tile(of: ir.Type) -> bool:
    return str(of).startswith("!gpu.mma_matrix<")


def uses_tiles(op: AnyOp) -> bool:
    return any(is_tile(value.type) for value in (*op.operands, *op.results))


def packed_bytes(element: ir.Type) -> int:
    """The size of a number or a 1-D vector, unpadded; 0 if it is not whole bytes."""
    count = 1
    if isinstance(element, ir.VectorType):
        if element.rank != 1 or element.scalable:
            return 0
        count, element = element.shape[0], element.element_type
    if not isinstance(element, ir.IntegerType | ir.FloatType) or element.width % 8:
        return 0
    return count * element.width // 8


def tile_of(value: Value) -> Tile:
    tile = Tile.of(value.type)
    assert tile is not None
    return tile


def mismatch(first: Tile, second: Tile) -> str | None:
    """Why the elements of two tiles cannot be paired, whatever their types."""
    if (first.rows, first.columns) != (second.rows, second.columns):
        return f"shapes {first.rows}x{first.columns} and {second.rows}x{second.columns}"
    if first.role != second.role:
        return (
            f"roles {first.role} and {second.role}, which have different layouts: "
            "store one and load it in the other role"
        )
    return None
