"""The ops on subgroups. A warp is 32 threads that are consecutive with x fastest."""

import math
from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    elements_of,
    emit,
    integer,
    vector_from,
)
from passloom_plugin.core.control import branch
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import enclosing
from passloom_plugin.tiles.kernels import declared_block, kernels_in
from passloom_plugin.tiles.nvvm.hardware import WARP
from passloom_plugin.tiles.ops import enum_name
from passloom_plugin.tiles.shuffles import shuffle_source
from passloom_plugin.tiles.sizes import MOST_THREADS


def warp_number() -> ix.Index:
    x, y, z = (_along("gpu.thread_id", axis) for axis in "xyz")
    row = ix.add(y, ix.mul(z, _along("gpu.block_dim", "y")))
    return ix.div(ix.add(x, ix.mul(row, _along("gpu.block_dim", "x"))), WARP)


def most_warps(scope: ir.Operation) -> int:
    """In a block of any kernel of `scope`."""
    threads = [math.prod(declared_block(op) or [MOST_THREADS]) for op in kernels_in(scope)]
    return -(-max(threads, default=MOST_THREADS) // WARP)


@pattern("gpu.subgroup_size")
def subgroup_size(op: ir.OpView) -> Rewrite:
    return ix.value(WARP)


@pattern("gpu.subgroup_id")
def subgroup_id(op: ir.OpView) -> Rewrite:
    return ix.value(warp_number())


@pattern("gpu.num_subgroups")
def num_subgroups(op: ir.OpView) -> Rewrite:
    return ix.value(ix.div(ix.add(_threads(), WARP - 1), WARP))


@pattern("gpu.shuffle")
def shuffle(op: ir.OpView) -> Rewrite:
    """Upstream's lowering holds only for a whole warp, and for 32-bit values."""
    value, _, width = op.operands
    word, mode = integer(32), enum_name(op.attributes["mode"])
    kernel = enclosing(op, "gpu.func")
    block = kernel and declared_block(kernel)
    if mode == "xor" and ix.known(width) == WARP and block and math.prod(block) % WARP == 0:
        return _butterfly(value, op.operands[1])
    lane = emit("gpu.lane_id")
    present = ix.minimum(WARP, ix.sub(_threads(), ix.mul(warp_number(), WARP)))
    lanes = ix.minimum(ix.cast(width, lane.type), present)
    source, is_valid = shuffle_source(op, lane, lanes)

    def move(bits: Value) -> Value:
        absent = ix.cast(ix.value(ix.sub(WARP, lanes)), word)
        members = emit("arith.shrui", constant(word, -1), absent)
        operands = members, bits, ix.cast(source, word), constant(word, WARP - 1)
        kind = ir.Attribute.parse("#nvvm<shfl_kind idx>")
        return emit("nvvm.shfl.sync", *operands, to=word, kind=kind)

    takes_part = ix.less(lane, lanes)
    moved = branch(takes_part, [value.type], lambda: [_word_by_word(value, move)], lambda: [value])
    return [*moved, is_valid]


def _butterfly(value: Value, offset: Value) -> Values:
    """The step of a reduction over whole warps, which is one instruction for each word."""
    word, is_valid = offset.type, ix.less(offset, WARP)
    members, last = constant(word, -1), constant(word, WARP - 1)
    distance = ix.select(is_valid, offset, 0)

    def move(bits: Value) -> Value:
        kind = ir.Attribute.parse("#nvvm<shfl_kind bfly>")
        return emit("nvvm.shfl.sync", members, bits, distance, last, to=word, kind=kind)

    return [_word_by_word(value, move), is_valid]


WARP_RULES = (subgroup_size, subgroup_id, num_subgroups, shuffle)


def _word_by_word(value: Value, move: Callable[[Value], Value]) -> Value:
    of = value.type
    if isinstance(of, ir.VectorType):
        return vector_from([_word_by_word(each, move) for each in elements_of(value)])
    assert isinstance(of, ir.IntegerType | ir.FloatType)
    count = -(-of.width // 32)
    own, padded = integer(of.width), integer(32 * count)
    bits = _as("arith.extui", _as("arith.bitcast", value, own), padded)
    words = elements_of(emit("llvm.bitcast", bits, to=ir.VectorType.get([count], integer(32))))
    moved = emit("llvm.bitcast", vector_from(list(map(move, words))), to=padded)
    return _as("arith.bitcast", _as("arith.trunci", moved, own), of)


def _as(cast: str, value: Value, to: ir.Type) -> Value:
    return value if value.type == to else emit(cast, value, to=to)


def _threads() -> ix.Index:
    x, y, z = (_along("gpu.block_dim", axis) for axis in "xyz")
    return ix.mul(ix.mul(x, y), z)


def _along(name: str, axis: str) -> ix.Index:
    return emit(name, dimension=ir.Attribute.parse(f"#gpu<dim {axis}>"))
