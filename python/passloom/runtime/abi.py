"""What Python and compiled code agree on. Exported bundles depend on all of it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from passloom.storage.arrays import Array

PACKED = "loom_packed"
"""The kernel: `void (arguments, results)`."""

# Defined in support.mlir.
CALL, SET_UP = "loom_call", "loom_set_up"
ALLOCATE, RELEASE = "loom_allocate", "loom_release"

POINTER_SUFFIX = ".pointer"
"""A bundle calls a library's or the pool's function F through the exported variable F.pointer."""

# Defined in shared_pool.mlir.
BUNDLE_THREADS = "loom_bundle_threads"

LIBC = ctypes.CDLL(None)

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
