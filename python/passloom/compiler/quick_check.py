"""Validates compressed indices in one native pass, for arrays that are checked on every call."""

import ctypes
import functools
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from passloom.compiler.support import load_for_good
from passloom.storage.arrays import Array, address_of

_LIMITS = {np.dtype(np.int32): 2**31, np.dtype(np.int64): 2**63}


def canonical_buffers(array: Any) -> tuple[Array, Array, Array] | None:
    """The `indptr`, `indices` and `data` of a SciPy CSR or CSC matrix, if they are fit for use.

    None says only that the thorough check must decide, and find the words for any fault.
    """
    indptr, indices, data = np.asarray(array.indptr), np.asarray(array.indices), array.data
    rows, bound = array.shape if array.format == "csr" else array.shape[::-1]
    if not (
        indptr.shape == (rows + 1,)
        and indices.shape == data.shape == (indptr[-1],)
        and indptr[0] == 0
        and indptr.dtype == indices.dtype
        and bound <= _LIMITS.get(indices.dtype, -1)
        and indptr.flags.c_contiguous
        and indices.flags.c_contiguous
        and data.flags.carray
    ):
        return None
    check = _native_check(8 * indices.itemsize)
    is_canonical = check(address_of(indptr), address_of(indices), rows, bound)
    return (indptr, indices, data) if is_canonical else None


@functools.cache
def _native_check(bits: int) -> Callable[[int, int, int, int], int]:
    text = files(__package__).joinpath("quick_check.mlir").read_text(encoding="utf-8")
    address = load_for_good(f"!int = i{bits}\n{text}", ["is_canonical"])["is_canonical"]
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    return ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, number, number)(address)
