"""Which lane a `gpu.shuffle` reads."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.tiles.ops import enum_name

_OF_THE_LANE = {"xor": "arith.xori", "up": "arith.subi", "down": "arith.addi"}


def shuffle_source(op: AnyOp, lane: Value, lanes: ix.Index) -> tuple[Value, Value]:
    """That lane, and whether both are among the first `lanes`. If not, a lane reads itself."""
    offset = emit("arith.index_cast", op.operands[1], to=ir.IndexType.get())
    operation = _OF_THE_LANE.get(enum_name(op.attributes["mode"]))
    source = emit(operation, lane, offset) if operation else offset
    is_valid = ix.less(ix.maximum(lane, source), lanes)
    return ix.select(is_valid, source, lane), is_valid
