"""A pass of your own: passloom-opt --load-pass-plugin strength_reduction.py --shift-products"""

from mlir import ir
from mlir.dialects import arith

from passloom_plugin import Pass, Rewrite, apply_once, option, pattern


class ShiftProducts(Pass, name="shift-products"):
    """Turn a multiplication by a power of two into a shift."""

    smallest: int = option(2, "Leave smaller factors alone", minimum=1)

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [multiply_to_shift.given(self.smallest)])


@pattern(arith.MulIOp)
def multiply_to_shift(op: arith.MulIOp, smallest: int) -> Rewrite:
    constant = op.rhs.owner
    if not isinstance(constant, arith.ConstantOp) or not isinstance(constant.value, ir.IntegerAttr):
        return None
    factor = constant.value.value
    if factor < smallest or factor.bit_count() != 1:
        return None
    shift = arith.constant(op.result.type, factor.bit_length() - 1)  # type: ignore[call-arg]
    return arith.ShLIOp(op.lhs, shift)
