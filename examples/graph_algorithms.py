"""PageRank, shortest paths and triangles. Entry (i, j) of a matrix is the edge from i to j."""

from typing import Any

import numpy as np
import scipy.sparse

import passloom


@passloom.jit
def pagerank(A: Any, damping: float = 0.85, tolerance: float = 1e-10) -> Any:
    size, degrees = len(A), A.sum(axis=1)
    shares = np.where(degrees > 0, 1 / degrees, 0)

    def step(state: Any) -> Any:
        ranks, _ = state
        dangling = np.where(degrees > 0, 0, ranks).sum()
        new = damping * ((ranks * shares) @ A) + (damping * dangling + 1 - damping) / size
        return new, abs(new - ranks).sum()

    start = np.full_like(shares, 1 / size), np.inf
    return passloom.while_loop(lambda state: state[1] > tolerance, step, start)[0]


@passloom.jit
def distances(G: Any, d: Any) -> Any:
    """By Bellman and Ford. `G` has the fill value inf, and so has `d` but at the sources."""

    def relax(state: Any) -> Any:
        d, _ = state
        shorter = np.minimum(d, (G + d[:, None]).min(axis=0))
        return shorter, (shorter < d).any()

    return passloom.while_loop(lambda state: state[1], relax, (d, True))[0]


@passloom.jit
def triangles(A: Any) -> Any:
    """For a symmetric matrix of ones. L @ L is computed only where L has an entry."""
    L = np.tril(A, -1)
    return (L * (L @ L)).sum()


if __name__ == "__main__":
    edges = scipy.sparse.random_array((2000, 2000), density=0.005, format="csr", rng=0)
    A, start = passloom.tensor(edges), np.where(np.arange(2000) == 0, 0, np.inf)
    print("The highest rank is that of node", pagerank(A).argmax())
    farthest = distances(passloom.tensor(A, fill_value=np.inf), start).max()
    print(f"The farthest node is {farthest:.2f} away from node 0")
    print("There are", triangles((A + A.T > 0).astype(int)), "triangles")
