"""Makes PTX, which needs neither a GPU nor CUDA's toolkit."""

import re
from collections.abc import Callable

from mlir import ir

from passloom.compiler.builds import CudaKernelBuild, HostBuild, MachineCode
from passloom.compiler.cpu import prepare_function
from passloom.compiler.modules import code_in, run_passes
from passloom.pipeline.source import CompileError, Source
from passloom.runtime.abi import PACKED
from passloom.runtime.cuda.code import CudaCode
from passloom.runtime.description import CudaDescription, PtxKernel, code_name
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom_plugin.core.building import integer_attr
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import body_of, function_type, ops_in, symbol_name
from passloom_plugin.lowering.cuda import LIBDEVICE_PREFIX, ptx_name
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT
from passloom_plugin.tiles.nvvm.spaces import is_global
from passloom_plugin.tiles.types import uses_tiles


def prepare_kernel(
    module: ir.Module, kernel: ir.Operation, signature: Signature, declared: DeclaredSizes
) -> Callable[[ir.Module], CudaKernelBuild]:
    if ops_in(module.operation, "gpu.dynamic_shared_memory"):
        raise PassloomError(
            f"@{signature.name} uses 'gpu.dynamic_shared_memory', whose size only "
            "'gpu.launch_func' can give"
        )
    types = function_type(kernel).inputs
    for parameter, of in zip(signature.parameters, types, strict=True):
        if isinstance(of, ir.MemRefType) and not is_global(of):
            raise PassloomError(f"{parameter} is a {of}, but a launch passes global memory")
    _promise_alignment(kernel, types)
    ranks = tuple(of.rank if isinstance(of, ir.MemRefType) else None for of in types)
    has_tiles = any(map(uses_tiles, ops_in(module.operation)))

    def finish(lowered: ir.Module) -> CudaKernelBuild:
        (ptx,) = _compile_device_code(lowered)
        symbol, code = ptx_name(signature.name), code_name(ptx, ".ptx")
        description = CudaDescription(
            signature, ranks, symbol, has_tiles, declared.grid, declared.block, code
        )
        return CudaKernelBuild(description, ptx)

    return finish


def prepare_host(
    module: ir.Module, entry: ir.Operation, source: Source
) -> Callable[[ir.Module], HostBuild]:
    def for_the_jit(lowered: ir.Module) -> MachineCode:
        return MachineCode(Source.of(lowered).content, (PACKED,), None)

    finish_function = prepare_function(module, entry, source, for_the_jit)

    def finish(lowered: ir.Module) -> HostBuild:
        ptx = _compile_device_code(lowered)
        return HostBuild(finish_function(lowered), ptx)

    return finish


def plan_code(module: ir.Module) -> CudaCode:
    kernels = tuple(
        PtxKernel(
            symbol_name(op),
            ir.DenseI32ArrayAttr(op.attributes["gpu.known_block_size"])[0],
            len(body_of(op).arguments),
        )
        for op in ops_in(module.operation, "llvm.func")
        if "nvvm.kernel" in op.attributes
    )
    return CudaCode(_compile_device_code(module)[0] if kernels else b"", kernels)


def _compile_device_code(module: ir.Module) -> tuple[bytes, ...]:
    """The PTX of each `gpu.module`, which becomes a `gpu.binary`."""
    run_passes(module, "gpu-module-to-binary{format=isa}", verify=True)
    codes = tuple(code_in(op).rstrip(b"\0") for op in ops_in(module.operation, "gpu.binary"))
    for code in codes:
        if missing := re.search(rf"\.extern \.func[^;]*?({LIBDEVICE_PREFIX}\w+)", code.decode()):
            raise CompileError(
                f"{missing[1]} needs libdevice, which this build of MLIR does not embed: set "
                "CUDA_HOME to a CUDA toolkit that has nvvm/libdevice/libdevice.10.bc"
            )
    return codes


def _promise_alignment(kernel: ir.Operation, types: list[ir.Type]) -> None:
    """So that the tests of a tile's address fold away."""
    aligned = {"llvm.align": integer_attr(ALIGNMENT)}
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            ir.DictAttr.get(aligned if isinstance(of, ir.MemRefType) and is_plain(of) else {})
            for of in types
        ]
    )
