"""Loads the dialects that users have made known: as Python classes, or as IRDL files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ops_in, symbol_name
from passloom_plugin.dialects.declaring.loading import (
    Loaded,
    load_definitions,
    load_irdl,
    loaded_in,
)
from passloom_plugin.dialects.loom import load_dialect


def load_dialects(context: ir.Context) -> None:
    load_dialect(context)
    # A file may repeat a dialect that has classes, so those go first.
    for dialect in sorted(registry.users_dialects(), key=lambda each: isinstance(each, IrdlFile)):
        dialect.load(context)


def users_irdl(context: ir.Context) -> dict[str, str]:
    """The definition of each dialect but ours that the context has loaded."""
    return {name: each.irdl for name, each in loaded_in(context).items() if name != "loom"}


def load_missing(context: ir.Context, irdl: Mapping[str, str]) -> None:
    """For a kernel that was compiled in a process with other dialects than this one."""
    load_dialects(context)
    for name in irdl.keys() - loaded_in(context).keys():
        load_irdl(context, name, irdl[name], {})


def users_ops(root: ir.Operation) -> list[ir.Operation]:
    dialects = tuple(f"{name}." for name in users_irdl(root.context))
    return [op for op in ops_in(root) if op.name.startswith(dialects)] if dialects else []


@dataclass
class IrdlFile:
    """Dialects with no Python class. The registry holds it as it holds one that has."""

    name: str
    """The path."""
    content: bytes
    members: dict[str, Any] = field(default_factory=dict)

    def load(self, context: ir.Context) -> None:
        loaded = loaded_in(context)
        if any(each.members is self.members for each in loaded.values()):
            return
        try:
            module = ir.Module.parse(self.content, context)
        except ir.MLIRError as error:  # type: ignore[attr-defined]
            reason = str(error).partition("\n")[2].replace('"-"', self.name)
            raise PassloomError(f"cannot parse the IRDL file '{self.name}':\n{reason}") from None
        if not (dialects := ops_in(module.operation, "irdl.dialect")):
            raise PassloomError(f"the IRDL file '{self.name}' has no 'irdl.dialect'")
        new = {}
        for dialect in dialects:
            name = symbol_name(dialect)
            if name in loaded and loaded[name].members:
                dialect.erase()
            else:
                new[name] = Loaded(str(dialect), self.members)
        load_definitions(module, list(new))
        loaded |= new
