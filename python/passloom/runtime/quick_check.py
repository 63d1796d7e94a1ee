"""Validates compressed indices in one native pass, for arrays that are checked on every call."""

import ctypes
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from passloom.runtime.abi import QuickCheck
from passloom.storage.arrays import Array, address_of

_LIMITS = {np.dtype(np.int32): 2**31, np.dtype(np.int64): 2**63}

NATIVE_CHECKS = {32: "i32_is_canonical", 64: "i64_is_canonical"}
"""By the width of the indices. They are defined in quick_check.mlir."""


def quick_check(addresses: Mapping[str, int]) -> QuickCheck:
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, number, number)
    checks = {bits // 8: prototype(addresses[name]) for bits, name in NATIVE_CHECKS.items()}
    return functools.partial(_canonical_buffers, checks)


def _canonical_buffers(
    checks: Mapping[int, Callable[..., int]], array: Any
) -> tuple[Array, Array, Array] | None:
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
    check = checks[indices.itemsize]
    is_canonical = check(address_of(indptr), address_of(indices), rows, bound)
    return (indptr, indices, data) if is_canonical else None
