"""Each kernel as a careful user of SciPy and NumPy writes it.

Each function returns the call to time. Work that depends only on the sparse operand comes before
that call, as `passloom.tensor` does for ours.
"""

import copy
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.measure import Contender

# Smaller chunks pay for more Python calls, and the temporaries of larger ones leave the cache.
_SDDMM_ENTRIES = 2048
_MTTKRP_SLICES = 128


def product(A: Any, B: Any) -> Contender:
    return lambda: A @ B


def sorted_product(A: Any, B: Any) -> Contender:
    def run() -> Any:
        C = A @ B
        C.sort_indices()
        return C

    return run


def add(A: Any, B: Any) -> Contender:
    return lambda: A + B


def transpose(A: Any) -> Contender:
    return lambda: A.T.tocsr()


def sddmm(S: Any, A: Any, B: Any) -> Contender:
    row, column = (each.astype(np.intp) for each in S.tocoo().coords)
    chunks = [slice(start, start + _SDDMM_ENTRIES) for start in range(0, S.nnz, _SDDMM_ENTRIES)]

    def run() -> Any:
        C = copy.copy(S)  # Shares the pattern.
        C.data = np.empty_like(S.data)
        for chunk in chunks:
            left, right = A.take(row[chunk], axis=0), B.take(column[chunk], axis=0)
            np.einsum("ek,ek->e", left, right, out=C.data[chunk])
        C.data *= S.data
        return C

    return run


def mttkrp(T: Any, B: Any, C: Any) -> Contender:
    """Multiplies the fibres T[i, j, :] by C, scales each by B[j], and sums those of each slice."""
    i, j, k = T.coords
    keys, fibre = np.unique(i.astype(np.int64) * T.shape[1] + j, return_inverse=True)
    fibre_i, fibre_j = np.divmod(keys, T.shape[1])
    fibres = _csr(T.data, fibre, k, (len(keys), T.shape[2]))
    sums = _csr(np.ones(len(keys)), fibre_i, np.arange(len(keys)), (T.shape[0], len(keys)))
    chunks = []
    for start in range(0, T.shape[0], _MTTKRP_SLICES):
        rows = slice(start, start + _MTTKRP_SLICES)
        own = slice(*np.searchsorted(fibre_i, [rows.start, rows.stop]))
        chunks.append((rows, fibres[own], fibre_j[own], sums[rows, own]))

    def run() -> Any:
        A = np.empty((T.shape[0], B.shape[1]))
        for rows, own_fibres, own_j, own_sums in chunks:
            products = own_fibres @ C
            products *= B.take(own_j, axis=0)
            A[rows] = own_sums @ products
        return A

    return run


def conjugate_gradient(A: Any, b: Any, steps: int) -> Contender:
    def run() -> Any:
        x, r, p, rr = np.zeros_like(b), b.copy(), b.copy(), b @ b
        start = rr
        for _ in range(steps):
            Ap, live_rr = A @ p, unless_converged(rr, start)
            alpha = ratio(live_rr, p @ Ap)
            r -= np.multiply(alpha, Ap, out=Ap)
            x += np.multiply(alpha, p, out=Ap)
            rr = r @ r
            p *= ratio(rr, live_rr)
            p += r
        return x

    return run


def unless_converged(rr: float, start: float) -> float:
    """As in the example: 0 once the squared residual is down to rounding, which stops x."""
    return 0.0 if ratio(rr, start) <= 1e-32 else rr


def ratio(a: float, b: float) -> float:
    return a / b if b else 0.0


def _csr(values: Any, row: Any, column: Any, shape: tuple[int, int]) -> Any:
    return scipy.sparse.csr_array((values, (row.astype(np.int32), column.astype(np.int32))), shape)
