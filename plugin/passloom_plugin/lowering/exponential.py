"""`math.exp` as arithmetic. A call of the C library would take a vector apart."""

import math
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith

from passloom_plugin.core.building import Value, constant, emit, integer, integer_attr
from passloom_plugin.core.patterns import Rewrite, pattern


class _Precision(NamedTuple):
    fraction_bits: int
    bias: int
    limit: float
    """Beyond it, every result is zero or infinite."""
    log_two: tuple[float, float]
    """In two parts. The first is so short that its product with an exponent is exact."""
    degree: int


_PRECISIONS = {
    "f32": _Precision(23, 127, 104, (0.693359375, -2.1219444005469057e-4), 7),
    "f64": _Precision(52, 1023, 746, (0.6931471803691238, 1.9082149292705877e-10), 13),
}


@pattern("math.exp")
def exp_by_series(op: ir.OpView) -> Rewrite:
    """With x = n log 2 + r, it is 2^n exp(r). It errs by under one unit in the last place."""
    (x,) = op.operands
    element = x.type.element_type if isinstance(x.type, ir.VectorType) else x.type
    if (precision := _PRECISIONS.get(str(element))) is None:
        return None
    contract = ir.Attribute.parse("#arith.fastmath<contract>")

    def number(value: float) -> Value:
        return constant(x.type, value)

    def multiply_add(a: Value, b: Value, c: Value) -> Value:
        return emit("arith.addf", emit("arith.mulf", a, b, fastmath=contract), c, fastmath=contract)

    x = _clamped(x, precision.limit)
    # Adding this rounds to an integer, which the last bits of the sum then hold.
    shift = number(1.5 * 2**precision.fraction_bits)
    shifted = multiply_add(x, number(1 / math.log(2)), shift)
    n, (high, low) = emit("arith.subf", shifted, shift), precision.log_two
    exact = multiply_add(n, number(-high), x)
    r = multiply_add(n, number(-low), exact)
    series = number(1 / math.factorial(precision.degree))
    for power in range(precision.degree - 1, 1, -1):
        series = multiply_add(series, r, number(1 / math.factorial(power)))
    rest = multiply_add(emit("arith.mulf", series, r), r, emit("arith.mulf", n, number(-low)))
    # What rounding takes from the two largest terms joins the small ones.
    head = emit("arith.addf", number(1), exact)
    lost = emit("arith.addf", emit("arith.subf", number(1), head), exact)
    result = emit("arith.addf", head, emit("arith.addf", lost, rest))
    return _scaled(result, emit("arith.subi", _bits(shifted), _bits(shift)), precision)


def _clamped(x: Value, limit: float) -> Value:
    """NaN stays."""
    for predicate, bound in (arith.CmpFPredicate.OLT, -limit), (arith.CmpFPredicate.OGT, limit):
        end = constant(x.type, bound)
        is_past = emit("arith.cmpf", x, end, to=None, predicate=integer_attr(predicate))
        x = emit("arith.select", is_past, end, x)
    return x


def _scaled(x: Value, exponent: Value, precision: _Precision) -> Value:
    """In two steps, as 2^n itself may be out of range where the result is not."""
    of = exponent.type
    half = emit("arith.shrsi", exponent, constant(of, 1))
    for each in half, emit("arith.subi", exponent, half):
        biased = emit("arith.addi", each, constant(of, precision.bias))
        power = emit("arith.shli", biased, constant(of, precision.fraction_bits))
        x = emit("arith.mulf", x, emit("arith.bitcast", power, to=x.type))
    return x


def _bits(x: Value) -> Value:
    if isinstance(of := x.type, ir.VectorType):
        element = integer(ir.FloatType(of.element_type).width)
        return emit("arith.bitcast", x, to=ir.VectorType.get(of.shape, element))
    return emit("arith.bitcast", x, to=integer(ir.FloatType(of).width))
