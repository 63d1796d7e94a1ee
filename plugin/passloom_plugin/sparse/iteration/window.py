"""A range of coordinates to which a loop's body confines itself.

The iteration ops cannot say where to start and stop, so the body tests its coordinate. Lowering
recognises the test, and does not visit the entries that fail it.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import AT_MOST, LESS, Value, Values, read_integer
from passloom_plugin.core.control import all_of, branch
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp, blocks_of, is_defined_outside, ops_of
from passloom_plugin.formats.levels import StoredLevel
from passloom_plugin.formats.levels.storage import Batch
from passloom_plugin.sparse.iteration.ops import named_coordinates
from passloom_plugin.sparse.iteration.search import seek

_GUARD = ["arith.cmpi", "arith.cmpi", "arith.andi", "scf.if", "sparse_tensor.yield"]


class Window(NamedTuple):
    start: Value
    stop: Value

    def guard(self, coordinate: Value, carried: Values, body: Callable[[], Values]) -> Values:
        is_inside = all_of([ix.at_most(self.start, coordinate), ix.less(coordinate, self.stop)])
        return branch(is_inside, [each.type for each in carried], body, lambda: carried)

    @staticmethod
    def of(loop: AnyOp) -> "Window | None":
        """The window on the first level, if every body of `loop` is the same guard."""
        if named_coordinates(loop)[:1] != [0]:
            return None
        windows = {_guard_of(block, len(loop.results)) for block in blocks_of(loop)}
        window = windows.pop() if len(windows) == 1 else None
        is_fixed = window is not None and all(is_defined_outside(end, loop) for end in window)
        return window if is_fixed else None

    def positions(
        self, level: StoredLevel, batch: Batch, start: Index, stop: Index
    ) -> tuple[Index, Index]:
        """A part of a range of positions that holds all the coordinates in the window."""
        if not level.traits.ordered:
            return start, stop
        first = seek(level, batch, start, stop, self.start)
        return first, seek(level, batch, first, stop, self.stop)


def coordinates_in(window: Window | None, size: Index) -> tuple[Index, Index]:
    if window is None:
        return 0, size
    return ix.minimum(window.start, size), ix.minimum(window.stop, size)


def _guard_of(block: ir.Block, carried_count: int) -> Window | None:
    ops, arguments = ops_of(block), list(block.arguments)
    if [op.name for op in ops] != _GUARD:
        return None
    above, below, is_inside, guard, terminator = ops
    carried, coordinate = arguments[:carried_count], arguments[carried_count]
    otherwise = [op for each in guard.regions[1].blocks for op in ops_of(each)]
    is_window = (
        [read_integer(test, "predicate") for test in (above, below)] == [AT_MOST, LESS]
        and above.operands[1] == below.operands[0] == coordinate
        and list(is_inside.operands) == [above.result, below.result]
        and guard.operands[0] == is_inside.result
        and list(terminator.operands) == list(guard.results)
        and len(otherwise) <= 1
        and all(list(op.operands) == carried for op in otherwise)
    )
    return Window(above.operands[0], below.operands[1]) if is_window else None
