"""`passloom.jit`: what it fuses, its loops, its kernel, and its errors."""

import math
import operator
import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import scipy.special

import passloom
import passloom_plugin
from passloom import fori_loop, jit, tensor, while_loop
from passloom.array import kernels
from support.arrays import forget_kernels
from support.cuda.driver import StandIn
from support.notation import assert_like_numpy


def random_matrix(size, seed=0):
    return scipy.sparse.random_array((size, size), density=3 / size, format="csr", rng=seed)


A, X = tensor(random_matrix(8)), np.arange(8.0)


def test_no_dense_product_is_formed():
    size = 10**6
    S, U = tensor(scipy.sparse.eye_array(size, format="csr")), np.ones((size, 2))

    @jit
    def sampled(S, U, V):
        R = U @ V.T
        outer = np.exp(U[:, :1] - V[:, 1])
        return (S * R).sum(), np.square(S * (S - R)).sum(), (S * np.log(R) * outer).max()

    assert sampled(S, U, U) == (2 * size, size, math.log(2))


def test_no_dense_maximum_or_diagonal_is_formed():
    size = 10**6
    S = tensor(scipy.sparse.eye_array(size, k=1, format="csr"))
    U = np.arange(size)[:, None] * np.array([1.0, -3])
    distances, lengths, trace = jit(
        lambda S, U: (S * abs(U[:, None] - U).max(axis=-1), (U @ U.T).diagonal(), (S @ S.T).trace())
    )(S, U)
    assert distances.nnz == trace == size - 1 and set(distances.values) == {3}
    np.testing.assert_array_equal(lengths, np.square(U).sum(axis=1))


def test_a_chain_is_two_products():
    size = 10**6
    row = tensor((np.ones(size), (np.zeros(size, int), np.arange(size))), shape=(size, size))
    assert np.all(jit(lambda A, x: A.T @ A @ x)(row, np.ones(size)) == size)


def test_a_scaled_product_is_one_nest():
    scaled = jit(lambda A, x: x[:, None] * (A @ A) * 2)
    np.testing.assert_allclose(scaled(A, X).toarray(), X[:, None] * (A.toarray() @ A.toarray()) * 2)
    assert scaled.kernel(A, X).ir("tensors").count("linalg.generic") == 1


def test_fusing_makes_no_absent_entry_a_stored_zero():
    def masked(S, A):
        return S * (A @ A), S * np.sin(A @ A.T), S * (A + 1)[[7, 6, 5, 4, 3, 2, 1, 0]]

    S, dense = tensor(np.ones((8, 8)), "csr"), A.toarray()
    for found, expected in zip(jit(masked)(S, A), masked(1, dense), strict=True):
        np.testing.assert_allclose(found.toarray(), expected)
        assert found.nnz == np.count_nonzero(expected)


def test_one_kernel_serves_all_sizes_and_numbers():
    @jit
    def step(A, x, damping):
        return damping * (A @ x) + (1 - damping) / len(x) + np.full(A.shape[0], 2.0) + A.mean()

    step(A, X, 0.5)
    compiled = kernels.shared_kernel.cache_info().misses
    for size, damping in (30, 0.25), (500, 0.9):
        B, x = random_matrix(size), np.ones(size)
        expected = damping * (B @ x) + (1 - damping) / size + 2 + B.mean()
        np.testing.assert_allclose(step(tensor(B), x, damping), expected)
    assert kernels.shared_kernel.cache_info().misses == compiled


def test_a_number_that_decides_what_is_absent():
    above = jit(lambda A, x, least: (least < A) * x)
    for least, kind in (0.5, passloom.Tensor), (-1.0, np.ndarray), (0.25, passloom.Tensor):
        found = above(A, X, least)
        assert type(found) is kind
        np.testing.assert_array_equal(tensor(found).toarray(), (A.toarray() > least) * X)


def test_arguments_and_results_may_be_nested():
    @jit
    def scaled(model, *, name, flip=False):
        return {name: [model["w"][0] * (-1 if flip else 1) + A @ X], "size": None}

    found = scaled({"w": (X,)}, name="y", flip=True)
    assert found["size"] is None
    np.testing.assert_allclose(found["y"][0], A.toarray() @ X - X)


def test_loops():
    def loops(A, x, steps):
        def outer(i, state):
            y, total = state
            y, _ = while_loop(lambda s: s[1] < i, lambda s: (A @ s[0] / 2 + x, s[1] + 1), (y, 0))
            return y, total + y[i]

        power = fori_loop(0, 2, lambda _, P: P @ A + A, A)
        return [*fori_loop(1, steps, outer, (np.zeros_like(x), 0)), power]

    before = X.copy()
    assert_like_numpy(loops, A, X, 4)
    np.testing.assert_array_equal(X, before)


def test_a_python_loop_may_be_long():
    def unrolled(A, x):
        for _ in range(200):
            x = np.tanh(A @ x) + x
        for _ in range(100):
            x = A @ x
        return x

    call = jit(unrolled)._call((A, X), {}, [])  # Compiling it would take a minute.
    assert len(call.planned[0].body.lines) == 2 * 200 + 100


