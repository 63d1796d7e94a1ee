"""`passloom.grad` against finite differences, and PyTorch's autograd by its own `gradcheck`."""

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import grad, jit, tensor

RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.array([3, 0, 2, 0, 3, 2, 1, 0]), np.array([3, 2, 2, 0, 0, 1, 1, 3])
A = tensor((RANDOM.uniform(0.2, 0.9, 8), (ROWS, COLUMNS)), shape=(4, 4))
U = RANDOM.uniform(0.2, 0.9, (4, 2))


def smooth(A, U):
    unary = [np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt]
    unary += [np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arcsin, np.arccos, np.arctan]
    unary += [np.arcsinh, np.arctanh, np.reciprocal, np.negative, abs, lambda x: np.arccosh(x + 1)]
    binary = [np.power, np.arctan2, np.hypot, np.logaddexp, np.maximum, np.minimum, np.remainder]
    terms = [*(each(U) for each in unary), *(each(U, 1 - U / 2) for each in binary)]
    return sum(number * each for number, each in enumerate(terms, 1)).sum() / 100


FUNCTIONS = [
    smooth,
    lambda A, U: np.square(A * (A - U @ U.T)).sum() + np.tanh(A.T @ A @ U).mean(),
    lambda A, U: np.exp(A).sum(axis=0) @ U[:, 0] + A.max(axis=1).sum() + (A / U[:, :1]).trace(),
    lambda A, U: (tensor(A, fill_value=np.inf) + U[:, :1]).min(axis=0).sum() + (A + U.sum()).max(),
    lambda A, U: np.square(passloom.softmax(A[:, :, None] * U[None], 1)).sum(),
    lambda A, U: np.square(np.concatenate([A[1:], A[[2, 2]]]).reshape(10, 2) @ U[0]).sum(),
    lambda A, U: passloom.solve_triangular(A, U).sum() + (passloom.top_k(A, 1) @ U).sum(),
    lambda A, U: (A.with_values(np.sin(A.values)) @ np.where(U > 0.5, U, 0)).sum(),
]


def by_differences(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + step) - function(point - step)) / 2e-6 for step in steps]
    return np.reshape(slopes, point.shape)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_against_finite_differences(function):
    both = passloom.value_and_grad(function, argnums=(0, 1))
    by_values, by_factor = both(A, U)[1]
    assert by_values.tocsr().indices.tolist() == A.tocsr().indices.tolist()
    expected = by_differences(lambda values: both(A.with_values(values), U)[0], A.values)
    np.testing.assert_allclose(by_values.values, expected, 1e-5, 1e-7)
    np.testing.assert_allclose(by_factor, by_differences(lambda U: both(A, U)[0], U), 1e-5, 1e-7)


def test_a_gradient_is_never_dense():
    size = 10**6
    S, U = tensor(scipy.sparse.eye_array(size, format="csr")), np.ones((size, 2))
    by_values, by_factor = grad(lambda S, U: (S @ U * U + S * np.exp(U @ U.T) @ U).sum(), (0, 1))(
        S, U
    )
    np.testing.assert_allclose(by_values.values, 2 + 2 * np.e**2)
    np.testing.assert_allclose(by_factor, 2 + 5 * np.e**2)


def test_gradients_nest():
    assert grad(grad(lambda x: x**3))(2.0) == 12
    descend = jit(lambda x: passloom.fori_loop(0, 3, lambda _, y: y - grad(np.square)(y) / 4, x))
    assert descend(8.0) == 1


