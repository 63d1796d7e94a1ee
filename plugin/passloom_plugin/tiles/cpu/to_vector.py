"""The pass that lowers tiles and whole kernels for the CPU."""

from mlir import ir

from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import apply_once
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.tiles.cpu.host import lower_host_code
from passloom_plugin.tiles.cpu.memory import drop_memory_spaces, relax_alignment
from passloom_plugin.tiles.cpu.modules import dissolve
from passloom_plugin.tiles.cpu.vectors import tiles_to_vectors
from passloom_plugin.tiles.fuse import FuseTileOps
from passloom_plugin.tiles.map import MAP
from passloom_plugin.tiles.scalars import SCALAR_RULES
from passloom_plugin.tiles.upstream import run_upstream
from passloom_plugin.tiles.verify import VerifyTiles

_PREFIXES_TO_LOWER = ("gpu.module", "gpu.launch", "gpu.subgroup_mma_", MAP)


class TilesToVector(Pass, name="loom-tiles-to-vector", anchor="builtin.module"):
    """Lower `!gpu.mma_matrix` to vectors, and `gpu.func` kernels to loops that the CPU runs.

    The kernel `@m::@k` becomes the function `@m.k`, which takes the sizes of the grid and the block
    before its own arguments, and `gpu.launch_func` calls it. Threads run in turn between barriers
    and tile ops. A `cf.assert` catches each access outside a buffer, and each barrier or tile op
    that only some threads reach.
    """

    subgroup_size: int = option(
        32,
        "The threads in a subgroup, unless the module or a small block sets them",
        minimum=1,
    )

    def run(self, root: ir.Operation) -> None:
        if not any(op.name.startswith(_PREFIXES_TO_LOWER) for op in ops_in(root)):
            return
        FuseTileOps().run(root)
        VerifyTiles().run(root)
        if ops_in(root, "gpu.launch"):
            run_upstream("builtin.module(gpu-kernel-outlining)", root)
        modules = ops_in(root, "gpu.module")
        for scope in (*modules, *ops_in(root, MAP)):
            apply_once(scope, SCALAR_RULES)
        subgroup_size = facts.subgroup_size(root, self.subgroup_size)
        nests = [nest for module in modules for nest in dissolve(module, subgroup_size)]
        if modules:
            lower_host_code(root)
        drop_memory_spaces(root)
        for nest in nests:
            nest.split_at_tile_ops()
        tiles_to_vectors(root)
        for nest in nests:
            nest.split_at_barriers()
        relax_alignment(root)
        if "gpu.container_module" in root.attributes:
            del root.attributes["gpu.container_module"]
