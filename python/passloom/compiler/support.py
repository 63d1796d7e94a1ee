"""The native code that all kernels of a process share: calls, failures and the thread pool."""

import ctypes
from importlib.resources import files

from passloom.compiler.jit import NativeCode
from passloom.interrupts import holding_interrupts
from passloom.runtime.abi import ALLOCATE, CALL, RELEASE, SET_UP
from passloom.runtime.once import once
from passloom.runtime.threads import POOL_FUNCTIONS, pool
from passloom_plugin.dialects.runtime import FAIL, LAUNCH, STACK_HAS_ROOM
from passloom_plugin.schedule.cpu.tasks import pool_source


def support_source() -> str:
    return files(__package__).joinpath("support.mlir").read_text(encoding="utf-8")


@once
def support_addresses() -> dict[str, int]:
    addresses = load_for_good(
        support_source(), [CALL, FAIL, ALLOCATE, RELEASE, SET_UP, STACK_HAS_ROOM]
    )
    ctypes.CFUNCTYPE(None)(addresses[SET_UP])()
    return addresses


def pool_addresses() -> dict[str, int]:
    return {LAUNCH: pool.launcher(lambda: load_for_good(pool_source(), POOL_FUNCTIONS))}


@holding_interrupts()
def load_for_good(text: str, exported: list[str]) -> dict[str, int]:
    """Never unloaded, not even at exit, when other threads may still be running the code."""
    code = NativeCode.from_text(text, exported)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code.addresses
