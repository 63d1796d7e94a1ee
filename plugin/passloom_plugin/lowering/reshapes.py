"""Lowers the reshapes of buffers on which upstream aborts."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import strided_metadata
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import strided_view
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern


class ExpandShapes(Pass, name="loom-expand-shapes"):
    """Lower a `memref.expand_shape` that splits a dimension into several of dynamic size.

    Upstream ignores `output_shape`, and so can work out only one such size.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [lower_expansion])


@pattern("memref.expand_shape")
def lower_expansion(op: ir.OpView) -> Rewrite:
    source, *dynamic = op.operands
    result = ir.MemRefType(op.result.type)
    groups = [
        [ir.IntegerAttr(each).value for each in ir.ArrayAttr(group)]
        for group in ir.ArrayAttr(op.attributes["reassociation"])
    ]
    if all(sum(map(result.is_dynamic_dim, group)) < 2 for group in groups):
        return None
    sizes = ix.mixed(op, "static_output_shape", iter(dynamic))
    base, offset, *sizes_and_strides = strided_metadata(source)
    strides: list[Index] = list(sizes)
    for group, innermost in zip(groups, sizes_and_strides[len(groups) :], strict=True):
        stride: Index = innermost
        for at in reversed(group):
            strides[at], stride = stride, ix.mul(stride, sizes[at])
    return strided_view(base, result, offset, sizes, strides)
