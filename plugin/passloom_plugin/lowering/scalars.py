"""Expands the scalar ops that upstream cannot lower to LLVM, or lowers wrongly."""

from mlir import ir

from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import apply_once
from passloom_plugin.tiles.scalars import SCALAR_RULES


class ExpandScalars(Pass, name="loom-expand-scalars"):
    """Expand `math.clampf`, `isinf`, `isnormal` and `ipowi`, and refuse directed rounding."""

    def run(self, root: ir.Operation) -> None:
        apply_once(root, SCALAR_RULES)
