"""Lets a package export names without importing their modules until they are used."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from passloom_plugin.core.bindings import explaining_bindings


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` lists, for each module, the names that it defines."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        with explaining_bindings():
            value = getattr(importlib.import_module(modules[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    return get
