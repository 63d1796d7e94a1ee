"""The pass that replaces each kernel with a `spirv.module`."""

from mlir import ir

from passloom_plugin.core.building import create
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ancestors, body_of, enclosing, ops_in, symbol_name
from passloom_plugin.tiles.fuse import FuseTileOps
from passloom_plugin.tiles.kernels import declared_block, kernels_in
from passloom_plugin.tiles.spirv import (
    atomics,
    control,
    floats,
    integers,
    maps,
    matrices,
    memory,
    subgroups,
    threads,
    values,
    vectors,
)
from passloom_plugin.tiles.spirv.arguments import kernel_arguments
from passloom_plugin.tiles.spirv.shader import Shader
from passloom_plugin.tiles.spirv.translation import Translation
from passloom_plugin.tiles.types import uses_tiles
from passloom_plugin.tiles.upstream import move_body_to_function, run_upstream
from passloom_plugin.tiles.verify import VerifyTiles

_RULES = {
    name: rule
    for module in (
        *(values, integers, floats, vectors),
        *(control, memory, atomics, threads, subgroups, matrices, maps),
    )
    for name, rule in module.RULES.items()
}

# These leave only scf for control flow, and only `reinterpret_cast` for views.
_SIMPLIFY = "gpu.module(lift-cf-to-scf,expand-strided-metadata,lower-affine)"


class TilesToSPIRV(Pass, name="loom-tiles-to-spirv", anchor="builtin.module"):
    """Turn each `gpu.func` kernel into a `spirv.module` for Vulkan 1.3, with cooperative matrices.

    A kernel needs no SPIR-V attributes: the module declares just the capabilities that it uses.
    Memrefs become storage buffers, and scalars and dynamic sizes become push constants.
    """

    block_size: int = option(32, "Threads in a block, for a kernel that does not say", minimum=1)

    def run(self, root: ir.Operation) -> None:
        VerifyTiles().run(root)
        _refuse_tiles_on_the_host(root)
        launched = {
            ir.SymbolRefAttr(op.attributes["kernel"]).value[0]
            for op in ops_in(root, "gpu.launch_func")
        }
        for module in ops_in(root, "gpu.module"):
            if not kernels_in(module):
                raise PassError(module, "SPIR-V needs a 'gpu.func' kernel, and there is none here")
            prepare(module)
            for kernel in kernels_in(module):
                with ir.InsertionPoint(module):
                    translate(kernel, self.block_size)
            if symbol_name(module) not in launched:
                module.erase()


def prepare(module: ir.Operation) -> None:
    """Brings a `gpu.module` into the form that `translate` takes."""
    FuseTileOps().run(module)
    VerifyTiles().run(module)
    for kernel in kernels_in(module):
        if any(len(op.successors) for op in ops_in(kernel)):
            _outline(kernel)
    run_upstream(_SIMPLIFY, module)


def translate(kernel: ir.Operation, block_size: int) -> Shader:
    """Emits the kernel's module at the insertion point."""
    entry = symbol_name(kernel)
    name = f"{symbol_name(next(ancestors(kernel)))}_{entry}"
    with kernel.location:
        shader = Shader(name, entry, declared_block(kernel) or (block_size, 1, 1))
        with ir.InsertionPoint(shader.body):
            arguments = kernel_arguments(shader, kernel)
            Translation(shader, _RULES).region(kernel.regions[0], arguments)
            create("spirv.Return")
        shader.finish()
    return shader


def _refuse_tiles_on_the_host(root: ir.Operation) -> None:
    for op in ops_in(root):
        if uses_tiles(op) and enclosing(op, "gpu.module") is None:
            raise PassError(op, "for SPIR-V, tiles must be in a 'gpu.module'")


def _outline(kernel: ir.Operation) -> None:
    """Upstream finds the loops and selections in the branches of a `func.func` only."""
    function = move_body_to_function(kernel)
    arguments = list(body_of(function).arguments)
    types, locations = [each.type for each in arguments], [each.location for each in arguments]
    entry = kernel.regions[0].blocks.append(*types, arg_locs=locations)
    with ir.InsertionPoint(entry), kernel.location:
        callee = ir.FlatSymbolRefAttr.get(symbol_name(function))
        create("func.call", list(entry.arguments), callee=callee)
        create("gpu.return")
