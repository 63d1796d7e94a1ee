"""cuSPARSE's generic API on the stand-in's memory. SciPy computes, and a call can be failed."""
# ruff: noqa: N802 (the methods have the names of the library's functions)

import ctypes
import itertools
from types import SimpleNamespace

import numpy as np
import scipy.sparse

from passloom.runtime.library import cusparse
from passloom.storage.arrays import array_at

_ELEMENTS = {0: np.float32, 1: np.float64, 4: np.complex64, 5: np.complex128}
_INDICES = {2: np.int32, 3: np.int64}
_WORKSPACE = 48


class StandInSparse:
    def __init__(self, driver):
        self.driver, self.objects, self.calls, self.loads = driver, {}, [], 0
        self.failing = {}
        """The status that a function gives."""
        self._handles = itertools.count(1)

    def install(self, monkeypatch):
        def load():
            self.loads += 1
            return self

        monkeypatch.setattr(cusparse, "load_library", load)
        return self

    def cusparseGetErrorString(self, status):
        return b"out of order"

    def __getattr__(self, name):
        if not name.startswith("cusparse"):
            raise AttributeError(name)

        def function(*arguments):
            assert self.driver.depth, "there is no context"
            self.calls.append(name)
            if name not in self.failing:
                getattr(self, name.removeprefix("cusparse"))(*map(_plain, arguments))
            return self.failing.get(name, 0)

        return function

    def _new(self, result, **fields):
        result.value = next(self._handles)
        self.objects[result.value] = SimpleNamespace(**fields)

    def _destroy(self, handle):
        del self.objects[handle]

    DestroyDnVec = DestroyDnMat = DestroySpMat = SpGEMM_destroyDescr = _destroy

    def _array(self, address, count, dtype):
        if count:
            self.driver.memory.check(address, count * np.dtype(dtype).itemsize)
        return array_at(address, (count,), dtype, None) if count else np.zeros(0, dtype)

    def _buffers(self, of):
        """They are looked up at each use, so that one that is freed by then is a fault."""
        if of.format is None:
            return [self._array(of.values, np.prod(of.shape), of.dtype).reshape(of.shape)]
        major = of.entries if of.format == "coo" else of.shape[of.format == "csc"] + 1
        counts, types = (major, of.entries, of.entries), (of.index, of.index, of.dtype)
        return list(map(self._array, (of.major, of.minor, of.values), counts, types))

    def _matrix(self, handle, mode=0):
        of = self.objects[handle]
        *indices, matrix = self._buffers(of)
        if of.format:
            parts = (matrix, tuple(indices)) if of.format == "coo" else (matrix, *indices[::-1])
            matrix = getattr(scipy.sparse, f"{of.format}_array")(parts, shape=of.shape)
        return matrix.T if mode else matrix

    def _update(self, c, alpha, product, beta, workspace):
        self._array(workspace, _WORKSPACE, np.uint8)
        values = self._buffers(self.objects[c])[-1]
        alpha, beta = (np.frombuffer(each, values.dtype)[0] for each in (alpha, beta))
        values[...] = alpha * product + (beta * values if beta else 0)

    def Create(self, context):
        context.value = 4096

    def CreateDnVec(self, result, size, values, element):
        self._new(result, format=None, shape=(size,), values=values, dtype=_ELEMENTS[element])

    def CreateDnMat(self, result, rows, columns, stride, values, element, order):
        assert (stride, order) == (max(columns, 1), 2)
        shape = rows, columns
        self._new(result, format=None, shape=shape, values=values, dtype=_ELEMENTS[element])

    def _sparse(self, format, result, rows, columns, entries, major, minor, values, *types):
        *indices, base, element = types
        assert len(indices) == (1 if format == "coo" else 2) and base == 0
        fields = {"major": major, "minor": minor, "values": values, "entries": entries}
        fields |= {"index": _INDICES[indices[0]], "dtype": _ELEMENTS[element]}
        self._new(result, format=format, shape=(rows, columns), **fields)

    def CreateCsr(self, *arguments):
        self._sparse("csr", *arguments)

    def CreateCsc(self, *arguments):
        self._sparse("csc", *arguments)

    def CreateCoo(self, *arguments):
        self._sparse("coo", *arguments)

    def CsrSetPointers(self, matrix, major, minor, values):
        vars(self.objects[matrix]).update(major=major, minor=minor, values=values)

    def SpMatGetSize(self, matrix, rows, columns, entries):
        of = self.objects[matrix]
        rows.value, columns.value, entries.value = *of.shape, of.entries

    def SpMV_bufferSize(self, _context, _mode, _alpha, _a, _x, _beta, _y, _type, _algorithm, size):
        size.value = _WORKSPACE

    def SpMM_bufferSize(self, context, _mode, *rest):
        self.SpMV_bufferSize(context, *rest)

    SDDMM_bufferSize = SpMM_bufferSize

    def SpMV_preprocess(self, *arguments):
        self._array(arguments[-1], _WORKSPACE, np.uint8)

    SpMM_preprocess = SDDMM_preprocess = SpMV_preprocess

    def SpMV(self, context, mode, *rest):
        self.SpMM(context, mode, 0, *rest)

    def SpMM(self, _context, mode_a, mode_b, alpha, a, b, beta, c, _type, _algorithm, workspace):
        self._update(c, alpha, self._matrix(a, mode_a) @ self._matrix(b, mode_b), beta, workspace)

    def SDDMM(self, _context, mode_a, mode_b, alpha, a, b, beta, c, _type, _algorithm, workspace):
        product = self._matrix(a, mode_a) @ self._matrix(b, mode_b)
        self._update(c, alpha, product[self._matrix(c).tocoo().coords], beta, workspace)

    def SpGEMM_createDescr(self, result):
        self._new(result)

    def SpGEMM_workEstimation(self, *arguments):
        _, size, _ = arguments[10:]
        size.value = _WORKSPACE

    def SpGEMM_getNumProducts(self, _descriptor, terms):
        terms.value = 1

    def SpGEMM_estimateMemory(self, *arguments):
        _, _, size, _, needed = arguments[10:]
        for each in filter(lambda each: each is not None, (size, needed)):
            each.value = _WORKSPACE

    def SpGEMM_compute(self, *arguments):
        _, _, _, _, a, b, _, c, _, _, descriptor, size, workspace = arguments
        size.value = _WORKSPACE
        if workspace:
            result = (self._matrix(a) @ self._matrix(b)).sorted_indices()
            self.objects[descriptor].result, self.objects[c].entries = result, result.nnz

    def SpGEMM_copy(self, *arguments):
        c, _, _, descriptor = arguments[7:]
        result = self.objects[descriptor].result
        parts = result.indptr, result.indices, result.data
        for buffer, part in zip(self._buffers(self.objects[c]), parts, strict=True):
            buffer[:] = part


def _plain(argument):
    """A number, the bytes of a scalar, or the object behind a reference."""
    if isinstance(argument, ctypes.Array):
        return argument.raw
    return getattr(argument, "_obj", getattr(argument, "value", argument))
