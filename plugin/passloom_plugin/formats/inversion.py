"""Goes from levels back to dimensions, for the blocked formats that upstream inverts wrongly."""

import functools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Values, emit
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.formats.axes import joined
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.types import encoding_of, read_encoding


class InvertBlocks(Pass, name="loom-invert-blocks"):
    """Lower `tensor.dim` and `crd_translate` where only some dimensions are split into blocks.

    Upstream's inverse of a level map lists the whole dimensions first and then the split ones,
    whatever their real order is.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [lower_dim, lower_translation])


def misinverted_axes(encoding: Encoding | None) -> tuple[Axis, ...]:
    """The axes of a format whose inverse upstream gets wrong; none for any other."""
    axes = (encoding.axes or ()) if encoding else ()
    whole = [axis.dimension for axis in axes if axis == Axis(axis.dimension)]
    order = whole + sorted({axis.dimension for axis in axes} - set(whole))
    return axes if len(whole) < len(axes) and order != sorted(order) else ()


@pattern("tensor.dim")
def lower_dim(op: ir.OpView) -> Rewrite:
    tensor, dimension = op.operands[0], ix.known(op.operands[1])
    axes = misinverted_axes(encoding_of(tensor.type))
    levels = [level for level, axis in enumerate(axes) if axis.dimension == dimension]
    sizes: list[ix.Index] = [emit("sparse_tensor.lvl", tensor, ix.value(each)) for each in levels]
    return ix.value(functools.reduce(ix.mul, sizes)) if sizes else None


@pattern("sparse_tensor.crd_translate")
def lower_translation(op: ir.OpView) -> Values | None:
    axes = misinverted_axes(read_encoding(op.attributes["encoder"]))
    if len(op.operands) != len(axes):  # Such a format has more levels than dimensions.
        return None
    coordinates = dict(zip(axes, op.operands, strict=True))
    return [joined(coordinates, dimension) for dimension in range(len(op.results))]
