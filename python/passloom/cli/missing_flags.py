"""Tells a flag that only `mlir-opt` has from the name of a pass."""

import re
import subprocess
from collections.abc import Iterable

from mlir import ir

from passloom.pipeline.steps import Native
from passloom.pipeline.toolchain import program
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.registry import find_pass


def refuse_missing_flags(names: Iterable[str]) -> None:
    """The names are of flags that the command does not know, and takes for passes."""
    context = ir.Context(load_on_create_dialects=[])  # type: ignore[call-arg]
    for name in names:
        if not (find_pass(name) or _is_native_pass(name, context)) and name in _flags_of_mlir_opt():
            raise PassloomError(f"'--{name}' is a flag of mlir-opt that this command does not have")


def _is_native_pass(name: str, context: ir.Context) -> bool:
    try:
        Native(name).anchor(context)
    except PassloomError:
        return False
    return True


def _flags_of_mlir_opt() -> set[str]:
    """Its passes are indented further."""
    listing = subprocess.run([program("mlir-opt"), "--help-hidden"], capture_output=True, text=True)
    return set(re.findall(r"^  --?([\w-]+)", listing.stdout, re.MULTILINE))
