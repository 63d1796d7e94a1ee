"""Intel MKL's inspector-executor routines, through ctypes. It has no SDDMM and no MTTKRP."""

import ctypes
from ctypes import POINTER, byref, c_double, c_int, c_void_p
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.baselines import ratio, unless_converged
from benchmarks.measure import Contender
from benchmarks.peers.openmp import library_path
from passloom.storage.arrays import aligned_copy

NAME = "MKL"

_mkl: Any = ctypes.CDLL(library_path("mkl", "libmkl_rt.so"))
_mkl.cblas_ddot.restype = c_double


class _Description(ctypes.Structure):
    _fields_ = (("type", c_int), ("mode", c_int), ("diagonal", c_int))


# From mkl_spblas.h.
_ZERO_BASED, _NO_TRANSPOSE, _GENERAL, _ROW_MAJOR = 0, 10, _Description(20), 101
_COUNT_ENTRIES, _FILL_ENTRIES = 91, 92

_EXPECTED_CALLS = 10_000
_ONE, _ZERO = c_double(1), c_double(0)


class _Handle(c_void_p):
    """A sparse matrix, which MKL frees when the last reference goes."""

    matrix: Any
    """The array whose memory it borrows, unless it is a result."""

    _destroy = _mkl.mkl_sparse_destroy

    def __del__(self) -> None:
        self._destroy(self)


def use_threads(count: int) -> None:
    _mkl.MKL_Set_Num_Threads(count)


def wrap(array: Any) -> Any:
    if not scipy.sparse.issparse(array):
        return aligned_copy(array)
    handle = _Handle()
    handle.matrix = matrix = array.copy()
    arrays = map(_pointer, (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data))
    _call("d_create_csr", byref(handle), _ZERO_BASED, *matrix.shape, *arrays)
    return handle


def unwrap(result: Any) -> Any:
    if not isinstance(result, _Handle):
        return result
    base, rows, columns = c_int(), c_int(), c_int()
    starts, ends, indices = (POINTER(c_int)() for _ in range(3))
    values = POINTER(c_double)()
    _call("d_export_csr", result, *map(byref, (base, rows, columns, starts, ends, indices, values)))
    indptr = np.insert(np.ctypeslib.as_array(ends, [rows.value]), 0, 0)
    entries = (np.ctypeslib.as_array(each, [indptr[-1]]) for each in (values, indices))
    return scipy.sparse.csr_array((*entries, indptr), (rows.value, columns.value), copy=True)


def _spmv(A: _Handle, x: Any, out: Any = None) -> Contender:
    _call("set_mv_hint", A, _NO_TRANSPOSE, _GENERAL, _EXPECTED_CALLS)
    _call("optimize", A)
    return _dense_product("d_mv", A, x, out, [_pointer(x)], [])


def _spmm(A: _Handle, B: Any, out: Any = None) -> Contender:
    width = B.shape[1]
    _call("set_mm_hint", A, _NO_TRANSPOSE, _GENERAL, _ROW_MAJOR, width, _EXPECTED_CALLS)
    _call("optimize", A)
    return _dense_product("d_mm", A, B, out, [_ROW_MAJOR, _pointer(B), width, width], [width])


def _dense_product(
    name: str, A: _Handle, operand: Any, out: Any, inputs: list[object], strides: list[int]
) -> Contender:
    """Writes into `out`, or without one into a new array on each call."""
    shape = (A.matrix.shape[0], *operand.shape[1:])
    arguments = (_NO_TRANSPOSE, _ONE, A, _GENERAL, *inputs, _ZERO)

    def allocating() -> Any:
        result = np.empty(shape)
        _call(name, *arguments, _pointer(result), *strides)
        return result

    if out is None:
        return allocating
    all_arguments = (*arguments, _pointer(out), *strides)

    def reusing() -> Any:
        _call(name, *all_arguments)
        return out

    return reusing


def _spgemm_unsorted(A: _Handle, B: _Handle) -> Contender:
    return lambda: _new_matrix("spmm", _NO_TRANSPOSE, A, B)


def _spgemm_sorted(A: _Handle, B: _Handle) -> Contender:
    def run() -> _Handle:
        C = _new_matrix("spmm", _NO_TRANSPOSE, A, B)
        _call("order", C)
        return C

    return run


def _spgemm_reused(A: _Handle, B: _Handle, _pattern: _Handle) -> Contender:
    """MKL keeps the pattern in its own earlier result, and overwrites that one's values."""
    factors = (_NO_TRANSPOSE, _GENERAL, A, _NO_TRANSPOSE, _GENERAL, B)
    C = _new_matrix("sp2m", *factors, _COUNT_ENTRIES)

    def run() -> _Handle:
        _call("sp2m", *factors, _FILL_ENTRIES, byref(C))
        return C

    # The earlier result has other values, so that the check sees whether a call renews them.
    A.matrix.data *= 2
    run()
    A.matrix.data /= 2
    return run


def _add(A: _Handle, B: _Handle) -> Contender:
    return lambda: _new_matrix("d_add", _NO_TRANSPOSE, A, _ONE, B)


def _conjugate_gradient(A: _Handle, b: Any, steps: int) -> Contender:
    x, r, p, Ap = (aligned_copy(b) for _ in range(4))
    multiply, size = _spmv(A, p, Ap), len(b)

    def dot(u: Any, v: Any) -> float:
        return float(_mkl.cblas_ddot(size, _pointer(u), 1, _pointer(v), 1))

    def axpby(alpha: float, u: Any, beta: float, v: Any) -> None:
        _mkl.cblas_daxpby(size, c_double(alpha), _pointer(u), 1, c_double(beta), _pointer(v), 1)

    def run() -> Any:
        x[:], r[:], p[:] = 0, b, b
        rr = start = dot(b, b)
        for _ in range(steps):
            live_rr = unless_converged(rr, start)
            alpha = ratio(live_rr, dot(p, multiply()))
            axpby(alpha, p, 1, x)
            axpby(-alpha, Ap, 1, r)
            rr = dot(r, r)
            axpby(1, r, ratio(rr, live_rr), p)
        return x

    return run


KERNELS = {
    "spmv": _spmv,
    "spmm": _spmm,
    "spgemm-unsorted": _spgemm_unsorted,
    "spgemm-sorted": _spgemm_sorted,
    "spgemm-reused": _spgemm_reused,
    "add": _add,
    "cg": _conjugate_gradient,
}


def _new_matrix(name: str, *arguments: object) -> _Handle:
    result = _Handle()
    _call(name, *arguments, byref(result))
    return result


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_mkl, f"mkl_sparse_{name}")(*arguments):
        raise RuntimeError(f"mkl_sparse_{name} returned {status}")


def _pointer(array: Any) -> c_void_p:
    """It keeps the array alive."""
    pointer: c_void_p = array.ctypes.data_as(c_void_p)
    return pointer
