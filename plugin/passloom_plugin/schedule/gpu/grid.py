"""Launches subgroups, and spreads a nest of equal iterations over them."""

from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, create, emit, segments
from passloom_plugin.core.control import for_each, when
from passloom_plugin.core.indices import Index
from passloom_plugin.schedule.gpu.lockstep import Subgroup
from passloom_plugin.schedule.gpu.nests import Nest, trips_of
from passloom_plugin.schedule.gpu.teams import Team, teams_for

_MOST_BLOCKS = 65535  # All that Vulkan promises.
_IDS = 12  # The arguments of a launch's body: the ids and sizes of its block and thread.


@dataclass(frozen=True)
class Grid:
    subgroup_size: int
    block_size: int
    grain: int

    def teams(self, nest: Nest, lengths: dict[Value, Index] | None = None) -> list[Team]:
        return teams_for(nest, self.subgroup_size, self.grain, lengths)

    def launch(self, count: Index, job: Callable[[Value, Subgroup], None]) -> None:
        """A subgroup for each of `count` jobs."""
        per_block = self.block_size // self.subgroup_size

        def launch() -> None:
            blocks = ix.minimum(ix.ceil_div(count, per_block), _MOST_BLOCKS)
            sizes = ix.values([blocks, 1, 1, self.block_size, 1, 1])
            counts = segments(0, *[1] * 6, 0, 0, 0, 0)
            op = create("gpu.launch", sizes, regions=1, operandSegmentSizes=counts)
            with ir.InsertionPoint(op.regions[0].blocks.append(*[ir.IndexType.get()] * _IDS)):
                x = ir.Attribute.parse("#gpu<dim x>")
                block, thread = (emit(f"gpu.{of}_id", dimension=x) for of in ("block", "thread"))
                subgroup = Subgroup(ix.rem(thread, self.subgroup_size), self.subgroup_size)
                first = ix.add(ix.mul(block, per_block), ix.div(thread, self.subgroup_size))
                stride = _MOST_BLOCKS * per_block
                for_each(first, count, lambda number: job(number, subgroup), step=stride)
                create("gpu.terminator")

        when(ix.less(0, count), launch)

    def spread(
        self, nest: Nest, times: Index = 1, edit: Callable[[Nest, Index], None] | None = None
    ) -> None:
        """Launches a copy of a nest, so many times over. `edit` makes each of them its own."""
        teams, count = self.teams(nest), trips_of(nest.root)
        batches = teams[0].steps(count)

        def job(number: Value, subgroup: Subgroup) -> None:
            batch = number if ix.is_int(times, 1) else ix.rem(number, batches)
            first = ix.shift_left(batch, teams[0].bits)
            ends = first, ix.minimum(ix.add(first, teams[0].size), count)
            start, step = nest.root.start, nest.root.step or 1
            bounds = ix.values([ix.add(start, ix.mul(each, step)) for each in ends])
            turn, copy = ix.div(number, batches), nest.copy()
            copy.root.op.operands[0], copy.root.op.operands[1] = bounds
            if edit:
                edit(copy, turn)
            subgroup.run(copy.root, by_counter(copy, teams))

        self.launch(ix.mul(batches, times), job)


def by_counter(nest: Nest, teams: list[Team]) -> dict[Value, Team]:
    return {loop.counter: team for loop, team in zip(nest.shareable, teams, strict=True)}
