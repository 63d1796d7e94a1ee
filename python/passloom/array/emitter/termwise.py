"""Products of partial sums that treat inf and NaN as the sum of all the terms would.

inf * (2 - 1) is inf, but inf * 2 - inf * 1 is NaN; inf times a sum of no terms is NaN, but there
is no term to add. So each partial sum comes with its *signs*, the sum of its terms times inf:

    0      it has no term
    inf    all its terms are positive
    -inf   all are negative
    NaN    one is zero, NaN or complex, or they differ in sign
"""

import functools
import math
from collections.abc import Iterable, Sequence

from mlir import ir

from passloom.array.emitter import scalars
from passloom_plugin.core.building import Value, constant, emit, is_nonzero


def signs_of(number: Value) -> Value:
    """Those of a single term. An absent entry annihilates the product, and so has none."""
    real, *imaginary = scalars.parts(number)
    return emit("arith.mulf", real, constant(real.type, math.nan if imaginary else math.inf))


def product_of_signs(signs: Sequence[Value]) -> Value:
    return _unless_empty(signs, _fold("arith.mulf", signs))


def product(factors: Sequence[Value], signs: Sequence[Value]) -> Value:
    """Each factor is an entry or a partial sum. A complex product that is not finite is NaN."""
    is_complex = isinstance(factors[0].type, ir.ComplexType)
    plain = _fold("complex.mul" if is_complex else "arith.mulf", factors)
    shares = (
        _infinite_share(factor, [*signs[:number], *signs[number + 1 :]])
        for number, factor in enumerate(factors)
    )
    infinite = _fold("arith.addf", shares)
    # With the factors' own signs, the sparsifier sees that it may skip wherever one is absent.
    needed = [*signs, *map(signs_of, factors)]
    parts = [
        _unless_empty(needed, emit("arith.select", is_nonzero(infinite), infinite, part))
        for part in scalars.parts(plain)
    ]
    return emit("complex.create", *parts, to=plain.type) if parts[1:] else parts[0]


def _infinite_share(factor: Value, other_signs: Sequence[Value]) -> Value:
    """The sum of the terms that `factor` makes infinite or NaN."""
    share = _fold("arith.mulf", [signs_of(factor), *other_signs])
    is_finite = _fold("arith.andi", (emit("math.isfinite", n) for n in scalars.parts(factor)))
    return emit("arith.select", is_finite, constant(share.type, 0), share)


def _unless_empty(signs: Sequence[Value], number: Value) -> Value:
    has_terms = _fold("arith.andi", map(is_nonzero, signs))
    return emit("arith.select", has_terms, number, constant(number.type, 0))


def _fold(name: str, values: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(emit, name), values)
