"""The threads of a kernel. They run in turn, each until it has to wait for others."""

import collections
import contextvars
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from greenlet import getcurrent, greenlet

from passloom.check.interpreter.arrays import Point, points
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.races import Strand, Watch

MOST_THREADS = 1024

Action = Callable[[list[Any]], Sequence[Any]]
"""Takes what each thread of a group brought to an op, and gives what each gets."""


@dataclass
class ThreadBlock:
    """Sizes and ids are (x, y, z)."""

    grid_dim: Point
    block_dim: Point
    block_id: Point
    most_lanes: int
    watch: Watch
    memory: dict[object, Any]
    """Its workgroup buffers, by what declares them."""
    ready: collections.deque["Thread"] = field(default_factory=collections.deque)
    meetings: dict[tuple[Op, range], dict["Thread", Any]] = field(default_factory=dict)
    """The threads that wait at an op for the rest of a group, and what they brought."""
    phases: collections.Counter[range] = field(default_factory=collections.Counter)
    """It goes up whenever all of a group have met, which orders their accesses."""

    @property
    def size(self) -> int:
        return math.prod(self.block_dim)

    @property
    def subgroup_size(self) -> int:
        return min(self.most_lanes, self.size)

    def run(self, body: Callable[["Thread"], object]) -> None:
        self.ready.extend(Thread(self, n, each, body) for n, each in enumerate(ids(self.block_dim)))
        while self.ready:
            thread = self.ready.popleft()
            self.watch.strand = thread.strand
            thread.coroutine.switch()
        for (op, group), arrived in self.meetings.items():
            error = UndefinedBehaviourError(f"only {len(arrived)} of {len(group)} threads reach it")
            raise error.locate(op.name, op.position)


class Thread:
    def __init__(
        self, block: ThreadBlock, number: int, thread_id: Point, body: Callable[["Thread"], object]
    ) -> None:
        self.block, self.number, self.thread_id = block, number, thread_id
        self.subgroup_id, self.lane_id = divmod(number, block.subgroup_size)
        self.coroutine = greenlet(functools.partial(body, self))
        self.coroutine.gr_context = contextvars.copy_context()  # It would start with none.
        self._share: Any = None
        self._name = f"thread {thread_id} of block {block.block_id}"
        self._groups = range(block.size), self.subgroup

    @property
    def strand(self) -> Strand:
        block = self.block
        return Strand(
            self._name, tuple(((block.block_id, each), block.phases[each]) for each in self._groups)
        )

    @property
    def subgroup(self) -> range:
        """The numbers of its threads. The last one of a block may be short."""
        first = self.number - self.lane_id
        return range(first, min(first + self.block.subgroup_size, self.block.size))

    def shared(self, key: object, make: Callable[[], Any]) -> Any:
        """The block's one value for `key`."""
        if key not in self.block.memory:
            self.block.memory[key] = make()
        return self.block.memory[key]

    def meet(self, op: Op, group: range, brought: Any, action: Action) -> Any:
        """Waits until all of `group` are at `op`. The last to come runs `action` for them all."""
        arrived = self.block.meetings.setdefault((op, group), {})
        arrived[self] = brought
        if len(arrived) == len(group):
            del self.block.meetings[op, group]
            members = sorted(arrived, key=lambda thread: thread.number)
            self.block.phases[group] += 1
            self.block.watch.strand = self.strand
            for member, share in zip(
                members, action([arrived[each] for each in members]), strict=True
            ):
                member._share = share
            self.block.phases[group] += 1
            self.block.ready.extend(members)
        getcurrent().parent.switch()
        return self._share


def ids(sizes: Point) -> list[Point]:
    """With x running fastest."""
    return [point[::-1] for point in points(sizes[::-1])]
