"""Chooses the process in which MLIR does its work."""

import importlib
from typing import Any

from passloom.compiler.request import Request
from passloom.interrupts import holding_interrupts
from passloom.pipeline.progress import is_supervised
from passloom_plugin.core.bindings import explaining_bindings


@holding_interrupts()
def ask_builder(function: str, request: Request, *arguments: object) -> Any:
    """Calls a function of `building.py`, by name, so that this process need not import it.

    MLIR aborts on much that verifies. So only IR that passloom has built is compiled here, and
    anyone else's in a child, unless this process is itself a command's child.
    """
    if request.generate is not None or is_supervised():
        return _call(function, request, *arguments)
    from passloom.pipeline.isolation import in_child

    return in_child(_call, function, request, *arguments)


def _call(function: str, *arguments: object) -> Any:
    with explaining_bindings():
        building = importlib.import_module("passloom.compiler.building")
    return getattr(building, function)(*arguments)
