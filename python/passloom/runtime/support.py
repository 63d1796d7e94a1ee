"""The native code that all kernels of a process share: calls, failures and the thread pool."""

import ctypes
import functools
import os
from importlib.resources import files

from passloom.runtime.jit import NativeCode
from passloom_plugin.handles.interface import FAIL
from passloom_plugin.lowering.tasks import LAUNCH, pool_source

CALL, ALLOCATE = "loom_call", "loom_allocate"
OUT_OF_MEMORY = -1


@functools.cache
def support_addresses() -> dict[str, int]:
    text = files(__package__).joinpath("support.mlir").read_text(encoding="utf-8")
    addresses = load_for_good(text, [CALL, FAIL, ALLOCATE, "loom_set_up"])
    ctypes.CFUNCTYPE(None)(addresses["loom_set_up"])()
    return addresses


@functools.cache
def pool_addresses() -> dict[str, int]:
    addresses = load_for_good(pool_source(), [LAUNCH, "loom_pool_reset"])
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(addresses["loom_pool_reset"]))
    return addresses


def load_for_good(text: str, exported: list[str]) -> dict[str, int]:
    """Never unloaded, not even at exit, when other threads may still be running the code."""
    code = NativeCode.from_text(text, exported)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
