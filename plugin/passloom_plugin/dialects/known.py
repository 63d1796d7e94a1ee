"""Loads the dialects that users have made known: as Python classes, or as IRDL files."""

from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import ops_in, symbol_name
from passloom_plugin.dialects.declaring.loading import Loaded, load_definitions, loaded_in
from passloom_plugin.dialects.loom import load_dialect


def load_dialects(context: ir.Context) -> None:
    load_dialect(context)
    # A file may repeat a dialect that has classes, so those go first.
    for dialect in sorted(registry.users_dialects(), key=lambda each: isinstance(each, IrdlFile)):
        dialect.load(context)


def has_users_dialects(context: ir.Context) -> bool:
    return any(name != "loom" for name in loaded_in(context))


def users_ops(root: ir.Operation) -> list[ir.Operation]:
    dialects = tuple(f"{name}." for name in loaded_in(root.context) if name != "loom")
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
        new = []
        for dialect in dialects:
            name = symbol_name(dialect)
            if name in loaded and loaded[name].members:
                dialect.erase()
            else:
                new.append(name)
        load_definitions(module, new)
        loaded |= dict.fromkeys(new, Loaded(str(module), self.members))
