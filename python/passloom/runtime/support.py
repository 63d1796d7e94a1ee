"""The native code that all kernels of a process share: calls, failures and the thread pool."""

import ctypes
import functools
import os
from collections.abc import Callable
from importlib.resources import files
from typing import ParamSpec, TypeVar

from passloom.runtime.jit import NativeCode
from passloom_plugin.handles.interface import FAIL
from passloom_plugin.lowering.tasks import LAUNCH, pool_source

CALL, ALLOCATE, RELEASE = "loom_call", "loom_allocate", "loom_release"
OUT_OF_MEMORY = -1

P = ParamSpec("P")
T = TypeVar("T")


def once(make: Callable[P, T]) -> Callable[P, T]:
    """A cache whose racing callers all get one result. A lock could stay held after a fork."""
    made: dict[object, T] = {}

    @functools.wraps(make)
    def get(*key: P.args, **named: P.kwargs) -> T:
        return made[key] if key in made else made.setdefault(key, make(*key, **named))

    return get


@once
def support_addresses() -> dict[str, int]:
    text = files(__package__).joinpath("support.mlir").read_text(encoding="utf-8")
    addresses = load_for_good(text, [CALL, FAIL, ALLOCATE, RELEASE, "loom_set_up"])
    ctypes.CFUNCTYPE(None)(addresses["loom_set_up"])()
    return addresses


@once
def pool_addresses() -> dict[str, int]:
    addresses = load_for_good(pool_source(), [LAUNCH, "loom_pool_reset"])
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(addresses["loom_pool_reset"]))
    return addresses


def load_for_good(text: str, exported: list[str]) -> dict[str, int]:
    """Never unloaded, not even at exit, when other threads may still be running the code."""
    code = NativeCode.from_text(text, exported)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
