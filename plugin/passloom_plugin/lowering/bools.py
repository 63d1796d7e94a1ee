"""Stores booleans as bytes. This build of MLIR aborts when it lowers an access to `memref<i1>`."""

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, emit, integer, is_nonzero
from passloom_plugin.core.casts import CAST
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, MODIFIED, Rewrite, pattern
from passloom_plugin.core.traversal import attributes_of, ops_in, values_defined_by

_MAKE_NO_BUFFER = ("arith.", "scf.", "vector.", "memref.load", "memref.store")


class WidenBools(Pass, name="loom-widen-bools"):
    """Turn buffers of `i1` into buffers of `i8`, which is how NumPy stores `bool`."""

    def run(self, root: ir.Operation) -> None:
        makers = (op for op in ops_in(root) if not op.name.startswith(_MAKE_NO_BUFFER))
        types = {value.type for op in makers for value in values_defined_by(op)}
        if any(map(_widened, types)):
            rules = [widen_load, widen_store, widen_global]
            convert_types(root, _widened, rules, retype=lambda name: name != CAST)


@pattern("memref.load", "vector.load", "vector.transfer_read")
def widen_load(op: ir.OpView, operands: Values) -> Rewrite:
    if _widened(op.operands[0].type) is None:
        return None
    if op.operation.name == "vector.transfer_read":
        padding = 1 + ir.ShapedType(operands[0].type).rank
        operands[padding] = _to_bytes(operands[padding])
    wide = emit(op.operation.name, *operands, to=_as_bytes(op.result.type), **attributes_of(op))
    return is_nonzero(wide)  # NumPy takes any such byte for True.


@pattern("memref.store", "vector.store", "vector.transfer_write")
def widen_store(op: ir.OpView, operands: Values) -> Rewrite:
    if _widened(op.operands[1].type) is None:
        return None
    create(
        op.operation.name, [_to_bytes(operands[0]), *operands[1:]], regions=0, **attributes_of(op)
    )
    return ERASE


@pattern("memref.global")
def widen_global(op: ir.OpView, _: Values) -> Rewrite:
    wide = _widened(ir.TypeAttr(op.attributes["type"]).value)
    if wide is None:
        return None
    op.attributes["type"] = ir.TypeAttr.get(wide)
    flags = attributes_of(op).get("initial_value")
    if isinstance(flags, ir.DenseIntElementsAttr):
        tensor = ir.RankedTensorType.get(ir.ShapedType(wide).shape, integer(8))
        data = bytes(int(flags[at]) for at in range(len(flags)))
        op.attributes["initial_value"] = ir.DenseElementsAttr.get(data, type=tensor)
    return MODIFIED


def _widened(old: ir.Type) -> ir.Type | None:
    if isinstance(old, ir.MemRefType) and old.element_type == integer(1):
        return ir.MemRefType.get(old.shape, integer(8), old.layout, old.memory_space)
    if isinstance(old, ir.UnrankedMemRefType) and old.element_type == integer(1):
        return ir.UnrankedMemRefType.get(integer(8), old.memory_space)
    return None


def _as_bytes(flags: ir.Type) -> ir.Type:
    if isinstance(flags, ir.VectorType):
        return ir.VectorType.get(flags.shape, integer(8))
    return integer(8)


def _to_bytes(flags: Value) -> Value:
    return emit("arith.extui", flags, to=_as_bytes(flags.type))
