"""What a sparse library must provide, and the descriptions that it is given."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from passloom.storage.arrays import DType


@dataclass(eq=False)
class Handle:
    kind: str
    """env, dnvec, dnmat or spmat."""
    shape: tuple[int, ...] = ()
    dtype: Any = None
    values: int = 0
    format: str | None = None
    entries: int = 0
    indices: tuple[int, ...] = ()
    index_types: tuple[DType, ...] = ()
    pitch: int | None = None
    """The elements from one row to the next, in a dense matrix that is part of a wider one."""
    native: Any = None
    """The backend's own object."""
    pending: Any = None
    """What an SpGEMM into this matrix holds until it is copied out."""
    coming: int | None = None
    """The number of entries that an SpGEMM will bring."""

    @property
    def size(self) -> int:
        """The number of values that it stores."""
        return self.entries if self.format else math.prod(self.shape)


@dataclass(frozen=True)
class ProductCall:
    name: str
    env: Handle
    alpha: complex
    a: Handle
    b: Handle
    beta: complex
    c: Handle
    modes: tuple[str, ...]

    @property
    def has_terms(self) -> bool:
        return bool(self.a.size and self.b.size and (self.c.size or self.name == "spgemm"))

    @property
    def scalars(self) -> list[Any]:
        """Alpha and beta, in the element type."""
        dtype = self.c.dtype
        return [dtype.type(s if dtype.kind == "c" else s.real) for s in (self.alpha, self.beta)]


class Backend(Protocol):
    """Its operands have been checked, and a product has terms: cuSPARSE mishandles the others."""

    def create(self, handle: Handle) -> None: ...
    def destroy(self, handle: Handle) -> None: ...
    def rebind(self, matrix: Handle) -> None: ...
    def workspace_size(self, product: ProductCall) -> int: ...
    def multiply(self, product: ProductCall, workspace: int) -> None: ...

    def spgemm(self, product: ProductCall) -> int:
        """Returns the number of entries of the result."""

    def spgemm_copy(self, matrix: Handle) -> None: ...
