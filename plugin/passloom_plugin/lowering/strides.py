"""Spells out the strides on which upstream aborts, or goes wrong."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import strided_metadata
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import at_any_offset, is_plain, strided_view, strides_of
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern


class ExpandStrides(Pass, name="loom-expand-strides"):
    """Compute the strides of some reshapes, and the addresses of some loads and stores.

    Upstream ignores the `output_shape` of `memref.expand_shape`, and so can work out only one
    dynamic size for each dimension that it splits. It also tells LLVM that the address of a load or
    store never falls, which is false where a stride is negative.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [lower_expansion, step_first])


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


@pattern("memref.load", "memref.store")
def step_first(op: ir.OpView) -> Rewrite:
    """A view takes the steps that may go backwards, and leaves indices of 0 in their place."""
    place = int(op.operation.name == "memref.store")
    of = ir.MemRefType(op.operands[place].type)
    known = [] if is_plain(of) else strides_of(of) or []
    if not (backwards := [at for at, stride in enumerate(known) if stride < 0]):  # Or is dynamic.
        return None
    base, offset, *sizes_and_strides = strided_metadata(op.operands[place])
    sizes, strides, shape = sizes_and_strides[: of.rank], sizes_and_strides[of.rank :], of.shape
    for at in backwards:
        offset = ix.value(ix.add(offset, ix.mul(op.operands[place + 1 + at], strides[at])))
        op.operands[place + 1 + at], shape[at], known[at] = ix.value(0), 1, 1
    view = at_any_offset(ir.MemRefType.get(shape, of.element_type, None, of.memory_space), known)
    op.operands[place] = strided_view(base, view, offset, sizes, strides)
    return MODIFIED
