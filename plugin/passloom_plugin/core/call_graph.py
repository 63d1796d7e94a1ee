"""Which functions of a module call which."""

import contextlib
import graphlib
from collections.abc import Mapping, Sequence

from mlir import ir

from passloom_plugin.core.building import Value, declare_function
from passloom_plugin.core.traversal import (
    AnyOp,
    body_of,
    enclosing,
    function_type,
    has_body,
    ops_in,
    ops_of,
    symbol_name,
)


def runtime_function(
    user: AnyOp, name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type]
) -> ir.Attribute:
    """Its symbol, which is declared if need be."""
    module = enclosing(user, "builtin.module")
    assert module is not None
    if name not in ir.SymbolTable(module):
        with ir.InsertionPoint.at_block_begin(body_of(module)):
            declare_function(name, inputs, results)
    return ir.FlatSymbolRefAttr.get(name)


def append_argument(function: ir.Operation, of: ir.Type) -> Value:
    """Its callers are left as they are."""
    signature = function_type(function)
    extended = ir.FunctionType.get([*signature.inputs, of], signature.results)
    function.attributes["function_type"] = ir.TypeAttr.get(extended)
    if "arg_attrs" in function.attributes:
        each = [*ir.ArrayAttr(function.attributes["arg_attrs"]), ir.DictAttr.get({})]
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(each)
    return body_of(function).add_argument(of, function.location)


def defined_functions(module: ir.Module | ir.Operation) -> dict[str, ir.Operation]:
    """Those of the module itself that have a body, by name."""
    functions = (op for op in ops_of(body_of(module.operation)) if op.name == "func.func")
    return {symbol_name(op): op for op in functions if has_body(op)}


def calls_in(function: ir.Operation) -> list[str]:
    """The callee of each call."""
    return [symbol_name(call, "callee") for call in ops_in(function, "func.call")]


def callees_first(functions: Mapping[str, ir.Operation]) -> tuple[list[str], list[str]]:
    """The functions that reach no recursion, each after its callees; and all the others."""
    sorter = graphlib.TopologicalSorter(
        {name: functions.keys() & calls_in(function) for name, function in functions.items()}
    )
    with contextlib.suppress(graphlib.CycleError):  # It still sorts what no cycle blocks.
        sorter.prepare()
    order: list[str] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return order, sorted(functions.keys() - order)
