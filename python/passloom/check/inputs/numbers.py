"""Chooses the numbers that an argument holds."""

import enum

import numpy as np

from passloom.check.signatures import NarrowData
from passloom.check.survey import Traits
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array, DType
from passloom_plugin.formats.encoding import NARROW_TYPES

_SIGNS = np.array([1, 1, -1])


class Numbers(enum.Enum):
    SMALL = enum.auto()
    """Whole, of either sign, and not zero. Their sums are exact in any order."""
    TAME = enum.auto()
    """From 1 to 3, which suits a divisor, an index or a shift."""
    EQUAL = enum.auto()
    WITH_ZEROS = enum.auto()
    FRACTIONS = enum.auto()
    """Floats that use every bit. They are positive, so sums do not cancel."""
    EXTREME = enum.auto()


def draw(
    numbers: Numbers, count: int, declared: DataType, traits: Traits, random: np.random.Generator
) -> Array:
    return narrowed(_draw(numbers, count, declared.dtype, traits, random), declared)


def bits_of(declared: DataType) -> int:
    if isinstance(declared, NarrowData):
        return declared.bits
    return 1 if declared.dtype.kind == "b" else 8 * declared.dtype.itemsize


def from_bits(bits: Array, declared: DataType) -> Array:
    """The real numbers whose bits are the lowest of these."""
    dtype, spare = declared.dtype, 64 - bits_of(declared)
    highest = bits.astype(np.uint64) << spare
    if dtype.kind == "f":
        return (highest >> 64 - 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    return (highest.view(np.int64 if dtype.kind == "i" else np.uint64) >> spare).astype(dtype)


def narrowed(drawn: Array, declared: DataType) -> Array:
    """The nearest numbers of a type that is narrower than its dtype."""
    if declared.encoding and declared.encoding.narrow:
        return drawn.astype(NARROW_TYPES[declared.encoding.narrow]).astype(drawn.dtype)
    if not isinstance(declared, NarrowData):
        return drawn
    if drawn.dtype.kind == "f":  # A bf16 is the upper half of an f32.
        return (drawn.view(np.uint32) & 0xFFFF0000).view(np.float32)
    lowest = 0 if drawn.dtype.kind == "u" else -(1 << declared.bits - 1)
    return drawn.clip(lowest, lowest + (1 << declared.bits) - 1)


def _draw(
    numbers: Numbers, count: int, dtype: DType, traits: Traits, random: np.random.Generator
) -> Array:
    if dtype.kind == "c":
        plain = Numbers.SMALL if numbers is Numbers.EXTREME else numbers
        real, imaginary = (_draw(plain, count, np.dtype("f8"), traits, random) for _ in "ri")
        return np.array(real + 1j * imaginary * (real != 0), dtype)
    if dtype.kind == "b":
        return random.random(count) < (1 if numbers is Numbers.TAME else 0.6)
    if numbers is Numbers.EQUAL:
        return np.full(count, 2, dtype)
    if numbers is Numbers.TAME:
        return random.integers(1, 4, count).astype(dtype)
    if numbers is Numbers.FRACTIONS and dtype.kind == "f":
        return random.uniform(0.5, 2, count).astype(dtype)
    signs = 1 if dtype.kind == "u" else _SIGNS[random.integers(0, 3, count)]
    drawn = (random.integers(1, 10, count) * signs).astype(dtype)
    if numbers is Numbers.WITH_ZEROS:
        drawn[random.permutation(count)[: (count + 1) // 2]] = 0
    elif numbers is Numbers.EXTREME:
        is_replaced = random.random(count) < 0.75
        drawn[is_replaced] = random.choice(_extremes(dtype, traits), is_replaced.sum())
    return drawn


def _extremes(dtype: DType, traits: Traits) -> Array:
    if dtype.kind == "f":
        special = [np.inf, -np.inf, np.nan] if traits.is_ieee else []
        usual = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, *special]
        # In a sum, a huge constant would make the order matter.
        constants = traits.floats if traits.is_ieee and traits.only_calculates else ()
        with np.errstate(over="ignore"):
            return np.array([*usual, *constants, *constants], dtype)
    limits = np.iinfo(dtype)
    near = {constant + step for constant in (0, *traits.integers) for step in (-1, 0, 1)}
    fitting = sorted(each for each in near if limits.min <= each <= limits.max)
    ends = [limits.min, limits.min + 1, limits.max // 2 + 1, limits.max]
    return np.array(fitting + ends * max(len(fitting) // 8, 1), dtype)