def test_its_kernel_is_like_any_other(tmp_path):
    def residual(A, x, b):
        return np.linalg.norm(2.5 * b - A @ x)

    seen = []

    class Look(passloom_plugin.Pass, name="look-at-jit"):
        def run(self, root):
            seen.append(str(root))

    kernel = jit(residual, passes={"tensors": [Look()]}).kernel(A, X, X)
    assert "linalg.generic" in seen[0] and "sparse_tensor.iterate" in kernel.ir("iteration")
    kernel.export(tmp_path)
    B, x = random_matrix(20), np.ones(20)
    assert np.isclose(passloom.load_kernel(tmp_path)(B, x, x), residual(B, x, x))


def test_a_kernel_takes_the_constants_that_follow_from_sizes():
    mean = pickle.loads(pickle.dumps(_mean))
    assert mean.arguments(X)[1:] == [8] and mean.kernel(X)(*mean.arguments(X[:3])) == 1


@jit
def _mean(x):
    return x.sum() / len(x)


def test_it_runs_where_its_operands_are(monkeypatch, request):
    StandIn().install(monkeypatch)
    request.addfinalizer(forget_kernels)

    def walk(A, x):
        return fori_loop(0, 2, lambda _, y: passloom.softmax(A * y) @ y / y.sum(), x + X)

    found = jit(walk)(A.to("cuda"), tensor(X, device="cuda"))
    assert found.device == "cuda" and (2 * found).device == "cuda"
    np.testing.assert_allclose(found.toarray(), jit(walk)(A, X))


def test_a_sum_over_entries_runs_across_their_heads_as_vectors():
    heads, total = A.with_values(A.values[:, None] * np.arange(8)), jit(lambda S: S.sum(axis=1))
    np.testing.assert_allclose(total(heads), heads.toarray().sum(axis=1))
    assert "vector.load" in total.kernel(heads).ir("scheduled")


def test_softmax_is_over_the_stored_entries():
    heads = A.with_values(A.values[:, None] * [1000.0, -1])
    found = jit(lambda A, H: [passloom.softmax(A, 0), passloom.softmax(H, 1)])(A, heads)
    for weights, scores, axis in zip(found, (A, heads), (0, 1), strict=True):
        with np.errstate(invalid="ignore"):
            expected = scipy.special.softmax(tensor(scores, fill_value=-np.inf).toarray(), axis)
        np.testing.assert_allclose(weights.toarray(), np.nan_to_num(expected))
        assert weights.nnz == scores.nnz and weights.fill_value == 0


@pytest.mark.parametrize("k", [0, 1, 3, 50])
def test_top_k(k):
    random = np.random.default_rng(k)
    values = random.integers(-3, 4, (20, 15)).astype(float)
    values[3, 7], values[5] = np.nan, 0
    ranks = np.where(values == 0, np.inf, -np.nan_to_num(values, nan=9))
    chosen = np.argsort(np.argsort(ranks, axis=1, kind="stable"), axis=1) < k
    found = passloom.top_k(tensor(values, "csr"), k)
    np.testing.assert_array_equal(found.toarray(), np.where(chosen, values, 0))
    assert found.tocsr().has_sorted_indices


def test_solve_triangular():
    matrix = (random_matrix(8) + 2 * scipy.sparse.eye_array(8)).tocsr()
    solve, right = passloom.solve_triangular, np.stack([X, X**2], axis=1)
    found = jit(lambda M, x, B: [solve(M.T, B, lower=False), solve(M, x, unit_diagonal=True)])(
        tensor(matrix), X, right
    )
    full = matrix.toarray()
    np.testing.assert_allclose(np.triu(full.T) @ found[0], right, atol=1e-12)
    np.testing.assert_allclose((np.tril(full, -1) + np.eye(8)) @ found[1], X, atol=1e-12)
    np.testing.assert_allclose(np.tril(full) @ solve(matrix, X), X, atol=1e-12)
    matrix[5, 5] = 0
    with pytest.raises(passloom.PassloomError, match="the pivot in row 5 is zero"):
        solve(matrix, X)


def test_a_traced_index_is_checked():
    chosen = jit(lambda x, at: x[at])
    assert chosen(X, np.array([-1, 2])).tolist() == [7, 2]
    for wrong in 8, -9:
        with pytest.raises(passloom.PassloomError, match=f"index {wrong} is out of range"):
            chosen(X, np.array([0, wrong]))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda A, x: x if x.sum() > 0 else -x, "cannot be the condition of an if"),
        (lambda A, x: A @ x[1:], r"the shapes \(8, 8\) and \(7,\)"),
        (lambda A, x: math.sqrt(x.sum()), "cannot be a Python number"),
        (lambda A, x: np.asarray(x), "cannot be an ndarray"),
        (lambda A, x: np.cumsum(x), "does not support numpy.cumsum"),
        (lambda A, x: (A @ A).values, "known only when the function has run"),
        (lambda A, x: fori_loop(0, 2, lambda _, x: x[1:], x), r"shape \(8,\) into \(7,\)"),
        (lambda A, x: fori_loop(0, 2, lambda _, x: (x, x), x), "packed like its own"),
        (lambda A, x: fori_loop(0, 2, lambda _, A: A + 1, A), "one fill value"),
        (lambda A, x: while_loop(lambda x: x > 0, lambda x: x, x), "one truth value"),
    ],
)
def test_an_error_names_the_users_line(function, complaint):
    line = function.__code__.co_firstlineno
    with pytest.raises(passloom.PassloomError, match=rf"test_jit.py:{line}: .*{complaint}"):
        jit(function)(A, X)


