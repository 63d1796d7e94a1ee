"""The types of numbers, and what their values are.

An integer is a Python `int` in the signed range of its width, so a true `i1` is -1. A float is a
Python `float` that its type can hold exactly, and a complex number is a pair of those. In a proof,
a `Symbol` may stand for any of them.
"""

import functools
import math
import struct
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from passloom.check.interpreter.symbols import Symbol, complex_of

TRUE, FALSE = -1, 0


@dataclass(frozen=True, slots=True)
class Integer:
    width: int
    is_unsigned: bool = False
    """Matters only where no op chooses the sign: in printing, and in products of tiles."""
    is_index: bool = False
    lowest: int = field(init=False, repr=False)
    mask: int = field(init=False, repr=False)
    zero = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "lowest", -(1 << self.width >> 1))
        object.__setattr__(self, "mask", (1 << self.width) - 1)

    def fit(self, exact: int | Symbol) -> Any:
        """Wraps around."""
        if type(exact) is not int and isinstance(exact, Symbol):
            return exact.fit(self)
        if self.lowest <= exact < -self.lowest:
            return +exact  # The sign makes an int of a bool.
        return ((exact - self.lowest) & self.mask) + self.lowest

    def to_bits(self, value: int) -> int:
        """The same bits, read as an unsigned number."""
        return value & self.mask

    from_bits = fit

    def natural(self, value: int) -> int:
        """The number that a reader takes `value` for."""
        is_unsigned = self.is_unsigned or self.width == 1
        return self.to_bits(value) if is_unsigned else value

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest that holds the type."""
        if self.width == 1:
            return np.dtype(bool)
        size = next((size for size in (1, 2, 4, 8) if self.width <= 8 * size), None)
        return np.dtype(f"{'u' if self.is_unsigned else 'i'}{size}" if size else object)

    def __str__(self) -> str:
        return "index" if self.is_index else f"{'u' * self.is_unsigned}i{self.width}"


@dataclass(frozen=True, slots=True)
class Float:
    name: str
    width: int
    precision: int
    """Bits of the significand, with the hidden one."""
    code: str
    """Its format character in `struct` and NumPy. A bf16 is the upper half of an f32."""
    zero = 0.0

    def fit(self, exact: float | Symbol) -> Any:
        """Rounds to the nearest value, and to the even one of two."""
        if self.width == 64:
            return exact
        if isinstance(exact, Symbol):
            return exact.fit(self)
        if self.name == "bf16" and math.isfinite(exact):
            unit = max(2.0 ** (math.frexp(exact)[1] - self.precision), 2.0**-133)
            exact = math.copysign(round(exact / unit) * unit, exact)
        try:
            rounded: float = struct.unpack(form := "<" + self.code, struct.pack(form, exact))[0]
        except OverflowError:
            return math.copysign(math.inf, exact)
        return rounded

    def nearest(self, exact: int | Fraction | Symbol) -> Any:
        """Like `fit`, for a number that becoming a Python float would round once already."""
        if isinstance(exact, Symbol):
            return exact.fit(self)
        try:
            double = float(exact)
        except OverflowError:
            return math.inf if exact > 0 else -math.inf
        # A double with an odd last bit is no tie in a narrower type, so it rounds as `exact` does.
        if self.width < 64 and double != exact and struct.pack("<d", double)[0] % 2 == 0:
            double = math.nextafter(double, math.inf if exact > double else -math.inf)
        return self.fit(double)

    def to_bits(self, value: float | Symbol) -> Any:
        if isinstance(value, Symbol):
            return value.to_bits(self)
        if math.isnan(value):  # By hand, as a conversion would change its payload.
            double = int.from_bytes(struct.pack(">d", value))
            fraction = (double & (1 << 52) - 1) >> 53 - self.precision
            return double >> 63 << self.width - 1 | self._infinity | fraction
        return int.from_bytes(struct.pack(">" + self.code, value)[: self.width // 8])

    def from_bits(self, bits: int | Symbol) -> Any:
        if isinstance(bits, Symbol):
            return bits.from_bits(self)
        sign, magnitude = divmod(bits, 1 << self.width - 1)
        if magnitude > self._infinity:
            fraction = magnitude - self._infinity << 53 - self.precision
            code, data = "d", (sign << 63 | 0x7FF << 52 | fraction).to_bytes(8)
        else:
            code, data = self.code, bits.to_bytes(self.width // 8)
        value: float = struct.unpack(">" + code, data.ljust(struct.calcsize(code), b"\0"))[0]
        return value

    @property
    def smallest_normal(self) -> float:
        return float(self.from_bits(1 << self.precision - 1))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.code)

    @property
    def _infinity(self) -> int:
        return (1 << self.width - 1) - (1 << self.precision - 1)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Complex:
    part: Float
    zero = 0j

    @property
    def width(self) -> int:
        return 2 * self.part.width

    def fit(self, exact: complex) -> Any:
        return complex_of(self.part.fit(exact.real), self.part.fit(exact.imag))

    def to_bits(self, value: complex) -> Any:
        return self.part.to_bits(value.real) | self.part.to_bits(value.imag) << self.part.width

    def from_bits(self, bits: int) -> Any:
        imaginary, real = divmod(bits, 1 << self.part.width)
        return complex_of(self.part.from_bits(real), self.part.from_bits(imaginary))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.part.dtype, np.complex64)

    def __str__(self) -> str:
        return f"complex<{self.part}>"


INDEX = Integer(64, is_index=True)
FLOATS = {
    each.name: each
    for each in (
        Float("f16", 16, 11, "e"),
        Float("bf16", 16, 8, "f"),
        Float("f32", 32, 24, "f"),
        Float("f64", 64, 53, "d"),
    )
}


@functools.cache
def type_of(dtype: np.dtype[Any]) -> Any:
    """The widest that has this dtype. Objects are integers of more than 64 bits."""
    bits = {"b": 1, "O": 1 << 16}.get(dtype.kind, 8 * dtype.itemsize)
    if dtype.kind in "fc":
        return FLOATS[f"f{bits}"] if dtype.kind == "f" else Complex(FLOATS[f"f{bits // 2}"])
    return Integer(bits, is_unsigned=dtype.kind == "u")


def boolean(holds: object) -> int:
    return TRUE if holds else FALSE
