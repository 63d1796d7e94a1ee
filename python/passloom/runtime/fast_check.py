"""Validates compressed indices in one native pass, for arrays that are checked on every call."""

import ctypes
import functools
from collections.abc import Callable
from importlib.resources import files

import numpy as np

from passloom.runtime.arrays import Array, address_of
from passloom.runtime.support import load_for_good

_LIMITS = {np.dtype(np.int32): 2**31, np.dtype(np.int64): 2**63}


def is_canonical(indptr: Array, indices: Array, bound: int) -> bool:
    """A `QuickCheck`. False also means that it cannot tell."""
    if indptr.dtype != indices.dtype or bound > _LIMITS.get(indices.dtype, -1):
        return False
    if not (indptr.flags.c_contiguous and indices.flags.c_contiguous):
        return False
    check = _native_check(8 * indices.itemsize)
    return bool(check(address_of(indptr), address_of(indices), len(indptr) - 1, bound))


@functools.cache
def _native_check(bits: int) -> Callable[[int, int, int, int], int]:
    text = files(__package__).joinpath("fast_check.mlir").read_text(encoding="utf-8")
    address = load_for_good(f"!int = i{bits}\n{text}", ["is_canonical"])["is_canonical"]
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    return ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, number, number)(address)
