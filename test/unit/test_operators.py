"""A `Tensor` as an array: NumPy's values and dtypes, fill values, and what is refused.

Each kernel costs a compile, so most cases share one through `jit`, which builds the same graph.
"""

import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import passloom
from passloom import Tensor, tensor
from support.notation import assert_like_numpy, dense

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, -4, 5, 0], [0, 6, 0, 0.5]])
OTHER = np.array([[0.0, 1, 2, 0], [0, 7, 0, 0], [-3, 0, 0, 0], [0, 6, 0, 0]])
A, B, X = tensor(DENSE, "csr"), tensor(OTHER, "csr"), np.arange(1.0, 5.0)
CUBE = np.stack([DENSE, OTHER, 0 * DENSE])


def test_operators_run_at_once():
    single = A.astype(np.float32)
    for found, expected in [
        (A @ X, DENSE @ X),
        (X @ A, X @ DENSE),
        (0.5 * single, 0.5 * DENSE.astype(np.float32)),
        (A - scipy.sparse.csr_array(OTHER), DENSE - OTHER),
        (OTHER + A, DENSE + OTHER),
        (A.sum(axis=0), DENSE.sum(axis=0)),
        (A.argmin(axis=0), DENSE.argmin(axis=0)),
        (A[1:3], DENSE[1:3]),
        (A[2:4], DENSE[2:4]),
        (A.T, DENSE.T),
    ]:
        np.testing.assert_array_equal(dense(found), expected, strict=True)


def test_a_result_is_a_tensor_if_its_absent_entries_share_a_value():
    results = passloom.jit(
        lambda A, B, x: [A * x, A + B, np.exp(A), A / B, A - A.mean(), A @ B, A + x, A @ x]
    )(A, B, X)
    assert [type(each) for each in results] == [Tensor] * 6 + [np.ndarray] * 2
    np.testing.assert_equal(
        [n.fill_value for n in results[:6]], [0, 0, 1, np.nan, -DENSE.mean(), 0]
    )
    assert [each.nnz for each in results[:5]] == [7, 9, 7, 9, 7]


def test_each_number_has_its_own_fill_and_none_its_own_kernel():
    for number in 2.0, 3.0:
        assert (A + number).fill_value == number
        np.testing.assert_array_equal((A + number).toarray(), DENSE + number)


def test_an_absent_entry_annihilates():
    far = tensor(A, fill_value=np.inf)
    infinite = np.array([np.inf, np.nan, -np.inf, 0])
    product, total, quotient = passloom.jit(lambda A, G, x: (A * x, G + x, A / x))(A, far, infinite)
    with np.errstate(all="ignore"):
        for found, values, fill in [
            (product, DENSE * infinite, 0),
            (total, DENSE + infinite, np.inf),
            (quotient, DENSE / infinite, 0),
        ]:
            np.testing.assert_array_equal(found.toarray(), np.where(DENSE != 0, values, fill))


UFUNCS = {n.__name__: n for n in vars(np).values() if isinstance(n, np.ufunc) and not n.signature}
LACKING = "nextafter spacing gcd lcm ldexp bitwise_count frexp modf divmod"
LACKING_BY_KIND = dict.fromkeys("biu", "reciprocal") | {
    "f": "",
    "c": "less less_equal greater greater_equal minimum maximum fmin fmax rint exp2 log2 log10 "
    "sinh cosh arcsin arccos arctan arcsinh arccosh arctanh",
}


@pytest.mark.parametrize(
    ("dtype", "stride"), [("f8", 1), ("f2", 5), ("i1", 1), ("u8", 1), ("?", 1), ("c8", 1)]
)
def test_every_ufunc(dtype, stride):
    """On dense vectors, for the arithmetic alone."""
    a, b = np.array([[0, 1, -1, 2, -7, 0.5, 3, 100, -128, 0], [0, 0, 3, 2, 2, 0.25, 9, 1, 3, 5]])
    if dtype == "f8":
        a, b = np.append(a, [np.nan, np.inf, 1, -2]), np.append(b, [1, -np.inf, np.nan, -1.5])
    elif dtype == "c8":
        a, b = a[1:7] * (1 + 0.5j), b[2:8] - 1j
    a, b = ((n.astype(int) if dtype == "u8" else n).astype(dtype) for n in (a, b))
    lacking = f"{LACKING} {LACKING_BY_KIND[a.dtype.kind]}".split()
    own = [
        ufunc
        for name, ufunc in sorted(UFUNCS.items())
        if name not in lacking and any(n.startswith(a.dtype.char * ufunc.nin) for n in ufunc.types)
        if a.dtype != bool or name not in ("subtract", "negative")
    ]
    assert_like_numpy(lambda *both: {n: n(*both[: n.nin]) for n in own[::stride]}, a, b)


