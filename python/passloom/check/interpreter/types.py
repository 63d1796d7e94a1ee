"""MLIR's types as plain data. Those of numbers are in `scalars.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom_plugin.formats.encoding import Encoding

Type = Any
"""Any class here or in `scalars.py`. MLIR's verifier has checked which one an op gets."""


@dataclass(frozen=True)
class Shaped:
    shape: tuple[int | None, ...] | None
    """None for a size, or a rank, that is not known."""
    element: Type

    def sizes(self, dynamic: Sequence[int] = ()) -> tuple[int, ...]:
        """The shape, with `dynamic` in the place of its unknown sizes."""
        assert self.shape is not None
        given = iter(dynamic)
        sizes = tuple(next(given) if size is None else size for size in self.shape)
        if any(size < 0 for size in sizes):
            raise UndefinedBehaviourError(f"the shape {sizes} has a negative size")
        return tuple(map(int, sizes))

    def admits(self, sizes: Sequence[int]) -> bool:
        return self.shape is None or agrees(self.shape, sizes)

    def require(self, sizes: Sequence[int]) -> None:
        if not self.admits(sizes):
            raise UndefinedBehaviourError(
                f"the shape {tuple(sizes)} is not the type's {self.spelled_shape}"
            )

    @property
    def spelled_shape(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.shape or ())
        return f"({', '.join(sizes)})"


@dataclass(frozen=True)
class TensorType(Shaped):
    encoding: Encoding | None = None


@dataclass(frozen=True)
class MemRef(Shaped):
    layout: tuple[int | None, ...] | None = None
    """The offset, then the strides. None for the default: row by row, from the start."""
    is_workgroup: bool = False


@dataclass(frozen=True)
class Vector(Shaped):
    pass


@dataclass(frozen=True)
class TileType(Shaped):
    pass


@dataclass(frozen=True)
class Specifier:
    encoding: Encoding
    spelling = "a storage specifier"


@dataclass(frozen=True)
class FunctionType:
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]
    spelling = "a function"


@dataclass(frozen=True)
class Opaque:
    """A type whose values rules pass on, or make, with no need to know it."""

    spelling: str
    is_shaped: bool = False
    """Whether it is a scalable or huge vector, or a memref with no strides. No rule makes those."""


def element_of(of: Type) -> Type:
    return of.element if isinstance(of, Shaped) else of


def is_sparse(of: Type) -> bool:
    return isinstance(of, TensorType) and of.encoding is not None


def agrees(known: Sequence[int | None], actual: Sequence[int]) -> bool:
    return len(known) == len(actual) and all(
        static in (None, each) for static, each in zip(known, actual, strict=True)
    )
