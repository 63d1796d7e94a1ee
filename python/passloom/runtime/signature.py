"""What a compiled function takes and returns, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from passloom.storage.arrays import DType
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import Demand
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.guards.sizes import Equalities
from passloom_plugin.tiles.sizes import Triple


@dataclass(frozen=True)
class DataType:
    spelling: str
    dtype: DType
    shape: tuple[int | None, ...] | None = None
    """None for a scalar; a None inside stands for a dynamic size."""
    encoding: Encoding | None = None
    is_buffer: bool = False
    """Whether it is a memref, which the function may write in place."""
    strides: tuple[int | None, ...] | None = None
    """In elements, for a memref with a strided layout."""
    offset: int = 0
    demand: Demand = Demand.SORTED
    """What the code needs of a matrix's rows. That may be less than its encoding says."""

    def __str__(self) -> str:
        return self.spelling

    def check_shape(self, shape: tuple[int, ...]) -> None:
        declared = self.shape or ()
        if len(shape) == len(declared) == declared.count(None):
            return
        if len(shape) != len(declared) or any(
            size not in (None, given) for size, given in zip(declared, shape, strict=True)
        ):
            raise PassloomError(f"expected {self}, got shape {shape}")


@dataclass(frozen=True)
class Parameter:
    number: int
    name: str | None
    type: DataType

    def __str__(self) -> str:
        return f"argument {self.number}" + (f" ({self.name})" if self.name else "")


class Conflict(NamedTuple):
    """Two memref parameters whose arrays must not overlap."""

    first: int
    second: int
    may_be_same: bool = False
    """Whether they may still be one and the same view, as for an element-wise op in place."""


@dataclass(frozen=True)
class Form:
    """An argument that the compiled code takes once more, in another format."""

    argument: int
    encoding: Encoding | None


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    results: tuple[DataType, ...]
    equal_sizes: Equalities = ()
    likely_equal_sizes: Equalities = ()
    """Those that only a loop or a branch relies on. Guards check them; passloom-run uses them."""
    conflicts: tuple[Conflict, ...] = ()
    forms: tuple[Form, ...] = ()
    row_checks: tuple[int, ...] = ()
    """The matrices that the code can check as it goes. It takes a record for each, at the end."""

    @property
    def passed(self) -> tuple[Parameter, ...]:
        """What the compiled code takes. A form has the number and the name of its argument."""
        sources = ((self.parameters[form.argument], form.encoding) for form in self.forms)
        forms = (replace(each, type=replace(each.type, encoding=to)) for each, to in sources)
        return (*self.parameters, *forms)

    def __str__(self) -> str:
        parameters = (
            f"{each.name}: {each.type}" if each.name else str(each.type) for each in self.parameters
        )
        return f"@{self.name}({', '.join(parameters)}) -> ({', '.join(map(str, self.results))})"

    def check_count(self, count: int) -> None:
        if count != len(self.parameters):
            raise PassloomError(f"{self} takes {len(self.parameters)} argument(s), got {count}")

    def with_dtypes(self, parameters: Sequence[DType], results: Sequence[DType]) -> "Signature":
        """For arrays that hold the same bits: unsigned integers, say."""
        return replace(
            self,
            parameters=tuple(
                replace(each, type=replace(each.type, dtype=dtype))
                for each, dtype in zip(self.parameters, parameters, strict=True)
            ),
            results=tuple(
                replace(each, dtype=dtype)
                for each, dtype in zip(self.results, results, strict=True)
            ),
        )


@dataclass(frozen=True)
class DeclaredSizes:
    """The grid and the block that a kernel's attributes require, if they do."""

    grid: Triple | None = None
    block: Triple | None = None


DTYPES: dict[str, DType] = {
    "i1": np.dtype(np.bool_),
    "index": np.dtype(np.int64),
    **{f"{sign}i{bits}": np.dtype(f"int{bits}") for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"complex<f{bits}>": np.dtype(f"complex{2 * bits}") for bits in (32, 64)},
}