def test_reductions():
    def reductions(A, C):
        return [
            (A + 1).sum(axis=0),
            (A + 2).prod(axis=1),
            A.mean(),
            A.max(axis=0, keepdims=True),
            (A - 9).min(axis=1),
            A.argmax(axis=1),
            (-abs(A)).argmax(axis=0),
            A.argmin(),
            (A > 5).any(axis=1),
            (A < 6).all(axis=0),
            np.count_nonzero(A),
            np.linalg.norm(A),
            np.linalg.norm(A, 1),
            np.linalg.norm(A, 3, axis=1),
            C.sum(axis=0),
            C.max(axis=(0, 2)),
            C.min(axis=1),
        ]

    assert_like_numpy(reductions, A, tensor(CUBE, "csf"))


def test_moves():
    def moves(A, B, C, rows):
        return [
            A[::-1, 1:],
            A[2],
            A[-1, 1],
            (A + 1)[rows],
            A[:, [True, False, False, True]],
            A[None, 1:1],
            C[1, :, rows],
            C.transpose(2, 0, 1),
            np.exp(A).reshape(2, -1),
            np.concatenate([A, B, OTHER], axis=1),
            np.stack([A, B]),
            A.diagonal(-1),
            np.trace(A + 1),
            np.triu(A, 1),
            np.tensordot(C, A, axes=([2], [0])),
            np.where(A > 1, A, B),
            np.where(A != 0, OTHER, 0),
        ]

    assert_like_numpy(moves, A, B, tensor(CUBE, "coo"), np.array([3, 0, -1]))


def test_nothing_huge_becomes_dense():
    size = 2**40
    corner = tensor(([2.0, -3.0], ([0, size - 1], [5, size - 1])), shape=(size, size))
    total, largest, rows = passloom.jit(lambda A: ((A * A.T + A).sum(), A.max(), A.sum(axis=1)))(
        corner
    )
    assert (total, largest, rows.values.tolist()) == (8, 2, [2, -3])


def test_from_coordinates_in_any_order():
    made = tensor(([1.0, 2, 4, 8], ([2, 0, 2, 0], [1, 3, 1, 0])), shape=(3, 4), fill_value=np.inf)
    assert made.values.tolist() == [8, 2, 5] and made.toarray()[1].tolist() == [np.inf] * 4
    assert made.tocsr().indices.tolist() == [0, 3, 1]
    assert tensor(([1], ([0], [2], [1]))).shape == (1, 3, 2)
    assert pickle.loads(pickle.dumps(made)).fill_value == np.inf
    assert tensor(made, "coo").fill_value == np.inf
    assert tensor(made.toarray(), fill_value=np.inf).nnz == 3


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "ell"])
def test_other_values_on_the_same_entries(format):
    own = tensor(DENSE, format)
    doubled = own.with_values(values := 2 * own.values)
    values[:] = 0
    np.testing.assert_array_equal(doubled.tocsr().toarray(), 2 * DENSE)
    heads = own.with_values(own.values[:, None] * [1, 3])
    np.testing.assert_array_equal(heads.toarray(), DENSE[:, :, None] * [1, 3])
    assert heads.values.shape == (7, 2) and not own.values.flags.writeable


def test_scipys_solvers_take_a_tensor():
    matrix = tensor(DENSE @ DENSE.T + np.eye(4), "csr")
    x, status = scipy.sparse.linalg.cg(matrix, X, rtol=1e-12)
    assert status == 0 and np.allclose(matrix.toarray() @ x, X)
    np.testing.assert_allclose(scipy.sparse.linalg.lsqr(matrix, X)[0], x, rtol=1e-4)


def test_a_dense_tensor_is_left_to_numpy():
    assert np.allclose(np.sort(-tensor(X)), -X[::-1])


