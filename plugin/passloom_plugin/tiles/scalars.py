"""Scalar ops that upstream's lowerings to LLVM lack or get wrong."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Values,
    constant,
    emit,
    integer_attr,
    is_nonzero,
    read_integer,
)
from passloom_plugin.core.control import while_loop
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern

# The masks of LLVM's `is.fpclass`, with a bit for each sign.
_CLASSES = {"math.isinf": 0b10_0000_0100, "math.isnormal": 0b01_0000_1000}


@pattern("math.clampf")
def clamp(op: ir.OpView) -> Rewrite:
    """`math-expand-ops` mixes up the bounds."""
    number, low, high = op.operands
    return emit("arith.maximumf", emit("arith.minimumf", number, high), low)


@pattern(*_CLASSES)
def classify(op: ir.OpView) -> Rewrite:
    mask = integer_attr(_CLASSES[op.operation.name], 32)
    return emit("llvm.intr.is.fpclass", op.operands[0], to=op.result.type, bit=mask)


@pattern("arith.maximumf", "arith.minimumf")
def keep_signed_zeros(op: ir.OpView) -> Rewrite:
    """`arith-expand` takes 0 and -0 for equal."""
    of = op.result.type
    if isinstance(of, ir.ShapedType) and not (isinstance(of, ir.VectorType) and of.rank == 1):
        return None
    name = op.operation.name.removeprefix("arith.").removesuffix("f")
    return emit(f"llvm.intr.{name}", *op.operands, to=of)


@pattern("arith.truncf")
def round_to_nearest(op: ir.OpView) -> Rewrite:
    """LLVM takes a rounding mode as a promise about the processor, and does not set it."""
    if "roundingmode" not in op.attributes:
        return None
    if read_integer(op, "roundingmode"):
        raise PassError(op, "this target rounds only to the nearest even")
    return emit("arith.truncf", op.operands[0], to=op.result.type)


@pattern("math.ipowi")
def power_by_squaring(op: ir.OpView) -> Rewrite:
    """Upstream's lowering defines a function outside the `gpu.module`."""
    base, exponent = op.operands
    if not isinstance(base.type, ir.IntegerType):
        return None
    zero, one = constant(base.type, 0), constant(base.type, 1)
    if base.type.width == 1:  # A shift by the whole width would be poison.
        return emit("arith.select", exponent, base, one)

    def step(state: Values) -> Values:
        power, square, bits = state
        is_odd = is_nonzero(emit("arith.andi", bits, one))
        power = emit("arith.muli", power, emit("arith.select", is_odd, square, one))
        return [power, emit("arith.muli", square, square), emit("arith.shrui", bits, one)]

    power = while_loop([one, base, exponent], lambda state: is_nonzero(state[2]), step)[0]
    # To a negative power, all but 1 and -1 round to zero.
    is_negative = is_nonzero(emit("arith.minsi", exponent, zero))
    is_no_unit = is_nonzero(emit("arith.xori", emit("math.absi", base), one))
    return emit("arith.select", emit("arith.andi", is_negative, is_no_unit), zero, power)


@pattern("index.ceildivs", "index.floordivs")
def divide_in_arith(op: ir.OpView) -> Rewrite:
    """Upstream's lowering of these overflows near the ends of the range, and may trap."""
    return emit(op.operation.name.replace("index.", "arith.") + "i", *op.operands)


@pattern("scf.index_switch")
def number_cases(op: ir.OpView) -> Rewrite:
    """Upstream compares only the low 32 bits of the selector."""
    cases = list(ir.DenseI64ArrayAttr(op.attributes["cases"]))
    chosen = ix.value(len(cases))
    for number, case in enumerate(cases):
        chosen = ix.select(ix.equal(op.operands[0], case), number, chosen)
    op.operands[0] = chosen
    op.attributes["cases"] = ir.DenseI64ArrayAttr.get(list(range(len(cases))))
    return MODIFIED


SCALAR_RULES = (
    clamp,
    classify,
    keep_signed_zeros,
    round_to_nearest,
    power_by_squaring,
    divide_in_arith,
    number_cases,
)
