"""Turns subscripts into distinct loops, by adding loops and equations that tie them to the others.

A[2 * i + j] becomes A[p] where p = 2 * i + j. The loop over p can then walk the operand's level.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.formats.encoding import Axis

_Sum = Counter[int | None]
"""The factor of each loop, with the constant under None."""


class UnsupportedError(Exception):
    """Why an op is left to upstream's sparsifier."""


@dataclass(frozen=True)
class Equation:
    """The constant plus each loop times its factor is zero, or exceeds it by at most `slack`."""

    defines: int
    """The added loop, which has exactly one value for each value of the others."""
    factors: Mapping[int, int]
    constant: int = 0
    slack: int = 0

    def over(self, variables: Iterable[Axis]) -> dict[Axis, int]:
        """The factors of those of `variables` that it has, where loops may be split into blocks."""
        return {
            each: self.factors[each.dimension] * (1 if each.within_block else each.block)
            for each in variables
            if each.dimension in self.factors
        }

    def settles(self, variable: Axis, free: Iterable[Axis]) -> bool:
        """Whether it leaves `variable` one value at most, once all that are not `free` have one."""
        factors = self.over(free)
        return list(factors) == [variable] and abs(factors[variable]) > self.slack


def as_distinct_loops(
    subscripts: ir.AffineMap, unused: Iterator[int], is_result: bool
) -> tuple[ir.AffineMap, tuple[Equation, ...]]:
    """The new subscripts, and an equation for each added loop, after those of the loops in it."""
    reader, loops = _Reader(unused), list[int]()
    # Every equation of a result gets a reduction, even if that has the one value 0. So the loops
    # around the reductions still meet each of its elements.
    zero = _Sum({reader.define(_Sum()): 1} if is_result else {})
    for subscript in subscripts.results:
        if isinstance(subscript, ir.AffineDimExpr) and subscript.position not in loops:
            loops.append(subscript.position)
        else:
            loops.append(reader.define(_plus(reader.read(subscript), zero)))
    results = list(map(ir.AffineDimExpr.get, loops))
    return ir.AffineMap.get(max(loops) + 1, 0, results), tuple(reader.equations)


class _Reader:
    def __init__(self, unused: Iterator[int]) -> None:
        self._unused = unused
        self._quotients: dict[tuple[frozenset[tuple[int | None, int]], int], int] = {}
        self.equations: list[Equation] = []

    def define(self, dividend: _Sum, divisor: int = 1) -> int:
        """A new loop, whose value is the quotient rounded down."""
        loop = next(self._unused)
        factors = {n: factor for n, factor in dividend.items() if n is not None and factor}
        self.equations.append(
            Equation(loop, factors | {loop: -divisor}, dividend[None], divisor - 1)
        )
        return loop

    def read(self, term: ir.AffineExpr) -> _Sum:
        if isinstance(term, ir.AffineDimExpr):
            return _Sum({term.position: 1})
        if isinstance(term, ir.AffineConstantExpr):
            return _Sum({None: term.value})
        assert isinstance(term, ir.AffineBinaryExpr), "linalg allows no symbols"
        left, right = self.read(term.lhs), self.read(term.rhs)
        if isinstance(term, ir.AffineAddExpr):
            return _plus(left, right)
        number = right[None]
        if isinstance(term, ir.AffineMulExpr) and set(right) == {None}:
            return _plus(_Sum(), left, number)
        if number <= 0 or set(right) != {None}:
            raise UnsupportedError(f"the subscript {term} is not affine with positive divisors")
        if isinstance(term, ir.AffineCeilDivExpr):
            left = _plus(left, _Sum({None: number - 1}))
        if (division := (frozenset(left.items()), number)) not in self._quotients:
            self._quotients[division] = self.define(left, number)
        quotient = _Sum({self._quotients[division]: 1})
        return _plus(left, quotient, -number) if isinstance(term, ir.AffineModExpr) else quotient


def _plus(first: _Sum, second: _Sum, times: int = 1) -> _Sum:
    return _Sum({each: first[each] + times * second[each] for each in {**first, **second}})
