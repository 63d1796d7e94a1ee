"""Builders for the LLVM dialect. The bindings have few of its types, so they are spelled here."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    emit,
    integer,
    integer_attr,
    segments,
)
from passloom_plugin.core.traversal import body_of, has_body, ops_in, ops_of, symbol_name


def pointer_type(space: int = 0) -> ir.Type:
    return ir.Type.parse(f"!llvm.ptr<{space}>")


def array_type(length: int, element: ir.Type) -> ir.Type:
    return ir.Type.parse(f"!llvm.array<{length} x {element}>")


def struct_type(members: Sequence[ir.Type]) -> ir.Type:
    return ir.Type.parse(f"!llvm.struct<({', '.join(map(str, members))})>")


def extract(aggregate: Value, position: Sequence[int], member: ir.Type) -> Value:
    at = ir.DenseI64ArrayAttr.get(list(map(int, position)))
    return emit("llvm.extractvalue", aggregate, to=member, position=at)


def insert(aggregate: Value, position: Sequence[int], member: Value) -> Value:
    at = ir.DenseI64ArrayAttr.get(list(map(int, position)))
    return emit("llvm.insertvalue", aggregate, member, to=aggregate.type, position=at)


def word(number: int) -> Value:
    return emit("llvm.mlir.constant", to=integer(64), value=ir.IntegerAttr.get(integer(64), number))


def load(address: Value, of: ir.Type) -> Value:
    return emit("llvm.load", address, to=of, alignment=integer_attr(8))


def store(value: Value, address: Value) -> None:
    create("llvm.store", [value, address], alignment=integer_attr(8))


def offset(address: Value, count: int, unit: ir.Type | None = None) -> Value:
    """`address` plus `count` of the `unit`, which is a byte by default."""
    return emit(
        "llvm.getelementptr",
        address,
        to=pointer_type(),
        rawConstantIndices=ir.DenseI32ArrayAttr.get([count]),
        elem_type=ir.TypeAttr.get(unit or integer(8)),
    )


def make_internal(symbol: ir.Operation) -> None:
    symbol.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")


def define_constant(
    name: str, of: ir.Type, content: ir.Attribute, **attributes: ir.Attribute
) -> None:
    op = create(
        "llvm.mlir.global",
        regions=1,
        sym_name=ir.StringAttr.get(name),
        global_type=ir.TypeAttr.get(of),
        value=content,
        constant=ir.UnitAttr.get(),
        **attributes,
    )
    make_internal(op)


def address_of(symbol: str, space: int = 0) -> Value:
    name = ir.FlatSymbolRefAttr.get(symbol)
    return emit("llvm.mlir.addressof", to=pointer_type(space), global_name=name)


def call(
    callee: str | Value, arguments: Sequence[Value], results: Sequence[ir.Type] = ()
) -> Values:
    """Of a function with this name, or at this address."""
    named = {"callee": ir.FlatSymbolRefAttr.get(callee)} if isinstance(callee, str) else {}
    operands = arguments if isinstance(callee, str) else [callee, *arguments]
    counts = {"operandSegmentSizes": segments(len(operands), 0), "op_bundle_sizes": segments()}
    return list(create("llvm.call", operands, results, regions=0, **named, **counts).results)


def direct_calls(root: ir.Operation) -> dict[str, ir.Operation]:
    """One call of each function that is called by its name."""
    calls = (op for op in ops_in(root, "llvm.call") if "callee" in op.attributes)
    return {symbol_name(op, "callee"): op for op in calls}


def declare(name: str, parameters: Sequence[ir.Type], result: str = "void") -> ir.Operation:
    signature = ir.Type.parse(f"!llvm.func<{result} ({', '.join(map(str, parameters))})>")
    return create(
        "llvm.func",
        regions=1,
        sym_name=ir.StringAttr.get(name),
        function_type=ir.TypeAttr.get(signature),
    )


def define(name: str, parameters: Sequence[ir.Type]) -> ir.Block:
    """The empty body of a new function that returns nothing."""
    return declare(name, parameters).regions[0].blocks.append(*parameters)


def result_types(function: ir.Operation) -> list[ir.Type]:
    """What a function with a body returns: one type or none."""
    returns = ops_in(function, "llvm.return")
    return [value.type for value in returns[0].operands] if returns else []


def link(root: ir.Operation, library: ir.Module) -> None:
    """Copies a library to the insertion point. Its definitions replace declarations in `root`."""
    own = {symbol_name(op): op for op in ops_of(body_of(root)) if "sym_name" in op.attributes}
    for op in ops_of(library.body):
        declaration = own.get(symbol_name(op)) if "sym_name" in op.attributes else None
        if declaration is None or has_body(op):
            op.clone()
            if declaration is not None:
                declaration.erase()
