"""The values that a kernel's equations leave to a loop, given those of the loops around it."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import emit
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.axes import axis_size
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sparsify.equations import Equation

Range = tuple[Index, Index]
"""The least value and the greatest, as signed numbers."""


def whole_ranges(
    variables: Sequence[Axis], sizes: Mapping[int, Index], equations: Iterable[Equation]
) -> dict[Axis, Range]:
    """A quotient indexes no operand, so its equation gives its range, which may begin below 0."""
    ranges: dict[Axis, Range] = {}
    for equation in equations:
        for each in equation.over(variables):
            if each.dimension in sizes and each not in ranges:
                ranges[each] = 0, ix.sub(axis_size(each, sizes[each.dimension]), 1)
        if equation.defines not in sizes:
            ranges[Axis(equation.defines)] = solve(equation, Axis(equation.defines), ranges)
    return ranges


def solve(equation: Equation, variable: Axis, ranges: Mapping[Axis, Range]) -> Range:
    """The range of one variable, for those of the others. It is exact if each has one value."""
    factors = equation.over([*ranges, variable])
    own = factors.pop(variable)
    sign = 1 if own < 0 else -1

    def end(which: int, constant: int) -> Index:
        terms = (
            ix.mul(ranges[each][which if sign * factor > 0 else 1 - which], sign * factor)
            for each, factor in factors.items()
        )
        return functools.reduce(ix.add, terms, constant)

    least, most = sorted(sign * (equation.constant - each) for each in (0, equation.slack))
    divisor = abs(own)
    return _quotient(end(0, least + divisor - 1), divisor), _quotient(end(1, most), divisor)


def common(ranges: Iterable[Range]) -> Range:
    firsts, lasts = zip(*ranges, strict=True)
    return _extreme("arith.maxsi", firsts), _extreme("arith.minsi", lasts)


def _extreme(name: str, numbers: Sequence[Index]) -> Index:
    return functools.reduce(lambda a, b: emit(name, a, b), ix.values(numbers))


def _quotient(dividend: Index, divisor: int) -> Index:
    """Rounded down."""
    if isinstance(dividend, int) or divisor == 1:
        return ix.div(dividend, divisor)
    if divisor.bit_count() == 1:
        return emit("arith.shrsi", dividend, ix.value(divisor.bit_length() - 1))
    return emit("arith.floordivsi", dividend, ix.value(divisor))
