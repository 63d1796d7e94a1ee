"""Intel MKL's inspector-executor routines, through ctypes."""

import ctypes
import functools
import os
import weakref
from importlib import metadata
from typing import Any, cast

_NO_TRANSPOSE, _GENERAL, _ROW_MAJOR, _ZERO_BASED, _EXPECTED_CALLS = 10, 20, 101, 0, 10_000


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diagonal", ctypes.c_int))


@functools.cache
def openmp() -> ctypes.CDLL | None:
    """The OpenMP runtime that comes with MKL. Upstream's parallel loops need one too."""
    os.environ.setdefault("KMP_BLOCKTIME", "1")  # Spin for 1 ms, not into the next one's turn.
    return _load("intel-openmp", "libiomp5.so")


@functools.cache
def library() -> ctypes.CDLL | None:
    return openmp() and _load("mkl", "libmkl_rt.so")


def _load(distribution: str, prefix: str) -> ctypes.CDLL | None:
    try:
        files = metadata.files(distribution) or []
    except metadata.PackageNotFoundError:
        return None
    path = min((file for file in files if file.name.startswith(prefix)), key=lambda f: len(f.name))
    return ctypes.CDLL(str(path.locate()), ctypes.RTLD_GLOBAL)


class Product:
    """`out = matrix @ operand` on a handle that is optimised for it."""

    def __init__(self, matrix: Any, operand: Any, out: Any, threads: int) -> None:
        self._mkl = cast(Any, library())
        self._arrays, self._out, self._threads = (matrix, operand), out, threads
        self._mkl.MKL_Set_Num_Threads(threads)
        handle, general = ctypes.c_void_p(), _Description(_GENERAL)
        arrays = map(_pointer, (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data))
        self._call("d_create_csr", ctypes.byref(handle), _ZERO_BASED, *matrix.shape, *arrays)
        weakref.finalize(self, self._mkl.mkl_sparse_destroy, handle)
        one, zero = ctypes.c_double(1), ctypes.c_double(0)
        self._arguments: tuple[object, ...] = (_NO_TRANSPOSE, one, handle, general)
        if operand.ndim == 1:
            self._call("set_mv_hint", handle, _NO_TRANSPOSE, general, _EXPECTED_CALLS)
            self._name = "d_mv"
            self._arguments += (_pointer(operand), zero, _pointer(out))
        else:
            width = operand.shape[1]
            self._call(
                "set_mm_hint", handle, _NO_TRANSPOSE, general, _ROW_MAJOR, width, _EXPECTED_CALLS
            )
            self._name = "d_mm"
            self._arguments += (
                _ROW_MAJOR,
                _pointer(operand),
                width,
                width,
                zero,
                _pointer(out),
                width,
            )
        self._call("optimize", handle)

    def __call__(self) -> Any:
        self._mkl.MKL_Set_Num_Threads(self._threads)
        self._call(self._name, *self._arguments)
        return self._out

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._mkl, f"mkl_sparse_{name}")(*arguments):
            raise RuntimeError(f"mkl_sparse_{name} returned {status}")


def _pointer(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
