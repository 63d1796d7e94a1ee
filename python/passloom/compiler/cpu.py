"""The target `cpu`. A `gpu.func` kernel runs there as an ordinary function."""

from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from passloom.compiler.builds import CpuKernelBuild, FunctionBuild, MachineCode
from passloom.compiler.entry import (
    data_type,
    inlined_copy,
    read_signature,
    take_forms,
    with_demands,
)
from passloom.compiler.jit import declared_functions, machine_code
from passloom.compiler.modules import run_passes
from passloom.compiler.overlaps import find_conflicts
from passloom.compiler.sparse_writes import check_no_sparse_writes
from passloom.compiler.wrapper import add_caller, add_packed_caller, forward_imports, hide_functions
from passloom.pipeline.source import Source
from passloom.runtime.abi import PACKED, SUPPLIED
from passloom.runtime.signature import DeclaredSizes, Signature
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, create, declare_function, emit, integer
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.traversal import ancestors, body_of, function_type, symbol_name
from passloom_plugin.dialects import facts
from passloom_plugin.guards.failures import failures_of
from passloom_plugin.guards.shapes import guard_shapes
from passloom_plugin.sparse.sparsify.tuned import tunable_arguments
from passloom_plugin.tiles.cpu.modules import host_name
from passloom_plugin.tiles.cpu.to_vector import TilesToVector

_ENTRY = "launch"

Generator = Callable[[ir.Module], MachineCode]


def _shared_code(module: ir.Module) -> MachineCode:
    lowered = Source.of(module).content
    forward_imports(module, SUPPLIED)
    return machine_code(module, lowered, (PACKED,))


def prepare_function(
    module: ir.Module, entry: ir.Operation, source: Source, generate: Generator = _shared_code
) -> Callable[[ir.Module], FunctionBuild]:
    signature = read_signature(entry, source, data_type, f" of @{symbol_name(entry)}")
    conflicts = find_conflicts(entry, defined_functions(module))
    check_no_sparse_writes(module, entry, signature.parameters)
    for parameter, argument in zip(signature.parameters, body_of(entry).arguments, strict=True):
        if parameter.name:  # For the messages of guards.
            argument.set_location(ir.Location.name(parameter.name, argument.location))
    hide_functions(module, entry)
    copy = inlined_copy(entry)
    tunable = tunable_arguments(copy)
    always, sometimes = guard_shapes(copy)
    signature = replace(
        signature, equal_sizes=always, likely_equal_sizes=sometimes, conflicts=conflicts
    )
    caller = add_caller(module, entry)

    def finish(lowered: ir.Module) -> FunctionBuild:
        add_packed_caller(lowered, caller)
        run_passes(lowered, "symbol-dce", verify=True)
        prints = any("print" in n.lower() or n == "puts" for n in declared_functions(lowered))
        called = with_demands(replace(signature, forms=take_forms(lowered)), lowered)
        failures = failures_of(lowered.operation)
        return FunctionBuild(called, failures, generate(lowered), prints, tunable)

    return finish


def prepare_kernel(
    module: ir.Module, kernel: ir.Operation, signature: Signature, declared: DeclaredSizes
) -> Callable[[ir.Module], CpuKernelBuild]:
    name = host_name(symbol_name(next(ancestors(kernel))), symbol_name(kernel))
    holds_vectors = tuple(map(_holds_vectors, function_type(kernel).inputs))
    lowering = TilesToVector()
    run_passes(module, lowering, verify=True)
    subgroup_size = facts.subgroup_size(module.operation, lowering.subgroup_size)
    entry = _add_entry(module, ir.SymbolTable(module.operation)[name].operation)
    finish = prepare_function(module, entry, Source(b""))
    return lambda lowered: CpuKernelBuild(
        signature, declared, finish(lowered), holds_vectors, subgroup_size
    )


def _add_entry(module: ir.Module, function: ir.Operation) -> ir.Operation:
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
    return entry


def _holds_vectors(of: ir.Type) -> bool:
    return isinstance(of, ir.MemRefType) and isinstance(of.element_type, ir.VectorType)
