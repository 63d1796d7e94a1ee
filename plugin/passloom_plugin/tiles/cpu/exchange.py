"""Ops in which threads see each other's values, as stores and loads around a meeting."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit, index_attr, read_integer
from passloom_plugin.core.control import all_of, for_loop, require
from passloom_plugin.core.indices import Index
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import AnyOp, body_of, clone_block
from passloom_plugin.tiles.cpu.memory import scratch
from passloom_plugin.tiles.cpu.splitting import STANDS_FOR
from passloom_plugin.tiles.cpu.threads import ThreadIds
from passloom_plugin.tiles.ops import EXTRACT, INSERT, LOAD, STORE, enum_name
from passloom_plugin.tiles.shuffles import shuffle_source
from passloom_plugin.tiles.sizes import MOST_THREADS
from passloom_plugin.tiles.types import Tile, tile_of

BARRIER = "gpu.barrier"
WITHIN_SUBGROUP = "loom.within_subgroup"
"""Marks a barrier at which only the threads of one subgroup meet."""


@pattern(EXTRACT)
def extract_own_element(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    position = _own_position(op.operation, tile_of(op.operands[0]), thread)
    return emit(EXTRACT, op.operands[0], position, to=op.result.type)


@pattern(INSERT)
def insert_own_element(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    tile, name = tile_of(op.result), ir.StringAttr.get(INSERT)
    buffer, origin = scratch([tile.rows * tile.columns], tile.scalar), ix.value(0)
    attributes = {"leadDimension": index_attr(tile.columns), STANDS_FOR: name}
    create(STORE, [op.operands[1], buffer, origin], regions=0, **attributes)
    position = _own_position(op.operation, tile, thread)
    create("memref.store", [op.operands[0], buffer, position])
    return emit(LOAD, buffer, origin, to=tile.type, **attributes)


def _own_position(op: ir.Operation, tile: Tile, thread: ThreadIds) -> Value:
    """Each lane holds an equal run of the tile's elements, taken row by row."""
    index, total = op.operands[-1], ix.value(tile.rows * tile.columns)
    share = emit("arith.ceildivui", total, thread.subgroup_size)
    position = ix.value(ix.add(ix.mul(thread.lane(), share), index))
    require(
        all_of([ix.less(index, share), ix.less(position, total)]),
        f"'{op.name}' has an index outside the thread's part of the tile",
    )
    return position


@pattern("gpu.shuffle")
def shuffle(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    value, _, width = op.operands
    lanes = ix.minimum(ix.cast(width, ir.IndexType.get()), _lanes(thread))
    source, is_valid = shuffle_source(op, ix.value(thread.lane()), lanes)
    first = thread.first_of_subgroup()
    return [_exchange(op, value, thread, lambda of: of(ix.add(first, source))), is_valid]


@pattern("gpu.subgroup_reduce")
def reduce_subgroup(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    start, step, count = thread.first_of_subgroup(), 1, _lanes(thread)
    stop = ix.add(start, count)
    if "cluster_size" in op.attributes:
        step = read_integer(op, "cluster_stride")
        span = step * read_integer(op, "cluster_size")
        start = ix.add(
            ix.round_down(thread.lane(), span), ix.add(start, ix.rem(thread.lane(), step))
        )
        stop = ix.minimum(stop, ix.add(start, span))
    return _exchange(op, op.operands[0], thread, lambda of: _reduce(op, of, start, stop, step))


@pattern("gpu.all_reduce")
def reduce_block(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    if len(op.regions[0].blocks) > 1:
        return None
    return _exchange(op, op.operands[0], thread, lambda of: _reduce(op, of, 0, thread.threads, 1))


_ValueOf = Callable[[Index], Value]
"""Gives the value that another thread of the block brought."""


def _exchange(
    op: AnyOp, value: Value, thread: ThreadIds, use: Callable[[_ValueOf], Value]
) -> Value:
    name = op.operation.name
    attributes: dict[str, ir.Attribute] = {STANDS_FOR: ir.StringAttr.get(name)}
    if name != "gpu.all_reduce":
        attributes[WITHIN_SUBGROUP] = ir.UnitAttr.get()
    brought = scratch([MOST_THREADS], value.type)
    create("memref.store", [value, brought, thread.number])
    create(BARRIER, regions=0, **attributes)
    result = use(lambda number: emit("memref.load", brought, ix.value(number)))
    create(BARRIER, regions=0, **attributes)  # In a loop, the next store must wait.
    return result


def _reduce(op: AnyOp, value_of: _ValueOf, start: Index, stop: Index, step: int) -> Value:
    def combine(number: Value, total: Values) -> Values:
        pair = [total[0], value_of(number)]
        if "op" not in op.attributes:
            return clone_block(body_of(op), pair)
        kind = enum_name(op.attributes["op"])
        of = pair[0].type
        is_float = isinstance(
            of.element_type if isinstance(of, ir.VectorType) else of, ir.FloatType
        )
        suffix = ("f" if is_float else "i") if kind in ("add", "mul", "and", "or", "xor") else ""
        return [emit(f"arith.{kind}{suffix}", *pair)]

    return for_loop(ix.add(start, step), stop, [value_of(start)], combine, step=step)[0]


def _lanes(thread: ThreadIds) -> Index:
    """The last subgroup of a block may be short."""
    return ix.minimum(thread.subgroup_size, ix.sub(thread.threads, thread.first_of_subgroup()))
