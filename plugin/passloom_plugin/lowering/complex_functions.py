"""The complex functions whose formulas upstream cancel, overflow or multiply 0 by infinity."""

import math

from mlir import ir
from mlir.dialects import arith

from passloom_plugin.core.building import Value, constant, emit, integer_attr, summed
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern


class ExpandComplex(Pass, name="loom-expand-complex"):
    """Expand `abs`, `exp`, `log`, `sqrt`, `sin`, `cos`, `sign` and `select` of complex numbers.

    Upstream's formulas fail on small and large parts: in f32, sin(1e-9 i) is 0 and cos(100 i) has
    a NaN. Run it before `convert-complex-to-standard`, which it leaves the rest of `exp` to.
    """

    def run(self, root: ir.Operation) -> None:
        functions = absolute, exponential, logarithm, square_root, sine, cosine, sign
        apply_once(root, [*functions, select_parts])


@pattern("complex.abs")
def absolute(op: ir.OpView) -> Rewrite:
    """It is infinite if one part is, even if the other is NaN, as in 1 / 0."""
    longer, rest = _longer_and_rest(*_parts(op.operands[0]))
    length = _product(longer, emit("math.sqrt", summed(constant(rest.type, 1), rest)))
    return _select(_are_equal(longer, constant(longer.type, math.inf)), longer, length)


@pattern("complex.exp")
def exponential(op: ir.OpView) -> Rewrite:
    """A length of 0 needs no angle."""
    x, y = _parts(op.operands[0])
    is_nothing = _are_equal(x, constant(x.type, -math.inf))
    has_angle = _are_equal(emit("arith.subf", y, y), zero := constant(y.type, 0))
    angle = _select(is_nothing, _select(has_angle, y, zero), y)
    return emit("complex.exp", _result(op, x, angle))


@pattern("complex.sin")
def sine(op: ir.OpView) -> Rewrite:
    x, y = _parts(op.operands[0])
    return _result(op, *_hyperbolic(emit("math.sin", x), emit("math.cos", x), y))


@pattern("complex.cos")
def cosine(op: ir.OpView) -> Rewrite:
    x, y = _parts(op.operands[0])
    slope = emit("arith.negf", emit("math.sin", x))
    return _result(op, *_hyperbolic(emit("math.cos", x), slope, y))


@pattern("complex.log")
def logarithm(op: ir.OpView) -> Rewrite:
    x, y = _parts(op.operands[0])
    longer, rest = _longer_and_rest(x, y)
    more = _product(emit("math.log1p", rest), constant(x.type, 0.5))
    return _result(op, summed(emit("math.log", longer), more), emit("math.atan2", y, x))


@pattern("complex.sqrt")
def square_root(op: ir.OpView) -> Rewrite:
    """One part is sqrt((|x| + |z|) / 2), in which nothing cancels. Their product is y / 2."""
    x, y = _parts(op.operands[0])
    scale, a, _, length = _scaled(x, y)
    mean = _product(summed(emit("math.absf", a), length), constant(x.type, 0.5))
    large = _product(emit("math.sqrt", scale), emit("math.sqrt", mean))
    height = emit("math.absf", y)
    is_zero_or_infinite = _are_equal(height, _product(height, constant(x.type, 0.5)))
    small = _select(is_zero_or_infinite, height, emit("arith.divf", height, summed(large, large)))
    is_left = _are_equal(_unit(x), constant(x.type, -1))
    real, imaginary = _select(is_left, small, large), _select(is_left, large, small)
    return _result(op, real, emit("math.copysign", imaginary, y))


@pattern("complex.sign")
def sign(op: ir.OpView) -> Rewrite:
    x, y = _parts(op.operands[0])
    scale, a, b, length = _scaled(x, y)
    is_zero = _are_equal(scale, constant(x.type, 0))
    pairs = (x, a), (y, b)
    return _result(op, *(_select(is_zero, z, emit("arith.divf", w, length)) for z, w in pairs))


@pattern("arith.select")
def select_parts(op: ir.OpView) -> Rewrite:
    """Upstream leaves it whole, and no vector holds complex numbers."""
    if not isinstance(op.result.type, ir.ComplexType):
        return None
    holds, chosen, other = op.operands
    pairs = zip(_parts(chosen), _parts(other), strict=True)
    return _result(op, *(_select(holds, *pair) for pair in pairs))


def _longer_and_rest(x: Value, y: Value) -> tuple[Value, Value]:
    """The size of the longer part, and the square of the other in units of it."""
    lengths = [emit("math.absf", part) for part in (x, y)]
    longer = emit("arith.maxnumf", *lengths)
    ratio = _fraction(emit("arith.minimumf", *lengths), longer)
    return longer, _product(ratio, ratio)


def _scaled(x: Value, y: Value) -> tuple[Value, Value, Value, Value]:
    """The size of the longer part; then x, y and the length in units of it, which stay small."""
    scale = emit("arith.maximumf", emit("math.absf", x), emit("math.absf", y))
    a, b = _fraction(x, scale), _fraction(y, scale)
    return scale, a, b, emit("math.sqrt", summed(_product(a, a), _product(b, b)))


def _hyperbolic(a: Value, b: Value, y: Value) -> tuple[Value, Value]:
    """a cosh(y) and b sinh(y). From half of y, they overflow only where the products do."""
    half = _product(y, constant(y.type, 0.5))
    cosh, sinh = emit("math.cosh", half), emit("math.sinh", half)
    even = summed(_product(_product(a, cosh), cosh), _product(_product(a, sinh), sinh))
    odd = _product(_product(summed(b, b), sinh), cosh)
    zero = constant(y.type, 0)
    return (
        _select(_are_equal(a, zero), a, even),
        _select(_are_equal(b, zero), _product(b, _unit(y)), odd),
    )


def _fraction(part: Value, longer: Value) -> Value:
    """The longer part is all of itself, even if it is zero or infinite."""
    is_all = _are_equal(emit("math.absf", part), longer)
    return _select(is_all, _unit(part), emit("arith.divf", part, longer))


def _unit(x: Value) -> Value:
    return emit("math.copysign", constant(x.type, 1), x)


def _parts(z: Value) -> tuple[Value, Value]:
    return emit("complex.re", z), emit("complex.im", z)


def _result(op: ir.OpView, real: Value, imaginary: Value) -> Value:
    return emit("complex.create", real, imaginary, to=op.result.type)


def _are_equal(a: Value, b: Value) -> Value:
    return emit("arith.cmpf", a, b, predicate=integer_attr(arith.CmpFPredicate.OEQ))


def _select(holds: Value, chosen: Value, other: Value) -> Value:
    return emit("arith.select", holds, chosen, other)


def _product(a: Value, b: Value) -> Value:
    return emit("arith.mulf", a, b)
