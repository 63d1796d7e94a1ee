"""Reads the buffers of one sparse tensor."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import after_definition, defining_op
from passloom_plugin.formats.assembly import buffer_of
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.layout import Field, FieldKind, layout_of
from passloom_plugin.formats.types import encoding_of

Batch = tuple[Index, ...]


class Storage:
    """Buffers and sizes are taken once, next to the tensor's definition and so outside loops."""

    def __init__(self, tensor: Value) -> None:
        encoding = encoding_of(tensor.type)
        assert encoding is not None, "the verifier admits only sparse tensors here"
        self.tensor = tensor
        self.encoding = encoding
        self.layout = layout_of(encoding)
        self._buffers: dict[Field, Value] = {}
        self._sizes: dict[int, Value] = {}

    def level_size(self, level: int) -> Index:
        shaped = ir.ShapedType(self.tensor.type)
        axis = self.encoding.levels[level].axis
        if axis and (axis.within_block or not shaped.is_dynamic_dim(axis.dimension)):
            return axis.size(shaped.shape)
        if (
            shaped.rank == 1
            and axis == Axis(0)
            and (empty := defining_op(self.tensor, "tensor.empty"))
        ):
            return empty.operands[0]
        if level not in self._sizes:
            with after_definition(self.tensor):
                self._sizes[level] = emit("sparse_tensor.lvl", self.tensor, ix.value(level))
        return self._sizes[level]

    def position(self, level: int, batch: Batch, at: Index) -> Value:
        return ix.load(self.buffer(self.layout.positions(level)), [*batch, at])

    def coordinate(self, level: int, batch: Batch, at: Index) -> Value:
        field = self.layout.coordinates(level)
        at = ix.add(ix.mul(at, len(field.levels)), level - field.levels.start)
        return ix.load(self.buffer(field), [*batch, at])

    def value(self, batch: Batch, at: Index) -> Value:
        return emit("memref.load", self.buffer(self.layout.fields[-1]), *ix.values([*batch, at]))

    def buffer(self, field: Field) -> Value:
        if field not in self._buffers:
            if field.kind is FieldKind.COORDINATES:
                self._check_reachable(field)
            with after_definition(self.tensor):
                self._buffers[field] = buffer_of(self.tensor, field)
        return self._buffers[field]

    def _check_reachable(self, field: Field) -> None:
        """Upstream's codegen takes every level below interleaved coordinates for one of them."""
        if any(
            len(f.levels) > 1 and f.levels.stop <= field.levels.start for f in self.layout.fields
        ):
            raise PassError(
                None,
                "cannot read coordinates below an array-of-structs COO region: "
                "mark its singleton levels 'soa'",
            )
