"""The pass that turns loop nests into launches."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import integer_attr
from passloom_plugin.core.control import require
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import apply_once
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.gpu.buffers import host_functions
from passloom_plugin.schedule.gpu.grid import Grid
from passloom_plugin.schedule.gpu.lockstep import MOST_STEPS
from passloom_plugin.schedule.gpu.nests import Nest, trips_of
from passloom_plugin.schedule.gpu.pieces import has_dense_reduction, spread_in_pieces
from passloom_plugin.schedule.gpu.preparing import (
    count_at_once,
    mark_parallel,
    nests_in,
    parallel_roots,
    scatter_atomically,
)
from passloom_plugin.schedule.gpu.regrouping import flattened, jam
from passloom_plugin.schedule.gpu.shares import Shares, rows_of

SUBGROUP_HELP = "The threads in a subgroup, a power of two"


class MapToGPU(Pass, name="loom-map-to-gpu", anchor="builtin.module"):
    """Turn each nest of loops into `gpu.launch` ops, by the facts of its loops.

    The lanes of a subgroup go to dense columns, to reductions and to rows, as the sizes at run time
    suggest. Subgroups get equal shares of a sparse nest's entries, and a scatter becomes atomic. A
    loop that must run in order gets one thread, and a remark.
    """

    subgroup_size: int = option(32, SUBGROUP_HELP, minimum=1)
    block_size: int = option(128, "The threads in a block, a multiple of that", minimum=1)
    share: int = option(
        512,
        "The rows plus entries of a subgroup; down to an eighth as dense loops take its lanes. "
        "With 0, subgroups get equal numbers of rows",
        minimum=0,
    )
    grain: int = option(4, "The entries or terms for each lane that shares a loop", minimum=1)
    columns: int = option(4, "The dense columns that a lane computes in one walk", minimum=1)

    def __post_init__(self) -> None:
        if self.subgroup_size.bit_count() != 1 or self.block_size % self.subgroup_size:
            raise ValueError("subgroup-size must be a power of two that divides block-size")

    def run(self, root: ir.Operation) -> None:
        facts.require_subgroup_size(root, self.subgroup_size)
        root.attributes[facts.SUBGROUP_SIZE] = integer_attr(self.subgroup_size)
        for function in host_functions(root):
            apply_once(function, [mark_parallel, count_at_once])
            for loop in ops_in(function, "scf.for"):
                if facts.SCATTER in loop.attributes:
                    scatter_atomically(loop)
            for loop in list(nests_in(function)):
                with loop.location:
                    for each in parallel_roots(loop):
                        self._launch(Nest.of(each.op))

    def _launch(self, nest: Nest) -> None:
        grid, rows = Grid(self.subgroup_size, self.block_size, self.grain), rows_of(nest)
        with ir.InsertionPoint(nest.root.op):
            nest = flattened(nest, rows)
        with ir.InsertionPoint(nest.root.op):
            if rows and len(nest.dense) == len(nest.parallel) == 2:
                jam(nest.parallel[1], self.columns, ir.InsertionPoint.current)
                nest = Nest.of(nest.root.op)
            is_in_pieces = has_dense_reduction(nest)
            for loop in filter(nest.is_dense, nest.shareable[1 + is_in_pieces :]):
                message = f"on a GPU, an inner loop can take at most {MOST_STEPS} steps"
                require(ix.at_most(trips_of(loop), MOST_STEPS), message)
            if self.share and rows_of(nest):
                Shares(nest, grid, self.share).launch()
            elif is_in_pieces:
                spread_in_pieces(nest, grid)
            else:
                grid.spread(nest)
        nest.root.op.erase()