@pytest.mark.parametrize(
    ("function", "point", "complaint"),
    [
        (lambda x: x, U, "returns one real number"),
        (lambda x: 1.0 * x, 1, "real floats, not for int64"),
        (
            lambda x: passloom.fori_loop(0, 2, lambda _, x: x * x, x),
            1.0,
            "fori_loop .* no gradient",
        ),
        (lambda x: np.copysign(x, 1), 1.0, "numpy.copysign has no gradient"),
    ],
)
def test_misuse(function, point, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        grad(function)(point)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_gradients_come_in_the_order_of_the_users_edges(torch):
    rows, columns = np.append(ROWS, 0), np.append(COLUMNS, 2)  # One edge twice.
    weights, factor = (torch.tensor(n, requires_grad=True) for n in (RANDOM.random(9), U))

    def product(weights, factor):
        return tensor((weights, (rows, columns)), shape=(4, 4)) @ factor

    expected = (
        torch.zeros(4, 2)
        .double()
        .index_add(0, torch.tensor(rows), weights[:, None] * factor[columns])
    )
    torch.testing.assert_close(product(weights, factor), expected)
    assert torch.autograd.gradcheck(product, (weights, factor))
    assert torch.autograd.gradgradcheck(lambda w, x: A.with_values(w[:8]) @ x, (weights, factor))


def test_a_jit_function_with_a_sparse_result(torch):
    attend = jit(lambda A, U: (passloom.softmax(A * (U @ U.T)), A.argmax(axis=1)))
    weights, factor = (torch.tensor(n, requires_grad=True) for n in (A.values, U))
    assert torch.autograd.gradcheck(
        lambda w, U: attend(A.with_values(w), U)[0].values, (weights, factor)
    )
    with torch.no_grad():
        assert attend(A, factor)[1].tolist() == A.toarray().argmax(axis=1).tolist()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_einsum_on_torchs_sparse_tensors(torch, layout):
    weights, factor = (torch.tensor(n, requires_grad=True) for n in (RANDOM.random(8), U))

    def sampled(weights, factor):
        matrix = torch.sparse_coo_tensor(np.array([ROWS, COLUMNS]), weights, (4, 4))
        matrix = matrix.to_sparse_csr() if layout == "csr" else matrix
        return passloom.einsum("ij,ik,jk->ij", matrix, factor, factor, format="csr").values()

    assert torch.autograd.gradcheck(sampled, (weights, factor))


def test_values_that_an_optimizer_changes_are_read_anew(torch):
    weights = torch.tensor(A.values)
    live = A.with_values(weights)
    for _ in range(2):
        expected = A.with_values(weights.numpy()).toarray()
        np.testing.assert_allclose((live @ live.T).toarray(), expected @ expected.T)
        weights *= 2
    with pytest.raises(passloom.PassloomError, match="must be an argument"):
        jit(lambda x: x + torch.ones(2, requires_grad=True))(U)


def test_a_fill_value_carries_its_gradient_between_operators(torch):
    def centred(B, shift):
        return ((B - B.mean()).T + shift).sum(axis=1)

    weights, shift = (torch.tensor(n, requires_grad=True) for n in (A.values, np.float64(0.5)))
    assert torch.autograd.grad((A + shift).sum(), shift) == (16,)
    assert torch.autograd.grad(tensor(A, fill_value=shift).sum(), shift) == (8,)
    assert torch.autograd.gradcheck(lambda w, s: centred(A.with_values(w), s), (weights, shift))
    with pytest.raises(passloom.PassloomError, match="would lose this tensor's gradient"):
        (A + shift).toarray()
    assert type((A.with_values(weights) + 1.5).fill_value) is np.float64


def test_a_number_keeps_its_gradient_where_its_value_would_allow_a_rewrite():
    def losses(p, A):
        refilled, zero = tensor(A, fill_value=p), p - 2
        terms = [A**p, np.sin((A + zero) * U[:, 0]), refilled * U[:, 1], (A + p)[[1, 1]]]
        return sum(each.sum() for each in terms) + (A * A + p).fill_value

    both = passloom.value_and_grad(losses)
    expected = (both(2 + 1e-6, A)[0] - both(2 - 1e-6, A)[0]) / 2e-6
    np.testing.assert_allclose(both(2.0, A)[1], expected, 1e-6)


def test_a_fill_value_that_stays_zero_keeps_the_gradient_sparse():
    size = 10**6
    S = tensor(scipy.sparse.eye_array(size, format="csr"))
    shrunk = grad(lambda p, S, x: (np.maximum(S - p, 0) @ x).sum())
    assert shrunk(0.25, S, np.ones(size)) == -size


def test_a_gradient_keeps_the_order_of_products():
    size = 10**6
    by_factor = grad(lambda U, v: (U @ U.T).sum() + (U @ U.T @ v).sum())
    assert np.all(by_factor(np.ones((size, 2)), np.ones(size)) == 4 * size)


def test_the_backward_pass_reads_the_sums_of_the_forward_one(torch):
    @jit
    def layers(A, U):
        H = A @ U
        return H.reshape(-1), np.tanh(A @ np.square(H)) * (A * (U @ U.T)).sum(axis=1)[:, None]

    factor = torch.tensor(U, requires_grad=True)
    flat, out = layers(A, factor)
    kept = [each.shape for each in out.grad_fn.saved_tensors[2:]]
    assert kept == [(4, 2), (4, 2)]  # The sampled product is not among them.
    (expected,) = torch.autograd.grad(out.sum(), factor, retain_graph=True)
    flat.detach().zero_()
    torch.testing.assert_close(torch.autograd.grad(out.sum(), factor)[0], expected)
    assert torch.autograd.gradcheck(lambda U: layers(A, U)[1], factor)
    assert torch.autograd.gradgradcheck(lambda U: layers(A, U)[1], factor)


def test_the_gradient_is_that_of_the_forward_pass_that_ran(torch):
    random, traces = np.random.default_rng(0), []

    @jit
    def dropout(A, scale, x):
        traces.append(1)
        shift = passloom.fori_loop(0, 2, lambda _, y: A @ y, scale)
        return np.square(A @ x) * (random.random(len(x)) < 0.5) * scale + shift

    for size in 9, 12:
        eye, scale = scipy.sparse.eye_array(size, format="csr"), np.ones(size)
        x = torch.ones(size, dtype=torch.float64, requires_grad=True)
        y = dropout(eye, scale, x)
        eye.data[:], scale[:] = 7, 7
        assert 0 < (y - 1).sum() < size
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * (y - 1))
    assert len(traces) == 2


def test_grad_keeps_the_options_of_a_jit_function():
    kernel = grad(jit(lambda U: np.square(U).sum(), fixed_sizes=2)).kernel(U)
    np.testing.assert_allclose(kernel(U), 2 * U)
    with pytest.raises(passloom.PassloomError):
        kernel(np.ones((4, 3)))
