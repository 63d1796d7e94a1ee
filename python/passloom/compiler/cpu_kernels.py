"""The reference target: a kernel runs as an ordinary function, with no GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mlir import ir

from passloom.compiler.functions import build_kernel
from passloom.compiler.modules import run_passes
from passloom.pipeline.source import Source
from passloom.runtime.kernel import Kernel
from passloom.runtime.launching import Argument, Launcher
from passloom.runtime.signature import Signature
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, create, declare_function, emit, integer
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ancestors, function_type, symbol_name
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.tiles.cpu.modules import host_name
from passloom_plugin.tiles.cpu.to_vector import TilesToVector
from passloom_plugin.tiles.sizes import Triple

_ENTRY = "launch"


@dataclass(frozen=True)
class _CpuLauncher:
    function: Kernel
    holds_vectors: Sequence[bool]
    subgroup_size: int

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        passed: list[object] = [*grid, *block]
        for argument, holds_vectors in zip(arguments, self.holds_vectors, strict=True):
            if holds_vectors:
                passed += [argument.reshape(-1).view(np.int8), *argument.shape[:-1]]
            else:
                passed.append(argument)
        self.function(*passed)

    def export(self, directory: Path) -> None:
        raise PassloomError(
            "a 'gpu.func' on the target 'cpu' has no bundle: export a function that launches it"
        )


def build(module: ir.Module, kernel: ir.Operation, signature: Signature) -> Launcher:
    name = host_name(symbol_name(next(ancestors(kernel))), symbol_name(kernel))
    holds_vectors = [_holds_vectors(of) for of in function_type(kernel).inputs]
    lowering = TilesToVector()
    run_passes(module, lowering)
    _add_entry(module, ir.SymbolTable(module.operation)[name].operation)
    function = build_kernel(Source.of(module), _ENTRY, Lower(link_pool=False))
    return _CpuLauncher(function, holds_vectors, lowering.subgroup_size)


def _add_entry(module: ir.Module, function: ir.Operation) -> None:
    """It takes a buffer of vectors as its bytes and its sizes, which NumPy can pass."""
    with ir.InsertionPoint(module.body):
        entry = declare_function(_ENTRY, [], [])
    block = entry.regions[0].blocks.append()

    def parameter(of: ir.Type) -> Value:
        if not (isinstance(of, ir.MemRefType) and _holds_vectors(of)):
            return block.add_argument(of, function.location)
        memory = parameter(ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], integer(8)))
        sizes = [parameter(ir.IndexType.get()) for _ in of.shape]
        dynamic = [size for at, size in enumerate(sizes) if of.is_dynamic_dim(at)]
        return emit("memref.view", memory, ix.value(0), *dynamic, to=of)

    with ir.InsertionPoint(block):
        arguments = [parameter(of) for of in function_type(function).inputs]
        create("func.call", arguments, callee=ir.FlatSymbolRefAttr.get(symbol_name(function)))
        create("func.return")
    inputs = [argument.type for argument in block.arguments]
    entry.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))


def _holds_vectors(of: ir.Type) -> bool:
    return isinstance(of, ir.MemRefType) and isinstance(of.element_type, ir.VectorType)
