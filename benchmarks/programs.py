"""The examples that are written in NumPy's notation, beside the usual code for each."""

import importlib.util
import runpy
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from scipy.sparse.linalg import cg, spsolve_triangular
from threadpoolctl import threadpool_limits

import passloom
from benchmarks import matrices, usual
from benchmarks.checks import check
from benchmarks.contest import Settings, cell, legend
from benchmarks.measure import EXAMPLES, Contender, print_table, race

Case = tuple[str, str, Contender, Contender]
"""A title, the name of the usual code, our call, and that code."""

_OURS, _USUAL = "ours", "usual"


def run(settings: Settings) -> None:
    scale = settings.workloads.scale
    groups = [_solvers, _graphs, _similarity, _factors, _networks]
    print_cases("Programs", (case for group in groups for case in group(scale)), settings)


def print_cases(title: str, cases: Iterator[Case], settings: Settings) -> None:
    """A limit on threads holds for both sides, so also for BLAS and for PyTorch."""

    def limit(key: tuple[str, int]) -> None:
        threadpool_limits(key[1])
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(key[1])

    rows = []
    with threadpool_limits():
        for name, peer, ours, theirs in cases:
            check(name, _plain(ours()), _plain(theirs()), tolerance=1e4)
            sides = {_OURS: ours, _USUAL: theirs}
            contenders = {(side, n): sides[side] for side in sides for n in settings.threads}
            seconds = race(contenders, max(settings.rounds // 3, 1), limit)
            ratios = {n: seconds[_USUAL, n] / seconds[_OURS, n] for n in settings.threads}
            rows.append([name, peer, f"{1e3 * seconds[_USUAL, 1]:.4g} ms", cell(ratios)])
    heading = f"{title}: speed-up over the usual code, {legend(settings.threads)}"
    print_table(heading, ["", "Usual code", "Its time", "passloom"], rows)


def _plain(result: Any) -> Any:
    if isinstance(result, passloom.Tensor):
        return result.tocsr()
    return result if scipy.sparse.issparse(result) else np.asarray(result)


def _example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def _solvers(scale: float) -> Iterator[Case]:
    solve, A = _example("conjugate_gradient")["solve"], matrices.poisson(round(1000 * scale**0.5))
    T, b = passloom.tensor(A, "auto"), np.random.default_rng(0).random(A.shape[0])
    yield (
        "Conjugate gradient, 50 steps",
        "`scipy.sparse.linalg.cg`",
        lambda: solve(T, b, 0.0, 50)[0],
        lambda: cg(A, b, rtol=0, maxiter=50)[0],
    )
    M = usual.gauss_seidel(A)
    yield (
        "The same with Gauss-Seidel, 5 steps",
        "`cg` and `spsolve_triangular`",
        lambda: solve(T, b, 0.0, 5, gauss_seidel=True)[0],
        lambda: cg(A, b, rtol=0, maxiter=5, M=M)[0],
    )
    L = scipy.sparse.tril(A, format="csr")
    ours = partial(passloom.solve_triangular, passloom.tensor(L), b)
    yield "Triangular solve", "`spsolve_triangular`", ours, partial(spsolve_triangular, L, b)


def _graphs(scale: float) -> Iterator[Case]:
    ours, size = _example("graph_algorithms"), round(250_000 * scale)
    A = matrices.power_law(size, 16 * size)
    ranks = partial(ours["pagerank"], passloom.tensor(A, "auto"))
    yield "PageRank", "Power iteration in SciPy", ranks, partial(usual.pagerank, A)
    G, start = passloom.tensor(A, fill_value=np.inf), np.where(np.arange(size) == 0, 0, np.inf)
    yield (
        "Shortest paths",
        "`csgraph.dijkstra`",
        lambda: np.nan_to_num(ours["distances"](G, start), posinf=-1),
        lambda: np.nan_to_num(scipy.sparse.csgraph.dijkstra(A, indices=0), posinf=-1),
    )
    S = _undirected(round(50_000 * scale), 8)
    count = partial(ours["triangles"], passloom.tensor(S))
    yield "Triangles", "SciPy's masked product", count, partial(usual.triangles, S)


def _undirected(size: int, degree: int) -> Any:
    edges = matrices.power_law(size, degree * size)
    both = edges + edges.T + scipy.sparse.eye_array(size, format="csr")
    both.data[:] = 1
    return both


def _similarity(scale: float) -> Iterator[Case]:
    shape = round(50_000 * scale), 30_000
    documents = scipy.sparse.random_array(shape, density=0.002, format="csr", rng=0)
    queries = documents[:1000]
    ours = partial(
        _example("cosine_top_k")["nearest"], *map(passloom.tensor, (queries, documents)), 10
    )
    theirs = partial(usual.nearest, queries, documents, 10)
    yield "Cosine top 10", "SciPy and `argpartition`", ours, theirs


def _factors(scale: float) -> Iterator[Case]:
    fit, T = _example("cp_als")["cp_als"], matrices.fibres(round(5000 * scale))
    start = [np.random.default_rng(size).random((size, 16)) for size in T.shape]
    wrapped, theirs = passloom.tensor(T, "csf"), usual.cp_als(T)
    yield (
        "A sweep of CP-ALS",
        "NumPy's `take` and SciPy",
        lambda: fit(wrapped, start, 1)[2],
        lambda: theirs(start, 1)[2],
    )


def _networks(scale: float) -> Iterator[Case]:
    """On a graph with the sizes of Pubmed, whose features are sparse."""
    if importlib.util.find_spec("torch") is None:
        print("Skipping the graph networks: scripts/bench --torch adds PyTorch.")
        return
    import torch

    from benchmarks import usual_networks

    ours, size = _example("graph_networks"), round(20_000 * scale)
    A, labels = _undirected(size, 3).astype(np.float32), torch.arange(size) % 3
    X = scipy.sparse.random_array((size, 500), density=0.1, format="csr", dtype=np.float32, rng=0)

    def step(model: Callable[..., Any], features: Any, weights: list[Any]) -> Any:
        loss = torch.nn.functional.cross_entropy(model(features, *weights), labels)
        return torch.autograd.grad(loss, weights)[0]

    shapes: dict[str, Any] = {
        "gcn": [(500, 16), (16, 3)],
        "gat": [(500, 64), (2, 8, 8), (64, 3), (2, 1, 3)],
    }
    for name, peer in ("gcn", "PyTorch's CSR"), ("gat", "PyTorch's `index_add`"):
        weights, model = ours["parameters"](*shapes[name]), partial(ours[name], passloom.tensor(A))
        yield (
            f"A training step of a {name.upper()}",
            peer,
            partial(step, model, passloom.tensor(X), weights),
            partial(step, getattr(usual_networks, name)(A), usual_networks.as_torch(X), weights),
        )
