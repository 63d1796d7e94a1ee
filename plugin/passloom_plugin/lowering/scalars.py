"""Expands the scalar ops that upstream cannot lower to LLVM, or lowers wrongly."""

from mlir import ir

from passloom_plugin.core.building import Value, constant, emit
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.lowering.exponential import exp_by_series
from passloom_plugin.tiles.scalars import SCALAR_RULES


class ExpandScalars(Pass, name="loom-expand-scalars"):
    """Expand the scalar ops that upstream cannot lower, or lowers wrongly.

    These are `clampf`, `expm1`, `ipowi`, `isinf`, `isnormal`, `maximumf`, `minimumf`, the
    `ceildivs` and `floordivs` of `index`, and the selector of `scf.index_switch`. A `truncf` that
    does not round to the nearest is an error. `exp` becomes arithmetic, which runs as vectors.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [*SCALAR_RULES, expm1_by_tanh, exp_by_series])


@pattern("math.expm1")
def expm1_by_tanh(op: ir.OpView) -> Rewrite:
    """Upstream's exp(x) - 1 cancels to nothing near zero."""
    (x,) = op.operands
    if (wide := _in_f32(x.type)) is not None:  # Three roundings to f16 would add up.
        return emit("arith.truncf", _expm1(emit("arith.extf", x, to=wide)), to=x.type)
    return _expm1(x)


def _in_f32(of: ir.Type) -> ir.Type | None:
    """For a narrower float, or a vector of them."""
    if isinstance(of, ir.VectorType):
        element = _in_f32(of.element_type)
        return element and ir.VectorType.get(of.shape, element)
    return ir.F32Type.get() if ir.FloatType(of).width < 32 else None


def _expm1(x: Value) -> Value:
    tanh = emit("math.tanh", emit("arith.mulf", x, constant(x.type, 0.5)))
    return emit("arith.mulf", tanh, emit("arith.addf", emit("math.exp", x), constant(x.type, 1)))
