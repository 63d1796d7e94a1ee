"""What a shader expects of the host that launches it, as plain data."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from passloom_plugin.core.errors import Position


class PushedWord(NamedTuple):
    """One 32-bit push constant, and the argument that it comes from."""

    argument: int
    part: Literal["bits", "index", "offset", "size", "stride"]
    number: int = 0
    """Which word of the bits, or which dimension."""


class Matrix(NamedTuple):
    rows: int
    columns: int
    element: str
    role: str


class ProductShape(NamedTuple):
    """Its sizes, and the element types of its operands as tiles spell them."""

    m: int
    n: int
    k: int
    a: str
    b: str
    c: str

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}: {self.a} * {self.b} + {self.c}"


@dataclass
class Interface:
    entry: str
    bindings: list[int] = field(default_factory=list)
    """The argument behind each storage buffer of set 0."""
    written: set[int] = field(default_factory=set)
    """The arguments that the kernel may store to."""
    pushed: list[PushedWord] = field(default_factory=list)
    workgroup_bytes: int = 0
    capabilities: set[str] = field(default_factory=set)
    float_widths: set[int] = field(default_factory=set)
    matrices: dict[Matrix, Position | None] = field(default_factory=dict)
    products: dict[ProductShape, Position | None] = field(default_factory=dict)
