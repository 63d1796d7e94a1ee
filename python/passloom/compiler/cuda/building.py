"""Compiles one `gpu.func` kernel for a launch from Python."""

from mlir import ir

from passloom.compiler.cuda.ptx import compile_device_code, ptx_name
from passloom.runtime.cuda.launcher import CudaLauncher
from passloom.runtime.description import CudaDescription, code_name
from passloom.runtime.signature import Signature
from passloom_plugin.core.building import integer_attr
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import function_type, ops_in
from passloom_plugin.tiles.kernels import declared_block, declared_grid
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT
from passloom_plugin.tiles.nvvm.spaces import is_global
from passloom_plugin.tiles.types import uses_tiles


def build(module: ir.Module, kernel: ir.Operation, signature: Signature) -> CudaLauncher:
    if ops_in(module.operation, "gpu.dynamic_shared_memory"):
        raise PassloomError(
            f"@{signature.name} uses 'gpu.dynamic_shared_memory', whose size only "
            "'gpu.launch_func' can give"
        )
    symbol, grid, block = ptx_name(signature.name), declared_grid(kernel), declared_block(kernel)
    types = function_type(kernel).inputs
    for parameter, of in zip(signature.parameters, types, strict=True):
        if isinstance(of, ir.MemRefType) and not is_global(of):
            raise PassloomError(f"{parameter} is a {of}, but a launch passes global memory")
    _promise_alignment(kernel, types)
    ranks = tuple(of.rank if isinstance(of, ir.MemRefType) else None for of in types)
    has_tiles = any(map(uses_tiles, ops_in(module.operation)))
    (ptx,) = compile_device_code(module)
    description = CudaDescription(
        signature, ranks, symbol, has_tiles, grid, block, code_name(ptx, ".ptx")
    )
    return CudaLauncher(description, ptx)


def _promise_alignment(kernel: ir.Operation, types: list[ir.Type]) -> None:
    """So that the tests of a tile's address fold away."""
    aligned = {"llvm.align": integer_attr(ALIGNMENT)}
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            ir.DictAttr.get(aligned if isinstance(of, ir.MemRefType) and is_plain(of) else {})
            for of in types
        ]
    )
