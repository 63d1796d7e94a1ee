"""Gives an environment to each function that needs one. Upstream's ops have none."""

from mlir import ir

from passloom_plugin.core.building import Value, create
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    AnyOp,
    attributes_of,
    body_of,
    enclosing,
    function_type,
    is_used,
    ops_in,
    ops_of,
    symbol_name,
)
from passloom_plugin.dialects.handle_types import HandleType, Kind, is_token
from passloom_plugin.handles import builders


class Environments:
    """A function that stands alone creates and destroys its own. One that is called, or that
    shares handles or tokens with its caller, takes the caller's as its last argument.
    """

    def __init__(self, module: ir.Operation, users: list[ir.Operation]) -> None:
        callers: dict[str, list[ir.Operation]] = {}
        for call in ops_in(module, "func.call"):
            callers.setdefault(symbol_name(call, "callee"), []).append(_function_around(call))
        self._values: dict[str, Value] = {}
        pending = [_function_around(op) for op in users]
        while pending:
            function = pending.pop()
            if (name := symbol_name(function)) not in self._values:
                is_borrowed = name in callers or _shares_with_caller(function)
                self._values[name] = (_add_argument if is_borrowed else _create)(function)
                pending += callers.get(name, ())
        for op in ops_in(module, "func.constant"):
            if symbol_name(op, "value") in self._values:
                raise PassError(op, "cannot pass an environment through an indirect call")
        apply_once(module, [_pass_environment.given(self)])

    def at(self, op: AnyOp) -> Value:
        return self._values[symbol_name(_function_around(op))]

    def is_needed_by(self, function: str) -> bool:
        return function in self._values


@pattern("func.call")
def _pass_environment(op: ir.OpView, environments: Environments) -> Rewrite:
    if not environments.is_needed_by(symbol_name(op, "callee")):
        return None
    attributes = attributes_of(op)
    attributes.pop("arg_attrs", None)
    operands, types = [*op.operands, environments.at(op)], [each.type for each in op.results]
    return create("func.call", operands, types, regions=0, **attributes)


def _function_around(op: AnyOp) -> ir.Operation:
    function = enclosing(op, "func.func")
    if function is None:
        raise PassError(op, f"'{op.operation.name}' must be inside a 'func.func'")
    return function


def _shares_with_caller(function: ir.Operation) -> bool:
    signature = function_type(function)
    return any(is_token(of) or HandleType.of(of) for of in (*signature.inputs, *signature.results))


def _add_argument(function: ir.Operation) -> Value:
    signature, env = function_type(function), HandleType(Kind.ENV).get()
    longer = ir.FunctionType.get([*signature.inputs, env], signature.results)
    function.attributes["function_type"] = ir.TypeAttr.get(longer)
    if "arg_attrs" in function.attributes:
        existing = ir.ArrayAttr(function.attributes["arg_attrs"])
        function.attributes["arg_attrs"] = ir.ArrayAttr.get([*existing, ir.DictAttr.get({})])
    return body_of(function).add_argument(env, function.location)


def _create(function: ir.Operation) -> Value:
    with ir.InsertionPoint.at_block_begin(body_of(function)), function.location:
        env: Value = builders.create_env().result
    for end in ops_in(function, "func.return"):
        with ir.InsertionPoint(end), end.location:
            results = (result for op in ops_of(end.block) for result in op.results)
            if running := [each for each in results if is_token(each.type) and not is_used(each)]:
                create("gpu.wait", running)
            builders.destroy(env)
    return env
