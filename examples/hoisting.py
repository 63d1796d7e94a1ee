"""Hoisting: passloom-opt --load-pass-plugin hoisting.py --hoist-invariants"""

from mlir import ir

from passloom_plugin import Pass, captured_values, is_defined_outside, is_speculatable, ops_in


class HoistInvariants(Pass, name="hoist-invariants"):
    """Move the ops whose results are the same in every iteration out of their loops."""

    def run(self, root: ir.Operation) -> None:
        # Inner loops come first, so that an op can leave a whole nest.
        for loop in reversed(ops_in(root, "scf.for", "scf.while", "scf.parallel", "affine.for")):
            for op in [op for region in loop.regions for op in region.blocks[0]]:
                is_invariant = all(is_defined_outside(each, loop) for each in captured_values(op))
                # A pure op will not do: a division would fault before a loop that never runs.
                if is_invariant and is_speculatable(op):
                    op.move_before(loop)
