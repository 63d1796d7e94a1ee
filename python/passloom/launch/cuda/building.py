"""Compiles one `gpu.func` kernel for a launch from Python."""

from mlir import ir

from passloom.launch.cuda.arrays import ALIGNMENT
from passloom.launch.cuda.launcher import CudaLauncher, file_name
from passloom.launch.cuda.ptx import compile_device_code, ptx_name, run
from passloom.runtime.description import CudaDescription
from passloom.runtime.signature import Signature
from passloom_plugin.core.building import integer_attr
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    function_type,
    ops_in,
    ops_of,
)
from passloom_plugin.tiles.kernels import declared_block, declared_grid, is_kernel, kernels_in
from passloom_plugin.tiles.nvvm.spaces import is_global
from passloom_plugin.tiles.types import is_tile


def build(module: ir.Module, kernel: ir.Operation, signature: Signature) -> CudaLauncher:
    _keep_only(module, kernel)
    (kernel,) = kernels_in(module.operation)
    if ops_in(module.operation, "gpu.dynamic_shared_memory"):
        raise PassloomError(
            f"@{signature.name} uses 'gpu.dynamic_shared_memory', whose size only "
            "'gpu.launch_func' can give"
        )
    symbol, grid, block = ptx_name(signature.name), declared_grid(kernel), declared_block(kernel)
    kernel.attributes["sym_name"] = ir.StringAttr.get(symbol)
    types = function_type(kernel).inputs
    for parameter, of in zip(signature.parameters, types, strict=True):
        if isinstance(of, ir.MemRefType) and not is_global(of):
            raise PassloomError(f"{parameter} is a {of}, but a launch passes global memory")
    _promise_alignment(kernel, types)
    ranks = tuple(of.rank if isinstance(of, ir.MemRefType) else None for of in types)
    has_tiles = any(is_tile(each.type) for op in ops_in(module.operation) for each in op.results)
    (ptx,) = compile_device_code(module)
    description = CudaDescription(signature, ranks, symbol, has_tiles, grid, block, file_name(ptx))
    return CudaLauncher(description, ptx)


def _keep_only(module: ir.Module, kernel: ir.Operation) -> None:
    """Leaves `module` with the kernel and what it uses: CUDA may not be able to run the rest."""
    device = next(ancestors(kernel))
    for op in ops_of(body_of(device)):
        if op != kernel and is_kernel(op):
            op.erase()
        elif op != kernel and "sym_name" in op.attributes:
            op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    module.body.append(device)
    for op in reversed(ops_of(module.body)[:-1]):
        op.erase()
    run(module, "gpu.module(symbol-dce)")


def _promise_alignment(kernel: ir.Operation, types: list[ir.Type]) -> None:
    """So that the tests of a tile's address fold away."""
    aligned = {"llvm.align": integer_attr(ALIGNMENT)}
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            ir.DictAttr.get(aligned if isinstance(of, ir.MemRefType) and is_plain(of) else {})
            for of in types
        ]
    )
