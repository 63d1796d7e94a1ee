"""Matrix tiles. The threads of a subgroup hold one together, and an op on it runs once for all.

Outside a kernel, one thread holds the whole tile.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from passloom.check.interpreter.arrays import Array, array_of, filled
from passloom.check.interpreter.code import Name, Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, Rule, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined, read_by
from passloom.check.interpreter.reinterpreting import from_bytes, size_in_bytes, to_bytes
from passloom.check.interpreter.scalars import Float
from passloom.check.interpreter.types import Type

_ALIGNMENT = 16


def _together(frame: Frame, op: Op, brought: Any, action: Callable[[list[Any]], Any]) -> Any:
    if (thread := frame.thread) is None:
        return action([brought])
    if len(thread.subgroup) < thread.block.subgroup_size:
        raise UndefinedBehaviourError("the block ends in a partial subgroup")
    return thread.meet(op, thread.subgroup, brought, lambda each: [action(each)] * len(each))


def _require_uniform(brought: Sequence[Sequence[Any]]) -> None:
    def is_same(left: Any, right: Any) -> bool:
        if left is right or isinstance(left, np.ndarray):
            return left is right or all(map(is_same, left.flat, defined(right).flat))
        return bool(left == right or (left != left and right != right))

    if not all(all(map(is_same, brought[0], other)) for other in brought):
        raise UndefinedBehaviourError("the threads of a subgroup give it different operands")


def _collective(*names: str) -> Callable[[Rule], Rule]:
    """Like `rule`, for an op that runs once, when the whole subgroup has the same operands."""

    def register(function: Rule) -> Rule:
        def run(frame: Frame, op: Op, *operands: Any) -> Any:
            def once(brought: list[Any]) -> Any:
                _require_uniform(brought)
                frame.machine.spend_on((op.type or op.operands[0].type).sizes())
                return function(frame, op, *operands)

            outside = [frame.values[name] for name in _captured(op)]
            return _together(frame, op, [*operands, *outside], once)

        rule(*names)(run)
        return function

    return register


def _captured(op: Op) -> list[Name]:
    """The values from outside that the op's regions use."""
    blocks = [block for region in op.regions for block in region]
    ops = [each for block in blocks for each in block.ops]
    own = {name for block in blocks for name in block.arguments}
    own.update(name for each in ops for name in each.results)
    return [name for each in ops for name in (*each.operands, *_captured(each)) if name not in own]


# Arithmetic


@_collective("gpu.subgroup_mma_constant_matrix")
def constant_matrix(frame: Frame, op: Op, element: Any) -> Array:
    return filled(op.type.sizes(), element)


@_collective("loom.tile_map")
def tile_map(frame: Frame, op: Op, *tiles: Array) -> Array:
    shape = op.type.sizes()
    rows = ([tile.flat[at] for tile in tiles] for at in range(math.prod(shape)))
    return array_of(shape, [frame.run(op.regions[0], *elements)[0] for elements in rows])


_KINDS = {
    "maxf": "maximumf",
    "minf": "minimumf",
    "negatef": "negf",
    "divs": "divsi",
    "divu": "divui",
}


@_collective("gpu.subgroup_mma_elementwise")
def elementwise(frame: Frame, op: Op, *tiles: Array) -> Array:
    kind = str(op.keyword("opType"))
    if kind == "negates":
        kind, tiles = "subi", (filled(op.type.sizes(), 0), *tiles)
    if len(tiles) != (1 if kind in ("negatef", "extf") else 2):
        raise UndefinedBehaviourError(f"'{kind}' cannot take {len(op.operands)} tiles")
    function = functools.partial(
        arith.apply, f"arith.{_KINDS.get(kind, kind)}", op, op.type.element
    )
    return array_of(op.type.sizes(), map(function, *(tile.flat for tile in tiles)))


@_collective("gpu.subgroup_mma_compute")
def compute(frame: Frame, op: Op, *tiles: Array) -> Array:
    """A B + C. Floats are summed in f32, or in f64 if a tile has it, and rounded at the end."""
    types = [name.type.element for name in op.operands]
    is_float = isinstance(op.type.element, Float)
    dtype = np.result_type(np.float32, *(of.dtype for of in types)) if is_float else np.int64
    a, b, total = (_numbers(tile, of).astype(dtype) for tile, of in zip(tiles, types, strict=True))
    with np.errstate(all="ignore"):
        for column, row in zip(a.T, b, strict=True):
            total += np.outer(column, row)
    result = array_of(total.shape, map(op.type.element.fit, total.ravel().tolist()))
    # Poison spoils the row of the result that it is in if it is in A, and the column if in B.
    for number, tile in enumerate(tiles):
        for (i, j), element in np.ndenumerate(tile):
            if type(element) is Poison:
                result[[np.s_[i, :], np.s_[:, j], np.s_[i, j]][number]] = element
    return result


