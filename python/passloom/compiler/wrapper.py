"""Wraps the entry function so that Python can call it with two pointers.

The first points at the lowered arguments, each padded to a multiple of eight bytes. The second
receives the results as a C struct.
"""

from collections.abc import Collection

from mlir import ir

from passloom.runtime.abi import ALLOCATE, LIBC, PACKED, POINTER_SUFFIX, RELEASE
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create, emit, integer
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.traversal import (
    attributes_of,
    body_of,
    function_type,
    has_body,
    ops_in,
    ops_of,
    rename_symbol,
    symbol_name,
)
from passloom_plugin.lowering.scripts import is_script

_CALLER = "loom_caller"


def hide_functions(module: ir.Module, entry: ir.Operation) -> None:
    """Makes all but `entry` private, and renames any that would shadow a function of libc."""
    for op in ops_of(module.body):
        if op.name == "builtin.module" and not is_script(op):
            op.erase()  # No call can reach into it.
    for name, function in defined_functions(module).items():
        visibility = "public" if function == entry else "private"
        function.attributes["sym_visibility"] = ir.StringAttr.get(visibility)
        if "llvm.emit_c_interface" in function.attributes:
            del function.attributes["llvm.emit_c_interface"]
        if hasattr(LIBC, name) or name.startswith("loom_"):
            rename_symbol(function, f"{name}.own")


def add_caller(module: ir.Module, entry: ir.Operation) -> str:
    """Names the one public function. Its tensors stay as they are, and its results are its own."""
    calls = ops_in(module.operation, "func.call", "func.constant")
    if not any(
        ir.FlatSymbolRefAttr.get(symbol_name(entry)) in attributes_of(op).values() for op in calls
    ):
        # With no call in between, who owns each result is known at compile time.
        for name in attributes_of(entry).keys() - {"function_type", "sym_name"}:
            del entry.attributes[name]
        return symbol_name(entry)
    entry.attributes["sym_visibility"] = ir.StringAttr.get("private")
    signature = function_type(entry)
    with ir.InsertionPoint(module.body), entry.location:
        caller = create(
            "func.func",
            regions=1,
            sym_name=ir.StringAttr.get(_CALLER),
            function_type=ir.TypeAttr.get(signature),
        )
        locations = [each.location for each in body_of(entry).arguments]
        block = caller.regions[0].blocks.append(*signature.inputs, arg_locs=locations)
        with ir.InsertionPoint(block):
            callee = ir.FlatSymbolRefAttr.get(symbol_name(entry))
            call = create("func.call", list(block.arguments), signature.results, callee=callee)
            create("func.return", list(call.results))
    return _CALLER


def add_packed_caller(module: ir.Module, name: str) -> None:
    """The same step once the module is in the LLVM dialect."""
    functions = {symbol_name(op): op for op in ops_in(module.operation, "llvm.func")}
    caller = functions[name]
    llvm.make_internal(caller)  # In a C program, its name could shadow another library's.
    types = [argument.type for argument in body_of(caller).arguments]
    padding = llvm.array_type(0, integer(64))
    frame = ir.TypeAttr.get(llvm.struct_type([llvm.struct_type([of, padding]) for of in types]))
    with ir.InsertionPoint(module.body):
        block = llvm.define(PACKED, [llvm.pointer_type()] * 2)
    arguments, results = block.arguments
    with ir.InsertionPoint(block):
        slots = (
            emit(
                "llvm.getelementptr",
                arguments,
                to=llvm.pointer_type(),
                rawConstantIndices=ir.DenseI32ArrayAttr.get([0, number]),
                elem_type=frame,
            )
            for number in range(len(types))
        )
        values = list(map(llvm.load, slots, types))
        for result in llvm.call(name, values, llvm.result_types(caller)):
            llvm.store(result, results)
        create("llvm.return")
    if allocator := functions.get("malloc"):
        rename_symbol(allocator, ALLOCATE)
        fresh = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
        allocator.attributes["res_attrs"] = ir.ArrayAttr.get([fresh])
    if deallocator := functions.get("free"):
        rename_symbol(deallocator, RELEASE)


def forward_imports(module: ir.Module, names: Collection[str]) -> None:
    """Gives those functions a body that calls through a variable, which the loader fills."""
    symbols = ir.SymbolTable(module.operation)
    for name, call in llvm.direct_calls(module.operation).items():
        if name not in names or has_body(function := symbols[name].operation):
            continue
        with ir.InsertionPoint(function):
            text = f"llvm.mlir.global external @{name}{POINTER_SUFFIX}(0 : i64) : i64"
            llvm.link(module.operation, ir.Module.parse(text))
        llvm.make_internal(function)
        function.attributes["no_inline"] = ir.UnitAttr.get()  # Its attributes inform its callers.
        block = function.regions[0].blocks.append(*(each.type for each in call.operands))
        with ir.InsertionPoint(block):
            target = llvm.load(llvm.address_of(name + POINTER_SUFFIX), llvm.pointer_type())
            create("llvm.return", llvm.call(target, list(block.arguments), call.results.types))