@pytest.mark.parametrize(
    ("misuse", "kind", "complaint"),
    [
        (lambda: np.sort(A), TypeError, "does not support numpy.sort: for a dense copy"),
        (lambda: np.add.outer(A, A), TypeError, "numpy.add.outer"),
        (lambda: np.gcd(A.with_values([1] * 7), 2), TypeError, "numpy.gcd is not supported"),
        (lambda: np.sum(A, where=True), TypeError, "'where'"),
        (lambda: A & B, TypeError, r"bitwise_and does not take \(float64, float64\)"),
        (lambda: A[[0], [1]], TypeError, "indexing by two arrays"),
        (lambda: A[A], TypeError, "indexing by a 2-dimensional array"),
        (lambda: A.__setitem__(0, 1), TypeError, "immutable"),
        (lambda: A[4], IndexError, "index 4 is out of range for axis 0"),
        (lambda: A[0, 0, 0], IndexError, "too many indices"),
        (lambda: A @ X[1:], ValueError, r"the shapes \(4, 4\) and \(3,\)"),
        (lambda: A + X[1:], ValueError, "cannot be broadcast"),
        (lambda: A.sum(axis=2), ValueError, "axis 2 is out of bounds"),
        (lambda: A.reshape(3, -1), ValueError, "cannot be reshaped"),
        (lambda: A.with_values(X), ValueError, r"its values have the shape \(7,\)"),
        (lambda: tensor(np.zeros((0, 2)), "csr").max(), ValueError, "has no maximum"),
        (lambda: np.concatenate([A, tensor(A, fill_value=1)]), TypeError, "one fill value"),
        (lambda: tensor(A, fill_value=1).tocsr(), Exception, "its fill value, 1.0, into zero"),
        (lambda: tensor(([1.0, 2], ([0, 1], [0]))), Exception, "coords"),
        (lambda: tensor([1], "coo", fill_value=np.inf), TypeError, "cannot have the fill value"),
        (lambda: tensor(([1.0], ([3], [0])), shape=(2, 2)), Exception, r"coords\[0\]\[0\] is 3"),
    ],
)
def test_misuse(misuse, kind, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint) as caught:
        misuse()
    assert isinstance(caught.value, kind)


def test_python_numbers_follow_numpy():
    small = A.with_values(np.arange(7, dtype=np.uint8))
    with pytest.raises(OverflowError):
        small + 300
    assert (small < 300).toarray().all()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(A)


def test_products_and_top_k_take_no_memory_for_a_long_side():
    side = 2**40
    T = passloom.tensor(([1.0, 2, 3], ([0, 5, 5], [5, 7, side - 1])), shape=(side, side))
    square, best = (T @ T).tocoo(), passloom.top_k(T, 1).tocoo()
    assert (square.col.tolist(), square.data.tolist()) == ([7, side - 1], [2, 3])
    assert (best.row.tolist(), best.data.tolist()) == ([0, 5], [1, 3])
    assert passloom.top_k(T, 0).nnz == 0
    with pytest.raises(passloom.PassloomError, match=r"over 2\*\*63 terms"):
        np.count_nonzero(T == 0)


def test_variance_orders_and_nonzero():
    def methods(A):
        return [A.std(), (A + 1).var(axis=0, ddof=1), A.flatten(), A.reshape(2, 8, order="F")]

    assert_like_numpy(methods, A)
    np.testing.assert_array_equal(A.T.nonzero(), A.toarray().T.nonzero())


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 110), (np.float64, 750)])
def test_exp_errs_by_under_one_unit(dtype, limit):
    random, exp = np.random.default_rng(0), passloom.jit(np.exp)
    ends = [np.nan, np.inf, -np.inf, 0, -0.0, np.finfo(dtype).max, np.finfo(dtype).min]
    x = np.concatenate([random.uniform(-limit, limit, 50_000), random.normal(size=50_000), ends])
    x = x.astype(dtype)
    with np.errstate(over="ignore"):
        exact = np.exp(x.astype(np.longdouble))
        rounded, found = exact.astype(dtype), exp(x)
    inside = np.isfinite(rounded) & (rounded != 0)
    assert (abs(found[inside] - exact[inside]) < np.spacing(rounded[inside])).all()
    np.testing.assert_array_equal(found[-len(ends) :], rounded[-len(ends) :])
    assert (np.isinf(found) == np.isinf(rounded)).all()
    assert (found[inside] != rounded[inside]).mean() < 0.03 and exp(np.ones(1, dtype)) == dtype(
        np.e
    )
    # A vector and the scalar tail of a loop agree.
    assert [exp(x[at : at + 1])[0] for at in range(200)] == found[:200].tolist()
