"""The examples' jobs as they are usually written with SciPy and NumPy."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, spsolve_triangular


def gauss_seidel(A: Any) -> Any:
    lower, upper = scipy.sparse.tril(A, format="csr"), scipy.sparse.triu(A, format="csr")
    diagonal = A.diagonal()

    def sweep(r: Any) -> Any:
        return spsolve_triangular(upper, diagonal * spsolve_triangular(lower, r), lower=False)

    return LinearOperator(A.shape, sweep, dtype=A.dtype)


def pagerank(A: Any, damping: float = 0.85, tolerance: float = 1e-10) -> Any:
    size, degrees = A.shape[0], A.sum(axis=1)
    shares = np.divide(1, degrees, out=np.zeros(size), where=degrees > 0)
    dangling, ranks, change = np.flatnonzero(degrees == 0), np.full(size, 1 / size), np.inf
    while change > tolerance:
        new = (
            damping * ((ranks * shares) @ A)
            + (damping * ranks[dangling].sum() + 1 - damping) / size
        )
        ranks, change = new, abs(new - ranks).sum()
    return ranks


def triangles(A: Any) -> Any:
    lower = scipy.sparse.tril(A, -1, format="csr")
    return (lower @ lower).multiply(lower).sum()


def nearest(queries: Any, documents: Any, k: int) -> Any:
    left, right = (
        scipy.sparse.diags_array(1 / scipy.sparse.linalg.norm(each, axis=1)) @ each
        for each in (queries, documents)
    )
    cosines = left @ right.T
    for start, stop in itertools.pairwise(cosines.indptr):
        if stop - start > k:
            row = cosines.data[start:stop]
            row[np.argpartition(row, -k)[:-k]] = 0
    cosines.eliminate_zeros()
    return cosines


def cp_als(T: Any) -> Callable[[Sequence[Any], int], list[Any]]:
    """For each mode, a matrix that is made beforehand adds up the entries' rows of products."""
    entries = np.arange(T.nnz)
    summing = [
        scipy.sparse.csr_array((T.data, (coordinates, entries)), (size, T.nnz))
        for coordinates, size in zip(T.coords, T.shape, strict=True)
    ]

    def fit(start: Sequence[Any], sweeps: int) -> list[Any]:
        factors = list(start)
        for _, mode in itertools.product(range(sweeps), range(3)):
            first, second = (each for each in range(3) if each != mode)
            U, V = factors[first], factors[second]
            rows = U.take(T.coords[first], axis=0) * V.take(T.coords[second], axis=0)
            factors[mode] = summing[mode] @ rows @ np.linalg.pinv((U.T @ U) * (V.T @ V))
        return factors

    return fit
