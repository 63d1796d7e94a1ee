"""The ops that ask about subgroups. A warp is 32 threads that are consecutive with x fastest."""

import math

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import emit
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.tiles.kernels import declared_block, kernels_in
from passloom_plugin.tiles.nvvm.hardware import WARP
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
    x, y, z = (_along("gpu.block_dim", axis) for axis in "xyz")
    return ix.value(ix.div(ix.add(ix.mul(ix.mul(x, y), z), WARP - 1), WARP))


WARP_QUERIES = (subgroup_size, subgroup_id, num_subgroups)


def _along(name: str, axis: str) -> ix.Index:
    return emit(name, dimension=ir.Attribute.parse(f"#gpu<dim {axis}>"))
