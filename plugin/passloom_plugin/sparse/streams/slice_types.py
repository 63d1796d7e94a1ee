"""Gives each slice the plain format of its levels, as it is stored like any other tensor."""

import re

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import read_integer
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import defining_op, function_type, ops_in
from passloom_plugin.formats.assembly import GETTERS
from passloom_plugin.formats.types import encoding_of, specifier_encoding, unblocked_type
from passloom_plugin.sparse.streams.slicing import progressions_of

_SLICING = re.compile(r" : #sparse_tensor<slice\([^)]*\)>")


class PlainSlices(Pass, name="loom-plain-slices", anchor="builtin.module"):
    """Give each sparse slice the plain format of its levels, as `loom-sparsify` does at its start.

    It must come before `canonicalize`, which can make a slice of a slice look like the first one.
    """

    def run(self, root: ir.Operation) -> None:
        drop_slice_encodings(root)


def drop_slice_encodings(root: ir.Operation) -> None:
    made = [op.result.type for op in ops_in(root, "tensor.extract_slice", "tensor.cast")]
    passed = [function_type(op) for op in ops_in(root, "func.func")]
    if any(map(_has_broken_blocks, made)) or any(_SLICING.search(str(n)) for n in (*made, *passed)):
        apply_once(root, [read_slicing, read_source])
        convert_types(root, _plain, retype=lambda _: True)


def _plain(of: ir.Type) -> ir.Type | None:
    if _has_broken_blocks(of):
        return unblocked_type(of, ir.ShapedType(of).element_type)
    text, count = _SLICING.subn("", str(of))
    return ir.Type.parse(text) if count and not specifier_encoding(of) else None


def _has_broken_blocks(of: ir.Type) -> bool:
    """`canonicalize` gives a part the format of the whole, whose blocks need not divide it."""
    if (encoding := encoding_of(of)) is None:
        return False
    known = [max(size, 0) for size in ir.ShapedType(of).shape]
    return any(known[axis.dimension] % axis.block for axis in encoding.axes or ())


@pattern("sparse_tensor.slice.offset", "sparse_tensor.slice.stride")
def read_slicing(op: ir.OpView) -> Rewrite:
    maker, is_offset = _maker(op), op.operation.name.endswith("offset")
    if maker.name == "tensor.cast":
        return ix.value(0 if is_offset else 1)
    taken = progressions_of(maker)[read_integer(op, "dim")]
    return ix.value(taken.offset if is_offset else taken.stride)


@pattern(*GETTERS)
def read_source(op: ir.OpView) -> Rewrite:
    """In the dialect, the buffers of a slice are those of the tensor that it was taken from."""
    while (encoding := encoding_of(op.operands[0].type)) and encoding.is_slice:
        op.operands[0] = _maker(op).operands[0]
    return MODIFIED


def _maker(op: ir.OpView) -> ir.Operation:
    """`canonicalize` may put a cast after a slice, and leaves only that of one that takes all."""
    cast = defining_op(op.operands[0], "tensor.cast")
    if (maker := defining_op((cast or op).operands[0], "tensor.extract_slice") or cast) is None:
        wanted = "a slice that comes straight from 'tensor.extract_slice'"
        raise PassError(op, f"'{op.operation.name}' needs {wanted}")
    return maker