def _numbers(tile: Array, of: Type) -> Array:
    natural = float if isinstance(of, Float) else of.natural
    return array_of(
        tile.shape, (0 if type(each) is Poison else natural(each) for each in tile.flat)
    )


# Each thread's own elements: an equal run of them, taken row by row


def _own(frame: Frame, tile: Array, lane: int, index: int) -> int:
    share = -(-tile.size // (frame.thread.block.subgroup_size if frame.thread else 1))
    if not 0 <= index < share or lane * share + index >= tile.size:
        raise UndefinedBehaviourError(f"the index {index} is outside the thread's part of the tile")
    return int(lane * share + index)


@rule("gpu.subgroup_mma_extract_thread_local")
def extract_thread_local(frame: Frame, op: Op, tile: Array, index: int) -> Any:
    return tile.flat[_own(frame, tile, frame.thread.lane_id if frame.thread else 0, index)]


@rule("gpu.subgroup_mma_insert_thread_local", takes_poison=True)
def insert_thread_local(frame: Frame, op: Op, element: Any, tile: Array, index: int) -> Any:
    def insert_all(brought: list[Any]) -> Array:
        _require_uniform([[own_tile] for _, own_tile, _ in brought])
        result = tile.copy()
        for lane, (own_element, _, own_index) in enumerate(brought):
            result.flat[_own(frame, tile, lane, own_index)] = own_element
        return result

    return _together(frame, op, (element, defined(tile), index), insert_all)


# Memory, whose bytes a tile reads as its own type


@_collective("gpu.subgroup_mma_load_matrix")
def load_matrix(frame: Frame, op: Op, view: View, *indices: int) -> Array:
    held, element, rows = op.operands[0].type.element, op.type.element, []
    for cells, length in _rows(op, view, indices, op.type, held):
        data = to_bytes(held, view.buffer.cells[cells])
        rows.append([read_by(op, each) for each in from_bytes(element, data[:length])])
    tile = array_of([len(rows), -1], (each for row in rows for each in row))
    return tile.T if "transpose" in op.attributes else tile


@_collective("gpu.subgroup_mma_store_matrix")
def store_matrix(frame: Frame, op: Op, tile: Array, view: View, *indices: int) -> None:
    of, held = op.operands[0].type, op.operands[1].type.element
    if view.buffer.is_read_only:
        raise UndefinedBehaviourError("the buffer is read-only")
    rows = tile.T if "transpose" in op.attributes else tile
    for row, (cells, length) in zip(rows, _rows(op, view, indices, of, held), strict=True):
        if op.attributes["leadDimension"] * size_in_bytes(held) < length and len(rows) > 1:
            raise UndefinedBehaviourError("the rows that it stores overlap")
        rest = to_bytes(held, view.buffer.cells[cells])[length:]
        view.buffer.cells[cells] = from_bytes(held, to_bytes(of.element, row) + rest)


def _rows(
    op: Op, view: View, indices: Sequence[int], tile: Type, held: Type
) -> Iterator[tuple[slice, int]]:
    """For each row in memory, the cells that it touches and its length in bytes."""
    count, columns = tile.sizes()[:: -1 if "transpose" in op.attributes else 1]
    first, stride = view.address(indices), op.attributes["leadDimension"]
    length, end = (
        columns * size_in_bytes(tile.element),
        view.address([size - 1 for size in view.shape]) + 1,
    )
    if any(cells * size_in_bytes(held) % min(_ALIGNMENT, length) for cells in (first, stride)):
        raise UndefinedBehaviourError("the tile's start or stride is misaligned")
    for start in (first + row * stride for row in range(count)):
        stop = start + -(-length // size_in_bytes(held))
        if start < first or stop > end:
            raise UndefinedBehaviourError(f"the tile at {list(indices)} goes outside its buffer")
        yield slice(start, stop), length
