"""Fits a sum of outer products to a sparse tensor of rank 3, by alternating least squares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

import passloom

_PRODUCTS = "ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,ir,jr->kr"


def cp_als(T: passloom.Tensor, start: Sequence[Any], sweeps: int) -> list[Any]:
    """The three factors, from a first guess at them."""
    factors = list(start)
    for _ in range(sweeps):
        for mode, subscripts in enumerate(_PRODUCTS):
            U, V = factors[:mode] + factors[mode + 1 :]
            factors[mode] = np.einsum(subscripts, T, U, V) @ np.linalg.pinv((U.T @ U) * (V.T @ V))
    return factors


@passloom.jit
def relative_error(T: Any, U: Any, V: Any, W: Any) -> Any:
    """The model is dense, but it is needed only at the entries of T."""
    squares, model = np.square(T).sum(), np.einsum("ir,jr,kr->ijk", U, V, W)
    own = ((U.T @ U) * (V.T @ V) * (W.T @ W)).sum()
    return np.sqrt(abs(squares - 2 * (T * model).sum() + own) / squares)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    parts = [scipy.sparse.random_array((300, 4), density=0.1, rng=random) for _ in range(3)]
    T = np.einsum("ir,jr,kr->ijk", *map(passloom.tensor, parts))
    factors = cp_als(T, list(random.random((3, 300, 4))), 30)
    print(f"{T.nnz:,} entries, with a relative error of {relative_error(T, *factors):.1e}")
