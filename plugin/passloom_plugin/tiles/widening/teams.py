"""A loop that threads share: `scf.for %i = <my number> to %n step <how many we are>`.

Widening such a loop changes which thread copies which element. That is unobservable if all the
threads run the same loop, and barriers part it from every other use of its buffers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import ancestors, blocks_of, body_of, defining_op, ops_of
from passloom_plugin.tiles.kernels import declared_block, is_kernel
from passloom_plugin.tiles.ops import axis_of

_SAME_IN_WORKGROUP = (
    "gpu.block_dim",
    "gpu.block_id",
    "gpu.grid_dim",
    "gpu.num_subgroups",
    "gpu.subgroup_size",
)


@dataclass(frozen=True)
class Team:
    loop: ir.Operation
    axis: int | None
    """The team is the threads along this axis of the workgroup, or else a subgroup."""

    @staticmethod
    def of(loop: ir.Operation) -> "Team | None":
        start, step = loop.operands[0], loop.operands[2]
        if defining_op(start, "gpu.lane_id") and defining_op(step, "gpu.subgroup_size"):
            return Team(loop, None)
        if thread := defining_op(start, "gpu.thread_id"):
            axis, size = axis_of(thread), defining_op(step, "gpu.block_dim")
            stated = declared_block(next(op for op in ancestors(loop) if op.name == "gpu.func"))
            if (size and axis_of(size) == axis) or (stated and stated[axis] == ix.known(step)):
                return Team(loop, axis)
        return None

    def agrees_on(self, value: Value) -> bool:
        """Whether all members have the same `value` when they are at the same counter."""
        owner = value.owner
        if isinstance(owner, ir.Block):
            op = owner.owner.operation
            if op.name == "scf.for" and value == body_of(op).arguments[0]:
                return op == self.loop or self._enters_together(op)
            return op.name == "gpu.func" and owner == body_of(op)
        op = owner.operation
        if op.name == "gpu.thread_id":
            return self.axis not in (None, axis_of(op))
        if op.name == "gpu.subgroup_id":
            return self.axis is None
        is_computed = is_pure(op) and len(op.regions) == 0 and not op.name.startswith("gpu.")
        return op.name in _SAME_IN_WORKGROUP or (
            is_computed and all(map(self.agrees_on, op.operands))
        )

    def runs_together(self) -> bool:
        for op in ancestors(self.loop):
            if op.name == "gpu.func":
                is_straight = len(op.regions[0].blocks) == 1
                return is_straight and is_kernel(op) and self.agrees_on(self.loop.operands[1])
            if not self._enters_together(op):
                break
        return False

    def is_fenced(
        self, conflicts: Callable[[ir.Operation], bool], rows: Sequence[Sequence[Value]]
    ) -> bool:
        """Whether every path between the loop and an op that conflicts with it has a barrier.

        `rows` are the outer indices of its stores. If a counter is among them, the rounds of that
        counter's loop do not conflict with each other.
        """

        def first_met(ops: Sequence[ir.Operation], direction: int) -> str | None:
            for op in ops:
                if op.name == "gpu.barrier":
                    return "barrier"
                # A barrier inside an op shields what lies behind it there, but may not run at all.
                inside = (ops_of(block)[::direction] for block in blocks_of(op))
                if conflicts(op) or "conflict" in (first_met(each, direction) for each in inside):
                    return "conflict"
            return None

        def is_clear(op: ir.Operation, direction: int) -> bool:
            siblings, parent = ops_of(op.block)[::direction], next(ancestors(op))
            place = siblings.index(op)
            if met := first_met(siblings[place + 1 :], direction):
                return met == "barrier"
            if parent.name == "scf.for":
                moves_on = all(body_of(parent).arguments[0] in row for row in rows)
                if first_met(siblings[: place + (not moves_on)], direction) == "conflict":
                    return False
            return parent.name == "gpu.func" or is_clear(parent, direction)

        return is_clear(self.loop, 1) and is_clear(self.loop, -1)

    def _enters_together(self, op: ir.Operation) -> bool:
        steering = list(op.operands)[:3]
        return op.name in ("scf.for", "scf.if") and all(map(self.agrees_on, steering))
