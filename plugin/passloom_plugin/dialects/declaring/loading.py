"""Loads IRDL into a context, once: MLIR would abort on a second time."""

import weakref
from dataclasses import dataclass
from typing import Any

from mlir import ir
from mlir.dialects import irdl

from passloom_plugin.core.diagnostics import collect_diagnostics
from passloom_plugin.core.errors import Diagnostic, PassloomError


@dataclass(frozen=True)
class Loaded:
    irdl: str
    members: dict[str, Any]
    """The Python classes, by their names in the IR."""


_loaded: weakref.WeakKeyDictionary[ir.Context, dict[str, Loaded]] = weakref.WeakKeyDictionary()


def loaded_in(context: ir.Context) -> dict[str, Loaded]:
    """By the name of the dialect."""
    return _loaded.setdefault(context, {})


def load_irdl(context: ir.Context, name: str, text: str, members: dict[str, Any]) -> None:
    loaded = loaded_in(context)
    if name not in loaded:
        load_definitions(ir.Module.parse(text, context), [name])
    elif loaded[name].irdl != text:
        raise PassloomError(f"the dialect '{name}' has changed since this context loaded it")
    loaded[name] = Loaded(text, members)


def load_definitions(module: ir.Module, names: list[str]) -> None:
    for name in filter(lambda name: has_dialect(module.context, name), names):
        raise PassloomError(f"the dialect name '{name}' is taken")
    errors: list[Diagnostic] = []
    try:
        with collect_diagnostics(module.context, errors.append):
            irdl.load_dialects(module)  # type: ignore[attr-defined]
    except RuntimeError:
        reasons = "; ".join(each.message for each in errors)
        raise PassloomError(f"cannot load the dialect '{', '.join(names)}': {reasons}") from None


def has_dialect(context: ir.Context, name: str) -> bool:
    try:
        context.get_dialect_descriptor(name)
    except ValueError:
        return False
    return True
