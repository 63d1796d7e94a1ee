"""What a sparse library must provide, and the descriptions that it is given."""

from dataclasses import dataclass
from typing import Any, Protocol

from passloom.runtime.data.arrays import DType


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
    native: Any = None
    """The backend's own object."""
    pending: Any = None
    """What an SpGEMM into this matrix holds until it is copied out."""
    coming: int = 0
    """The number of entries that it will bring."""


@dataclass(frozen=True)
class Product:
    name: str
    env: Handle
    alpha: complex
    a: Handle
    b: Handle
    beta: complex
    c: Handle
    modes: tuple[str, str]


class Backend(Protocol):
    """Its operands have been checked for kind, liveness, element type and shape."""

    def allocate(self, size: int) -> int: ...
    def release(self, buffer: int) -> None: ...
    def copy(self, target: int, source: int, size: int) -> None: ...
    def synchronize(self) -> None: ...
    def create(self, handle: Handle) -> None: ...
    def destroy(self, handle: Handle) -> None: ...
    def rebind(self, matrix: Handle) -> None: ...
    def workspace_size(self, product: Product) -> int: ...
    def multiply(self, product: Product, workspace: int) -> None: ...

    def spgemm(self, product: Product) -> int:
        """Returns the number of entries of the result."""

    def spgemm_copy(self, matrix: Handle) -> None: ...
