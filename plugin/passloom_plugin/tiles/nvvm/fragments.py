"""The products that WMMA has, and the part of a tile that one thread holds for them.

PTX does not say which elements a thread holds. It promises only that two fragments agree if their
product's shape, role and element type do, and, for a multiplicand, the order it was loaded in.
"""

from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from passloom_plugin.core.building import integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.tiles.nvvm.hardware import WARP
from passloom_plugin.tiles.types import Tile, tile_of


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    def of_role(self, role: str) -> tuple[int, int]:
        return {"AOp": (self.m, self.k), "BOp": (self.k, self.n), "COp": (self.m, self.n)}[role]


class _Products(NamedTuple):
    multiplicands: tuple[str, ...]
    accumulators: tuple[str, ...]
    shapes: tuple[Shape, ...]

    def __str__(self) -> str:
        inputs, outputs = " or ".join(self.multiplicands), " or ".join(self.accumulators)
        return f"{inputs} into {outputs} at {', '.join(map(str, self.shapes))}"


_DEPTH_16 = (Shape(16, 16, 16), Shape(32, 8, 16), Shape(8, 32, 16))
_PRODUCTS = (
    _Products(("f16",), ("f16", "f32"), _DEPTH_16),
    _Products(("si8", "ui8"), ("i32",), _DEPTH_16),
    _Products(("f32",), ("f32",), (Shape(16, 16, 8),)),
    _Products(("f64",), ("f64",), (Shape(8, 8, 4),)),
)
_WHAT_EXISTS = f"it multiplies, as MxNxK: {'; '.join(map(str, _PRODUCTS))}"


@dataclass(frozen=True)
class Fragment:
    tile: Tile
    shape: Shape
    by_columns: bool = False
    """Whether a multiplicand is loaded in column-major order. An accumulator has no order."""

    @staticmethod
    def of(tile: Tile, at: ir.Location | None = None) -> "Fragment":
        """The first that can hold `tile`."""
        for products in _PRODUCTS:
            elements = products.accumulators if tile.role == "COp" else products.multiplicands
            for shape in products.shapes if str(tile.element) in elements else ():
                if shape.of_role(tile.role) == (tile.rows, tile.columns):
                    return Fragment(tile, shape)
        raise PassError(at, f"WMMA has no {tile.type}; {_WHAT_EXISTS}")

    @property
    def is_accumulator(self) -> bool:
        return self.tile.role == "COp"

    @property
    def ptx_element(self) -> str:
        element = str(self.tile.element)
        if element == "f32" and not self.is_accumulator:
            return "tf32"
        return {"si8": "s8", "ui8": "u8", "i32": "s32"}.get(element, element)

    @property
    def element_bytes(self) -> int:
        scalar = self.tile.scalar
        assert isinstance(scalar, ir.IntegerType | ir.FloatType)
        return scalar.width // 8

    @property
    def tile_bytes(self) -> int:
        return self.tile.rows * self.tile.columns * self.element_bytes

    @property
    def share(self) -> int:
        """How many different elements a thread holds."""
        return self.tile.rows * self.tile.columns // WARP

    @property
    def length(self) -> int:
        """How many it has room for: an f16 multiplicand repeats its share to fill 8 registers."""
        return 16 if self.ptx_element == "f16" and not self.is_accumulator else self.share

    @property
    def type(self) -> ir.Type:
        """What a tile becomes."""
        return self.vector_of(self.tile.scalar)

    def vector_of(self, element: ir.Type) -> ir.Type:
        return ir.VectorType.get([self.length], element)

    @property
    def registers(self) -> list[ir.Type]:
        """The same bits, as the instructions take them."""
        scalar = self.tile.scalar
        if self.ptx_element == "f16":
            return [ir.VectorType.get([2], scalar)] * (self.length // 2)
        if self.ptx_element in ("s8", "u8", "tf32"):
            return [integer(32)] * (self.length * self.element_bytes // 4)
        return [scalar] * self.length


def product_shape(op: ir.Operation | ir.OpView) -> Shape:
    """That of a `gpu.subgroup_mma_compute`, if WMMA has the product."""
    a, b, c = map(tile_of, op.operands)
    shape = Shape(a.rows, b.columns, a.columns)
    if a.element == b.element and any(
        str(a.element) in each.multiplicands
        and str(c.element) in each.accumulators
        and shape in each.shapes
        for each in _PRODUCTS
    ):
        return shape
    product = f"{a.element} by {b.element} into {c.element} at {shape}"
    raise PassError(op, f"WMMA cannot multiply {product}; {_WHAT_EXISTS}")
