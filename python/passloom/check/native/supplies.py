"""What compiled code asks of whoever runs it: threads, a way to fail, and a sparse library."""

import ctypes
import os
import sys
from typing import Any

from mlir import ir

from passloom.check.native.threads import Launcher
from passloom.compiler.jit import declared_functions
from passloom.compiler.support import lowered_numbering
from passloom.runtime.abi import CALL, address_of
from passloom_plugin.core import llvm
from passloom_plugin.core.building import integer
from passloom_plugin.core.traversal import has_body
from passloom_plugin.dialects.runtime import FAIL, LAUNCH, NUMBER, STACK_HAS_ROOM, TOO_NARROW
from passloom_plugin.guards.failures import failures_of
from passloom_plugin.handles.interface import PREFIX

GUARD_FAILED = "a guard failed: "

_POINTER, _WORD = ctypes.c_void_p, ctypes.c_int64


class Supplies:
    """It must live as long as the code."""

    def __init__(self, module: ir.Module) -> None:
        """Changes the module, which is in the LLVM dialect, so that it uses them."""
        symbols = ir.SymbolTable(module.operation)
        with ir.InsertionPoint(module.body):
            if LAUNCH in symbols and has_body(symbols[LAUNCH]):
                symbols[LAUNCH].erase()
                llvm.declare(LAUNCH, [llvm.pointer_type()] * 2 + [integer(64)] * 2)
            if NUMBER in (declared := declared_functions(module)):
                llvm.link(module.operation, ir.Module.parse(lowered_numbering()))
        self.launcher, self._guards = Launcher(), failures_of(module.operation)
        self._library = _host_library() if any(n.startswith(PREFIX) for n in declared) else None
        self._callbacks: dict[str, Any] = {
            LAUNCH: ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _WORD, _WORD)(self.launcher),
            CALL: ctypes.CFUNCTYPE(ctypes.c_int32, _POINTER, _POINTER, _POINTER)(_call),
            FAIL: ctypes.CFUNCTYPE(None, _WORD, _WORD, _WORD)(self._fail),
            STACK_HAS_ROOM: ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: True),
        }

    @property
    def addresses(self) -> dict[str, int]:
        own = {name: address_of(each) for name, each in self._callbacks.items()}
        return {**(self._library.addresses if self._library else {}), **own}

    def _fail(self, code: int, first: int, second: int) -> None:
        """A guard aborts, as `cf.assert` does. Anything else counts as a crash."""
        if code > 0:
            message = self._guards[code % TOO_NARROW - 1].message.format(first, second)
            print(GUARD_FAILED + message, file=sys.stderr, flush=True)
            os.abort()
        print(self._library._error if self._library else "out of memory", file=sys.stderr)
        os._exit(1)


def _call(function: int, arguments: int, results: int) -> int:
    """It need not catch a failure, as that ends the process."""
    ctypes.CFUNCTYPE(None, _POINTER, _POINTER)(function)(arguments, results)
    return 0


def _host_library() -> Any:
    from passloom.runtime.library.library import sparse_library  # SciPy is slow to import.

    library = sparse_library("host")
    library._serving = library._calls  # This process runs nothing else.
    return library
