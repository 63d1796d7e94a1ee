"""A `Tensor` as a chunk of `dask.array`, on a cluster of two processes."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from distributed import Client, LocalCluster

import passloom
from support.notation import dense

MATRIX = scipy.sparse.random_array((40, 30), density=0.2, format="csr", rng=0)


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLOOM_CACHE_DIR", str(tmp_path))  # The workers share their compiles.
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_products_and_reductions(client):
    def expressions(A):
        x, X = np.arange(30.0), np.ones((40, 3))
        return [A @ x, A.T @ X, A.T @ A, A.sum(), A.sum(axis=0), A.max(axis=1), A.mean(), 2 * A]

    chunked = da.from_array(passloom.tensor(MATRIX), chunks=(20, 15), asarray=False)
    results = client.compute(expressions(chunked), sync=True)
    for found, expected in zip(results, expressions(MATRIX.toarray()), strict=True):
        np.testing.assert_allclose(dense(found), expected)
    assert type(results[2]) is type(results[-1]) is passloom.Tensor