def test_python_integers_follow_python():
    def scaled(x, n, big):
        halves = fori_loop(0, 3, lambda i, x: x + 2**-i, x)
        return [x * 10**n, 10**n, halves, x / (big * big + 1), big * big + n - big * big]

    assert_like_numpy(scaled, X, -3, 2**32)


@pytest.mark.parametrize(
    ("function", "kind", "complaint"),
    [
        (lambda x, n: A[n + np.arange(1)], IndexError, "index 9 is out of range for a size of 8"),
        (lambda x, n: fori_loop(0, n, lambda i, s: s + x[i], 0), IndexError, "index 8 is out"),
        (lambda x, n: 2 ** (x.astype(int) - n), ValueError, "negative powers"),
        (lambda x, n: n**30, OverflowError, "needs over 64 bits"),
        (lambda x, n: 1 // (n - 9), ZeroDivisionError, "by zero"),
    ],
)
def test_an_error_of_the_kernel_names_the_users_line(function, kind, complaint):
    line = function.__code__.co_firstlineno
    with pytest.raises(kind, match=rf"test_jit.py:{line}:.*{complaint}"):
        jit(function)(X, 9)


def test_an_intermediate_draws_no_remark(caplog):
    found = passloom.grad(lambda A: A[::-1].diagonal().sum() + A.ravel().sum())(A)
    expected = (A.toarray() != 0) * (1 + np.eye(8)[::-1])
    assert np.array_equal(found.toarray(), expected) and not caplog.records


def test_an_update_in_place_is_numpys():
    def updated(A, x, n):
        y = x.astype(np.float32)
        alias, before, total = y, y.copy(), x.sum()
        y += A @ x
        y *= A[0]
        total += 1
        return [alias, before, total, x if n > 1 else -x]

    assert_like_numpy(updated, A, X, 2)


def _stale_view(x):
    tail = (y := x * 1)[1:]
    y += 1
    return tail


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: operator.iadd(x.T, 1), "an argument"),
        (lambda x: fori_loop(0, 2, lambda _, y: operator.iadd(y, 1), x), "the state of a loop"),
        (lambda x: (y := x * 1, fori_loop(0, 2, lambda *_: operator.iadd(y, 1), x)), "outside"),
        (lambda x: operator.iadd(x > 0, x), "bool cannot be updated with float64"),
        (lambda x: operator.iadd(np.einsum("i->i", x), 1), "an argument"),
        (lambda x: operator.iadd(x.astype(x.dtype, copy=False), 1), "an argument"),
        (_stale_view, "changed through another view"),
    ],
)
def test_an_update_that_would_be_lost_is_refused(function, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        jit(function)(X)


def test_a_function_of_a_script_can_be_pickled(monkeypatch):
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    exec("import passloom\n@passloom.jit\ndef cube(x, *, n=3): return x**n", vars(script))
    assert pickle.loads(pickle.dumps(passloom.grad(script.cube)))(2.0) == 12


def test_short_sizes_can_be_fixed():
    product = jit(lambda A, U: (A @ U).reshape(len(U), 2, -1).sum(axis=2), fixed_sizes=6)
    operands = {
        shape: (tensor(random_matrix(shape[0])), np.arange(math.prod(shape)).reshape(shape) / 7)
        for shape in [(8, 4), (9, 4), (9, 6), (9, 14), (8, 18)]
    }
    for B, U in operands.values():
        np.testing.assert_allclose(product(B, U), product.__wrapped__(B.toarray(), U))
    kernels = [product.kernel(*each) for each in operands.values()]
    assert [kernels.index(each) for each in kernels] == [0, 0, 2, 3, 3]
    with pytest.raises(passloom.PassloomError, match="4"):
        kernels[0](*product.arguments(*operands[9, 6]))
    with pytest.raises(passloom.PassloomError, match="fixed_sizes must be a size"):
        jit(np.exp, fixed_sizes=True)


def test_scipys_values_have_no_known_order():
    unsorted = scipy.sparse.csr_array(([1.0, 2], [1, 0], [0, 2]))
    with pytest.raises(passloom.PassloomError, match="argument 0, which is no Tensor"):
        jit(lambda S, values: S.with_values(values))(unsorted, unsorted.data)
