"""Where a thread stands in its launch, and the ops that ask."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.indices import Index
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.tiles.ops import axis_of


@dataclass(frozen=True)
class ThreadIds:
    grid_dim: Values
    block_dim: Values
    block_id: Values
    threads: Value
    subgroups: Value
    subgroup_size: Value
    subgroup: Value
    number: Value
    """Within its block, with x running fastest."""

    def first_of_subgroup(self) -> Index:
        return ix.mul(self.subgroup, self.subgroup_size)

    def lane(self) -> Index:
        return ix.sub(self.number, self.first_of_subgroup())

    def id(self, axis: int) -> Index:
        rest: Index = self.number
        for size in self.block_dim[:axis]:
            rest = ix.div(rest, size)
        return ix.rem(rest, self.block_dim[axis])


@pattern("gpu.thread_id", "gpu.block_id", "gpu.global_id", "gpu.block_dim", "gpu.grid_dim")
def answer_along_axis(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    axis = axis_of(op)
    match op.operation.name:
        case "gpu.thread_id":
            return ix.value(thread.id(axis))
        case "gpu.global_id":
            before = ix.mul(thread.block_id[axis], thread.block_dim[axis])
            return ix.value(ix.add(before, thread.id(axis)))
        case "gpu.block_id":
            return thread.block_id[axis]
        case "gpu.block_dim":
            return thread.block_dim[axis]
    return thread.grid_dim[axis]


@pattern("gpu.lane_id", "gpu.subgroup_id", "gpu.subgroup_size", "gpu.num_subgroups")
def answer_about_subgroup(op: ir.OpView, thread: ThreadIds) -> Rewrite:
    answers = {
        "gpu.subgroup_id": thread.subgroup,
        "gpu.subgroup_size": thread.subgroup_size,
        "gpu.num_subgroups": thread.subgroups,
    }
    return answers.get(op.operation.name) or ix.value(thread.lane())
