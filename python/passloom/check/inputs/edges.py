"""The numbers of a type at which ops and rewrites go wrong, and numbers that use all its bits."""

import numpy as np

from passloom.check.inputs.numbers import Numbers, bits_of, draw, from_bits, narrowed
from passloom.check.leeway import Leave
from passloom.check.survey import Traits
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array

_LARGEST_COUNT = 256
_DIGITS = (8, 11, 24)
"""Of bf16, f16 and f32. A number just past one of their midpoints shows a double rounding."""


class Edges:
    """For the elements of one parameter."""

    def __init__(self, declared: DataType, traits: Traits) -> None:
        self._declared, self._traits = declared, traits
        self._is_count = declared.spelling == "index" and not traits.only_calculates
        # Huge and tiny floats would make the order of a sum matter, or overflow beside a zero.
        self._is_wild = traits.leeway.most < Leave.ROUNDING and not traits.has_sparse
        is_integer = declared.dtype.kind in "biu"
        few, others = self._integers() if is_integer else self._floats()
        self.few = _distinct(few)
        """Those that are tried in all combinations. They begin with 0 and 1."""
        self.all = _distinct(np.concatenate([few, others]))

    def random(self, count: int, random: np.random.Generator) -> Array:
        declared, kind = self._declared, self._declared.dtype.kind
        if self._is_count:
            return random.integers(0, 12, count)
        if kind in "biu":
            bits = random.integers(0, 1 << 64, count, np.uint64).view(np.int64)
            drawn = from_bits(bits >> random.integers(0, 64, count), declared)
        elif kind == "f" and self._is_wild:
            widest = np.finfo(declared.dtype).maxexp - 1
            powers = 2.0 ** (random.uniform(-1, 1, count) * random.choice([1, 1, 12, widest]))
            drawn = narrowed(
                (random.uniform(-2, 2, count) * powers).astype(declared.dtype), declared
            )
        else:
            return draw(Numbers.FRACTIONS, count, declared, self._traits, random)
        return np.where(random.random(count) < 0.15, random.choice(self.all, count), drawn)

    def _integers(self) -> tuple[Array, Array]:
        traits, width = self._traits, bits_of(self._declared)
        half, marks = 1 << width - 1, [*traits.landmarks, *traits.integers, width]
        few = [0, 1, -1, 2, half, half - 1]
        marks += [sign << power for power in range(width - 1) for sign in (1, -1)]
        if traits.float_bits:
            marks += [half // 2 + (half >> digits + 1) for digits in _DIGITS]
        near = [int(each) + step for each in marks if abs(each) < 1 << 64 for step in (0, -1, 1)]
        near += range(256) if width <= 8 else ()
        if self._is_count:
            few, near = few[:4], [each for each in near if 0 <= each <= _LARGEST_COUNT]
        few_bits, near_bits = ([n % (1 << 64) for n in each] for each in (few, near))
        return (
            from_bits(np.array(few_bits, np.uint64), self._declared),
            from_bits(np.array(near_bits, np.uint64), self._declared),
        )

    def _floats(self) -> tuple[Array, Array]:
        traits, declared, dtype = self._traits, self._declared, self._declared.dtype
        few, others = [0.0, 1.0, -0.0, -1.0], [0.5, -2.5, 2.0, 3.0]
        if dtype.kind == "c":
            return np.array([*few, 1j], dtype), np.array(others, dtype)
        few += [np.inf, -np.inf, np.nan] if traits.is_ieee else []
        with np.errstate(all="ignore"):
            if self._is_wild:
                limits = np.finfo(dtype)
                ends = [limits.max, limits.smallest_normal, limits.smallest_subnormal, limits.eps]
                powers = [2.0**power for power in (-1, 0, limits.nmant, limits.nmant + 1, 31, 63)]
                usual = [*ends, *powers, 0.1, *(1 + 2.0**-digits for digits in _DIGITS)]
                marks = np.array([*traits.landmarks, *traits.floats, *usual], dtype)
                near = np.concatenate([marks, *(np.nextafter(marks, to * marks) for to in (0, 2))])
                others += [each for each in [*near, *-near] if np.isfinite(each)]
            return np.array(few, dtype), narrowed(np.array(others, dtype), declared)


def _distinct(numbers: Array) -> Array:
    """By their bits, and in their order."""
    _, firsts = np.unique(numbers.view(f"V{numbers.itemsize}"), return_index=True)
    return numbers[np.sort(firsts)]
