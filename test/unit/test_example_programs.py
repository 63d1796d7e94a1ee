"""The examples that are written in NumPy's notation, each against the usual library."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

import passloom
from benchmarks import matrices, usual

EDGES = scipy.sparse.random_array((60, 60), density=0.05, format="csr", rng=0)


def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py"))


@pytest.mark.parametrize("gauss_seidel", [False, True])
def test_conjugate_gradient(gauss_seidel):
    A, b, steps = matrices.poisson(12), np.cos(np.arange(144)), []
    M = usual.gauss_seidel(A) if gauss_seidel else None
    expected, _ = scipy.sparse.linalg.cg(A, b, rtol=1e-9, M=M, callback=steps.append)
    x, count = example("conjugate_gradient").solve(passloom.tensor(A), b, 1e-9, 500, gauss_seidel)
    np.testing.assert_allclose(x, expected, atol=1e-9)
    assert count == len(steps)


def test_pagerank():
    graph = nx.from_scipy_sparse_array(EDGES, create_using=nx.DiGraph)
    expected = list(nx.pagerank(graph, tol=1e-13, max_iter=500).values())
    np.testing.assert_allclose(example("graph_algorithms").pagerank(EDGES), expected, 1e-7)


def test_shortest_paths():
    G, start = passloom.tensor(EDGES, fill_value=np.inf), np.where(np.arange(60) == 1, 0, np.inf)
    expected = scipy.sparse.csgraph.dijkstra(EDGES, indices=1)
    assert 10 < np.isfinite(expected).sum() < 60
    np.testing.assert_allclose(example("graph_algorithms").distances(G, start), expected)


def test_triangles():
    graph = nx.gnp_random_graph(60, 0.2, seed=0)
    found = example("graph_algorithms").triangles(nx.to_scipy_sparse_array(graph))
    assert found == sum(nx.triangles(graph).values()) // 3


def test_cosine_top_k():
    documents = scipy.sparse.random_array((40, 30), density=0.3, format="csr", rng=0)
    found = example("cosine_top_k").nearest(*map(passloom.tensor, (documents[:9], documents)), 3)
    np.testing.assert_allclose(
        found.toarray(), usual.nearest(documents[:9], documents, 3).toarray()
    )


def test_cp_als():
    random, ours = np.random.default_rng(0), example("cp_als")
    T = scipy.sparse.coo_array(random.random((6, 7, 8)) * (random.random((6, 7, 8)) < 0.3))
    start = [random.random((size, 2)) for size in T.shape]
    factors = ours.cp_als(passloom.tensor(T, "csf"), start, 3)
    for found, expected in zip(factors, usual.cp_als(T)(start, 3), strict=True):
        np.testing.assert_allclose(found, expected)
    error = np.linalg.norm(T.toarray() - np.einsum("ir,jr,kr->ijk", *factors))
    assert np.isclose(ours.relative_error(T, *factors), error / np.linalg.norm(T.data))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_graph_networks(model):
    torch = pytest.importorskip("torch")
    from benchmarks import usual_networks

    ours = example("graph_networks")
    torch.manual_seed(0)
    A, X, labels = ours.communities(90)
    shapes = [(8, 6), (6, 3)] if model == "gcn" else [(8, 6), (2, 2, 3), (6, 3), (2, 1, 3)]
    weights, theirs = ours.parameters(*shapes), getattr(usual_networks, model)(A.tocsr())
    outputs = getattr(ours, model)(A, X, *weights), theirs(X, *weights)
    gradients = [torch.autograd.grad(each.square().mean(), weights) for each in outputs]
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    assert ours.train(getattr(ours, model), A, X, labels, weights) > 0.9
