"""Arrays as other libraries hand them over: unchecked, unsorted, or in small blocks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import passloom
from benchmarks import matrices
from benchmarks.checks import check
from benchmarks.contest import Settings, cell, legend
from benchmarks.measure import Contender, print_table, race
from benchmarks.workloads import MATRICES

_LEAST_ENTRIES = 500_000

_Case = tuple[str, Callable[..., Any], Contender]
"""A title, our call, which takes `threads`, and SciPy's."""


def run(settings: Settings) -> None:
    rows = []
    for title, ours, scipys in (*_products(settings), *_coarse_operators(settings)):
        contenders: dict[int, Contender] = {n: partial(ours, threads=n) for n in settings.threads}
        for contender in contenders.values():
            check(title, contender(), scipys())
        seconds = race(contenders | {0: scipys}, settings.rounds)
        ratios = {n: seconds[0] / seconds[n] for n in settings.threads}
        rows.append([title, f"{1e3 * seconds[0]:.2f} ms", cell(ratios)])
    title = f"einsum on SciPy's own arrays: speed-up over SciPy, {legend(settings.threads)}"
    print_table(title, ["", "SciPy", "passloom"], rows)


def _products(settings: Settings) -> Iterator[_Case]:
    for name, A in settings.workloads.of(MATRICES):
        if A.nnz >= _LEAST_ENTRIES * settings.workloads.scale:
            x, unsorted = np.random.default_rng(0).random(A.shape[1]), _shuffled(A)
            for kind, M in {"sorted": A, "unsorted": unsorted, "unsorted CSC": unsorted.T}.items():
                vector = x if M.shape == A.shape else np.ones(M.shape[1])
                ours = partial(passloom.einsum, "ij,j->i", M, vector)
                yield f"SpMV on {name}, {kind}", ours, partial(M.__matmul__, vector)


def _shuffled(A: Any) -> Any:
    """Each row's entries in a random order, as scikit-learn's vectorizers leave them."""
    rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
    order = np.argsort(rows + np.random.default_rng(0).random(A.nnz))
    return scipy.sparse.csr_array((A.data[order], A.indices[order], A.indptr), shape=A.shape)


def _coarse_operators(settings: Settings) -> Iterator[_Case]:
    """Smoothed aggregation on a grid, with P unsorted as pyamg leaves it."""
    for fine, coarse, side in [(1, 1, 400), (2, 2, 200), (3, 3, 150), (2, 3, 200), (1, 3, 300)]:
        side = max(round(side * settings.workloads.scale**0.5), 3)
        grid, nodes = matrices.poisson(side), np.arange(side * side)
        groups = nodes // side // 3 * -(-side // 3) + nodes % side // 3
        smoothed = grid @ scipy.sparse.csr_array((np.ones(len(nodes)), (nodes, groups)))
        A, P = _in_blocks(grid, fine, fine), _in_blocks(smoothed, fine, coarse)
        R = P.T.sorted_indices()
        ours = partial(passloom.einsum, "ij,jk,kl->il", R, A, P, format="bsr")
        title = f"R A P, blocks of {fine}x{fine} in A and {fine}x{coarse} in P"
        yield title, ours, partial(lambda R, A, P: R @ A @ P, R, A, P)


def _in_blocks(pattern: Any, height: int, width: int) -> Any:
    blocks = np.random.default_rng(0).random((pattern.nnz, height, width))
    indices, indptr = pattern.indices.astype(np.int32), pattern.indptr.astype(np.int32)
    shape = pattern.shape[0] * height, pattern.shape[1] * width
    return scipy.sparse.bsr_array((blocks, indices, indptr), shape=shape)
