"""The functions of a `gpu.module`: those that need to know their thread are inlined."""

from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import (
    body_of,
    clone_block,
    has_body,
    ops_in,
    ops_of,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.tiles.kernels import is_workgroup
from passloom_plugin.tiles.types import is_tile


class DeviceFunctions:
    def __init__(self, module: ir.Operation) -> None:
        functions = (op for op in ops_of(body_of(module)) if op.name == "func.func")
        self._by_name = {symbol_name(op): op for op in functions if has_body(op)}
        self.inlined: set[str] = set()
        """Those that need to know their thread, and all that call one of them."""
        found = {name for name, op in self._by_name.items() if _needs_thread(op)}
        while found - self.inlined:
            self.inlined |= found
            found = {name for name, op in self._by_name.items() if any(self._calls(op))}

    def inline_into(self, function: ir.Operation, callers: tuple[str, ...] = ()) -> None:
        for call in list(self._calls(function)):
            name = symbol_name(call, "callee")
            callee = self._by_name[name]
            if name in callers:
                raise PassError(call, f"@{name} uses gpu ops, so it cannot be recursive")
            self.inline_into(callee, (*callers, name))
            with ir.InsertionPoint(call):
                results = clone_block(only_block(callee), call.operands)
            for result, value in zip(call.results, results, strict=True):
                result.replace_all_uses_with(value)
            call.erase()

    def _calls(self, function: ir.Operation) -> Iterator[ir.Operation]:
        calls = ops_in(function, "func.call")
        return (call for call in calls if symbol_name(call, "callee") in self.inlined)


def only_block(function: ir.Operation) -> ir.Block:
    if len(function.regions[0].blocks) > 1:
        raise PassError(function, "cannot turn the branches of this function into scf")
    return body_of(function)


def _needs_thread(function: ir.Operation) -> bool:
    return any(
        op.name.startswith("gpu.")
        or any(is_tile(value.type) or is_workgroup(value.type) for value in values_defined_by(op))
        for op in ops_in(function)
    )
