"""What Python and compiled code agree on. Exported bundles depend on all of it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from passloom.storage.arrays import Array
from passloom_plugin.dialects.runtime import FAIL, LAUNCH, NUMBER, STACK_HAS_ROOM
from passloom_plugin.handles.interface import PARAMETERS, PREFIX

PACKED = "loom_packed"
"""The kernel: `void (arguments, results)`."""

# Defined in support.mlir.
CALL, SET_UP = "loom_call", "loom_set_up"
ALLOCATE, RELEASE = "loom_allocate", "loom_release"

LIBRARY_FUNCTIONS = tuple(PREFIX + name for name in PARAMETERS)
SUPPLIED = (CALL, FAIL, ALLOCATE, RELEASE, STACK_HAS_ROOM, LAUNCH, NUMBER, *LIBRARY_FUNCTIONS)
"""The functions that a compiled kernel gets from whoever loads it."""

POINTER_SUFFIX = ".pointer"
"""Code calls a function F that its loader supplies through the exported variable F.pointer."""

# Defined in shared_pool.mlir.
BUNDLE_THREADS = "loom_bundle_threads"

LIBC = ctypes.CDLL(None)
Procedure = ctypes.CFUNCTYPE(None)

QuickCheck = Callable[[Any], tuple[Array, Array, Array] | None]
"""Gives the buffers of a SciPy CSR or CSC matrix if it finds them valid and sorted."""


@dataclass(frozen=True)
class Machine:
    """A kernel's machine code, from the JIT or from a bundle."""

    owner: object
    """What keeps the code loaded."""
    packed: int
    call: int
    prints: bool = False
    quick_check: QuickCheck | None = None
