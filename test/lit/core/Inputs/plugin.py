"""A third party's passes."""

from mlir.dialects import arith

from passloom_plugin import ERASE, Pass, apply_once, option, pattern, remark


class Scale(Pass, name="test-scale", anchor="func.func"):
    """Multiply every integer constant."""

    factor: int = option(2, "What to multiply by")

    def run(self, root):
        @pattern(arith.ConstantOp)
        def scale(op):
            remark(op, f"scaled by {self.factor}")
            return arith.constant(op.type, op.literal_value * self.factor)

        apply_once(root, [scale])


class EraseConstants(Pass, name="test-erase-constants"):
    """Erase every constant, used or not."""

    def run(self, root):
        @pattern("arith.constant")
        def erase_constant(op):
            return ERASE

        apply_once(root, [erase_constant])
