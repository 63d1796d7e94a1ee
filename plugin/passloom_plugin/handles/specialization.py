"""Copies a private function whose callers give it handles of different types."""

from collections.abc import Hashable

from mlir import ir

from passloom_plugin.core.findings import Findings
from passloom_plugin.core.traversal import (
    attributes_of,
    fresh_symbol,
    function_type,
    has_body,
    ops_in,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.dialects.handle_types import HandleType
from passloom_plugin.handles.inference import Inference

_MOST_COPIES = 256


class Specializer:
    """Gives calls their own copies until the types agree. Equal copies are merged afterwards."""

    def __init__(self, module: ir.Operation) -> None:
        self._module = module
        self._functions = {symbol_name(op): op for op in ops_in(module, "func.func")}
        self._originals: dict[str, str] = {}

    def infer(self) -> tuple[Inference, Findings]:
        while True:
            findings = Findings()
            inference = Inference(self._module, findings)
            shared = self._shared(list(filter(self._may_copy, inference.disputed_functions)))
            if not shared or len(self._originals) > _MOST_COPIES:
                return inference, findings
            # Callers go first, as splitting them often settles their callees.
            inner = set[str]().union(*map(self._reachable, shared))
            for name, groups in shared.items():
                for calls in () if name in inner else groups[1:]:
                    self._copy_for(calls, name)

    def merge_equal_copies(self) -> None:
        """Call it once the handles have their types. Merging callees can make callers equal."""
        while duplicates := self._duplicates():
            for call in ops_in(self._module, "func.call"):
                if (callee := symbol_name(call, "callee")) in duplicates:
                    call.attributes["callee"] = ir.FlatSymbolRefAttr.get(duplicates[callee])
            for name in duplicates:
                self._functions.pop(name).erase()

    def _may_copy(self, name: str) -> bool:
        return _is_private_definition(self._functions[name]) and name not in self._reachable(name)

    def _shared(self, names: list[str]) -> dict[str, list[list[ir.Operation]]]:
        """The calls that could have a copy each: those of one caller together, while that helps."""
        by_caller: dict[str, dict[str, list[ir.Operation]]] = {name: {} for name in names}
        for caller, function in self._functions.items():
            for call in ops_in(function, "func.call"):
                by_caller.get(_callee(call), {}).setdefault(caller, []).append(call)
        together = {name: list(groups.values()) for name, groups in by_caller.items()}
        apart = {
            n: [[call] for calls in groups for call in calls] for n, groups in together.items()
        }
        choices = (
            {n: groups for n, groups in each.items() if groups[1:]} for each in (together, apart)
        )
        return next(filter(None, choices), {})

    def _copy_for(self, calls: list[ir.Operation], name: str) -> None:
        function, original = self._functions[name], self._originals.get(name, name)
        fresh = fresh_symbol(function.parent or self._module, original, first=1)
        copy = function.clone(ir.InsertionPoint.after(function)).operation
        copy.attributes["sym_name"] = ir.StringAttr.get(fresh)
        for call in calls:
            call.attributes["callee"] = ir.FlatSymbolRefAttr.get(fresh)
        self._functions[fresh], self._originals[fresh] = copy, original

    def _reachable(self, name: str) -> set[str]:
        pending, reached = [name], set[str]()
        while pending:
            callees = set(map(_callee, ops_in(self._functions[pending.pop()], "func.call")))
            pending += callees - reached
            reached |= callees
        return reached

    def _duplicates(self) -> dict[str, str]:
        first: dict[Hashable, str] = {}
        duplicates = {}
        for name, function in self._functions.items():
            original = self._originals.get(name, name)
            if original in self._originals.values():
                values = (value for op in ops_in(function) for value in values_defined_by(op))
                types = tuple(value.type for value in values if HandleType.of(value.type))
                callees = tuple(map(_callee, ops_in(function, "func.call")))
                kept = first.setdefault((original, function_type(function), types, callees), name)
                if kept != name:
                    duplicates[name] = kept
        return duplicates


def _callee(call: ir.Operation) -> str:
    return symbol_name(call, "callee")


def _is_private_definition(function: ir.Operation) -> bool:
    visibility = attributes_of(function).get("sym_visibility")
    return has_body(function) and str(visibility) == '"private"'
