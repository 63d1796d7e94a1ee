"""Calls of `einsum` and of the operators in which something beside the kernel could cost most."""

import importlib.util
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse

import passloom
from benchmarks import matrices
from benchmarks.contest import Settings
from benchmarks.programs import Case, print_cases


def run(settings: Settings) -> None:
    print_cases("Calls", _cases(settings.workloads.scale), settings)


def _cases(scale: float) -> Iterator[Case]:
    small, x = scipy.sparse.random_array((50, 50), density=0.1, format="csr", rng=0), np.ones(50)
    T = passloom.tensor(small)
    yield "`A @ x` on a 50 x 50 `Tensor`", "SciPy", lambda: T @ x, lambda: small @ x
    yield "The same by `einsum`", "SciPy", lambda: passloom.einsum("ij,j", T, x), lambda: small @ x
    yield "`2 * A`, 50 x 50", "SciPy", lambda: 2.0 * T, lambda: 2.0 * small
    if importlib.util.find_spec("torch"):
        import torch

        from benchmarks.usual_networks import as_torch

        theirs, v = as_torch(small), torch.from_numpy(x)
        ours = partial(passloom.einsum, "ij,j", theirs, v)
        yield "`einsum` on PyTorch's 50 x 50 CSR", "PyTorch", ours, lambda: theirs @ v

    A = matrices.poisson(round(1000 * scale**0.5))
    wrapped, X, rows = passloom.tensor(A), np.ones((A.shape[0], 32)), A[:100]
    product = partial(passloom.einsum, "ij,jk->ik", wrapped, X)
    yield "SpMM on poisson", "SciPy", product, lambda: A @ X
    yield "The same with `out=`", "SciPy", partial(product, out=np.empty_like(X)), lambda: A @ X
    ours = partial(passloom.einsum, "ij,kj->ik", passloom.tensor(rows), wrapped, format="csr")
    transposed = A.T.tocsr()
    yield (
        "`ij,kj->ik`, 100 rows by poisson",
        "SciPy, given the transpose",
        ours,
        lambda: rows @ transposed,
    )

    U, W = (
        np.random.default_rng(0).random(shape)
        for shape in ((round(20_000 * scale), 500), (500, 64))
    )
    B = matrices.power_law(len(U), 5 * len(U))
    yield "A dense product", "NumPy", partial(passloom.einsum, "ij,jk->ik", U, W), lambda: U @ W
    ours = partial(passloom.einsum, "ij,jk,kl->il", passloom.tensor(B), U, W)
    yield "`ij,jk,kl->il`, sparse by dense by dense", "SciPy and NumPy", ours, lambda: B @ (U @ W)
