"""What Python and compiled code agree on. Exported bundles depend on all of it."""

import ctypes
from dataclasses import dataclass
from typing import Any

from passloom.runtime.quick_check import QuickCheck
from passloom_plugin.dialects.runtime import (
    CHECK_ROWS,
    FAIL,
    LAUNCH,
    NUMBER,
    REQUIRE_ROWS,
    STACK_HAS_ROOM,
)
from passloom_plugin.handles.interface import PARAMETERS, PREFIX

PACKED = "loom_packed"
"""The kernel: `void (arguments, results)`."""

# Defined in support.mlir.
CALL, SET_UP = "loom_call", "loom_set_up"
ALLOCATE, RELEASE = "loom_allocate", "loom_release"

LIBRARY_FUNCTIONS = tuple(PREFIX + name for name in PARAMETERS)
SHARED = (CALL, FAIL, ALLOCATE, RELEASE, STACK_HAS_ROOM, NUMBER, CHECK_ROWS, REQUIRE_ROWS)
SUPPLIED = (*SHARED, LAUNCH, *LIBRARY_FUNCTIONS)
"""The functions that a compiled kernel gets from whoever loads it."""

POINTER_SUFFIX = ".pointer"
"""Code calls a function F that its loader supplies through the exported variable F.pointer."""

# Defined in shared_pool.mlir.
BUNDLE_THREADS = "loom_bundle_threads"

LIBC = ctypes.CDLL(None)
Procedure = ctypes.CFUNCTYPE(None)


@dataclass(frozen=True)
class Machine:
    """A kernel's machine code, from the JIT or from a bundle."""

    owner: object
    """What keeps the code loaded."""
    packed: int
    call: int
    prints: bool = False
    quick_check: QuickCheck | None = None


def address_of(function: Any) -> int:
    """Of a library's function or a callback, for compiled code to call."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0
