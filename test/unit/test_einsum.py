"""`passloom.einsum`: its notation, operands, results, caches and errors."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import einsum
from passloom.array import blas, calls, kernels
from passloom.array import einsum as front
from passloom.array.graph import formats

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, 4, 5, 0], [0, 6, 0, 0]])
A = scipy.sparse.csr_array(DENSE)
X = np.arange(1.0, 5.0)


def dense(operand):
    return operand.toarray() if hasattr(operand, "toarray") else operand


def assert_like_numpy(subscripts, *operands):
    actual, expected = einsum(subscripts, *operands), np.einsum(subscripts, *map(dense, operands))
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)


def random_matrix(size, seed=0):
    return scipy.sparse.random_array((size, size), density=5 / size, format="csr", rng=seed)


@pytest.mark.parametrize(
    ("subscripts", "operands"),
    [
        ("ij,j", [A, X]),
        (" i j , j -> i ", [A, list(X)]),
        ("aB", [A]),
        ("ij->", [A]),
        ("ii", [A]),
        ("ii->i", [A.tocoo()]),
        ("ii,ij->j", [DENSE, A]),
        ("...j,j", [A, X]),
        ("...ij,...j->...i", [A, np.arange(24.0).reshape(2, 3, 4)]),
        ("ij,ij->ij", [A, X[:, None]]),
        ("ij,ij->ij", [A[:1], DENSE]),
        (",ij", [2, A]),
        (",", [2.5, np.float32(2)]),
    ],
)
def test_notation(subscripts, operands):
    assert_like_numpy(subscripts, *operands)


@pytest.mark.parametrize(
    ("left", "right"),
    [("?", "?"), ("?", "i1"), ("u1", "u1"), ("u1", "i1"), ("u8", "i8"), ("u4", "f4"), ("c8", "f8")],
)
def test_promotion(left, right):
    assert_like_numpy("ij,j", (-A).astype("i8").astype(left), np.array([-1, 0, 1, 0]).astype(right))


def test_halves_are_summed_as_singles():
    assert einsum("i->", np.ones(5000, np.float16)) == np.float16(5000)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_an_operand_is_not_converted(format, index):
    matrix = scipy.sparse.random_array((400, 400), density=0.5, format="csr", dtype="f4", rng=0)
    matrix = matrix.tobsr((2, 2)) if format == "bsr" else matrix.asformat(format)
    if format == "coo":
        matrix.coords = tuple(each.astype(index) for each in matrix.coords)
    else:
        matrix.sort_indices()
        matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    x, snapshot = np.ones(400), passloom.tensor(matrix)
    expected = einsum("ij,j", matrix, x)
    einsum("ij,j", passloom.tensor(matrix), x)  # A tensor has a kernel of its own to compile.
    tracemalloc.start()
    try:
        results = [einsum("ij,j", each, x) for each in (matrix, snapshot)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Validation takes a few bools for each entry, but less than any copy of the indices.
    assert peak < (5 if format == "coo" else 3) * matrix.nnz
    np.testing.assert_array_equal(results, [expected] * 2)


@pytest.mark.parametrize("block", [(1, 1), (2, 1), (1, 4)])
def test_blocks_one_element_wide(block):
    assert_like_numpy("ij,j", A.tobsr(block), X)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dcsr", "csf"])
def test_a_sparse_result(format):
    result = einsum("ij,jk", A, A, format=format)
    np.testing.assert_array_equal(result.toarray(), DENSE @ DENSE)
    assert result.nnz == (A @ A).nnz
    if format in ("dcsr", "csf"):
        assert type(result) is passloom.Tensor
        assert_like_numpy("ij,j", result, X)
    else:
        assert type(result) is getattr(scipy.sparse, f"{format}_array")
        assert (result.row if format == "coo" else result.indices).dtype == np.int32


def test_a_remark_names_the_call_and_its_operand(caplog):
    assert_like_numpy("z,xy,yx->", X, A, A)
    assert "<z,xy,yx->>" in caplog.text and "einsum: operand 2 is converted" in caplog.text
    assert "linalg" not in caplog.text


def test_a_pattern_whose_last_index_is_not_the_innermost_loop():
    cube, mask = np.stack([DENSE, 2 * DENSE]), np.array([1.0, 0, 1, 1])
    found = einsum("lij->i", scipy.sparse.coo_array(cube), pattern=scipy.sparse.coo_array(mask))
    np.testing.assert_array_equal(found.toarray(), cube.sum(axis=(0, 2)) * mask)


def test_indices_are_sorted_unless_that_is_waived():
    B = random_matrix(200)
    assert einsum("ij,jk", B, B, format="csr").has_sorted_indices
    unsorted = einsum("ij,jk", B, B, format="csr", sorted_indices=False)
    np.testing.assert_allclose(unsorted.toarray(), (B @ B).toarray())


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr"])
def test_a_pattern_is_kept_exactly(format):
    B, C, pattern = random_matrix(50, 1), random_matrix(50, 2), random_matrix(50, 3)
    pattern = pattern.tobsr((2, 5)) if format == "bsr" else pattern.asformat(format)
    pattern.sum_duplicates()
    pattern.data[:] = 1
    mask = pattern.toarray() != 0
    pattern.data[::2] = 0
    result = einsum("ij,jk", B, C, pattern=pattern)
    assert result.format == format
    np.testing.assert_array_equal(result.tocoo().coords, pattern.tocoo().coords)
    np.testing.assert_allclose(result.toarray(), (B @ C).toarray() * mask)


@pytest.mark.parametrize("subscripts", ["ij->ij", "ij,jk->ij"])
def test_a_pattern_is_kept_where_an_operand_has_no_entry(subscripts):
    operands, pattern = [random_matrix(50, 1), np.ones((50, 2))], random_matrix(50, 3)
    operands = operands[: subscripts.count(",") + 1]
    result = einsum(subscripts, *operands, pattern=pattern)
    np.testing.assert_array_equal(result.tocoo().coords, pattern.tocoo().coords)
    expected = len(operands) * operands[0].toarray() * (pattern.toarray() != 0)
    np.testing.assert_allclose(result.toarray(), expected)


def test_a_pattern_is_kept_on_a_diagonal_and_draws_no_remark(caplog):
    B, U, everywhere = random_matrix(50), np.ones((50, 2)), scipy.sparse.coo_array(np.ones(50))
    np.testing.assert_array_equal(einsum("ii->i", B, pattern=everywhere).data, B.diagonal())
    assert (einsum("ik,jk", U, U, pattern=B).data == 2).all() and not caplog.records


def test_a_pattern_spares_the_dense_product():
    U, V = np.ones((10**6, 2)), np.ones((10**6, 3))
    pattern = scipy.sparse.eye_array(10**6, format="csr", dtype=bool)
    assert np.all(einsum("ik,jk,il,jl->ij", U, U, V, V, pattern=pattern).data == 6)


def test_nothing_huge_is_densified():
    size = 10**12
    corner = scipy.sparse.coo_array(([2.0, 3.0], ([0, size - 1], [5, size - 1])), (size, size))
    assert einsum("ii", corner) == 3
    assert einsum("ij,jk->", corner, corner) == 9
    diagonal = einsum("ii->i", corner, format="coo")
    assert (diagonal.coords[0].tolist(), diagonal.data.tolist()) == ([size - 1], [3])


def test_a_chain_never_forms_the_product_of_its_matrices():
    size = 10**6
    column = scipy.sparse.csr_array((np.ones(size), (range(size), [0] * size)), (size, size))
    row, x = column.T.tocsr(), np.ones(size)
    assert np.all(einsum("ij,jk,k->i", column, row, x) == size)
    x[5] = -np.inf
    assert np.all(einsum("ij,jk,k->i", column, row, x) == -np.inf)


@pytest.mark.parametrize("size", [3, 1000])
def test_an_absent_entry_annihilates_in_any_plan(size):
    B = scipy.sparse.coo_array(([np.inf, 1], ([0, 1], [1, 0])), shape=(size, size))
    C = scipy.sparse.coo_array(([1.0] * 4, ([0, 0, 2, 2], [0, 2, 0, 2])), shape=(size, size))
    x = scipy.sparse.coo_array(([1.0, 1], ([0, 2],)), shape=(size,))
    assert einsum("ij,jk,k->i", B, C, x)[:3].tolist() == [0, 2, 0]


def test_a_factor_that_terms_share_multiplies_each():
    rows = scipy.sparse.csr_array(([2.0, 1, 2, -1, 2, 0], [0, 1] * 3, [0, 2, 4, 6, 6]))
    for each in rows, rows.tocsc():
        found = einsum("ij,i->i", each, np.full(4, np.inf))
        np.testing.assert_array_equal(found, [np.inf, np.nan, np.nan, 0])


def test_finite_data_needs_only_the_quick_kernel(monkeypatch):
    monkeypatch.delattr(calls.Call, "avoiding")
    assert_like_numpy("ij,jk,k", A, A, X)


def test_a_dense_result_that_no_memory_holds_suggests_a_format():
    corner = scipy.sparse.coo_array(([2.0], ([0], [0])), (10**9, 10**9))
    with pytest.raises(MemoryError, match=r'Its result is dense; .* format="coo"'):
        einsum("ij,ij->ij", corner, corner)
    assert einsum("ij,ij->ij", corner, corner, format="coo").data.tolist() == [4]


def test_a_result_that_outgrows_its_indices_gets_wide_ones(monkeypatch):
    monkeypatch.setattr(formats, "NARROW", 8)
    ones = scipy.sparse.coo_array(np.ones(20))
    result = einsum("p,q", ones, ones, format="csr")
    assert (result.nnz, result.indptr.dtype) == (400, np.int64)


def test_other_sizes_share_a_kernel():
    einsum("ij,jk", A, DENSE)
    compiled = kernels.shared_kernel.cache_info().misses
    for size in (7, 50, 300):
        B, C = random_matrix(size), np.ones((size, size // 3))
        np.testing.assert_allclose(einsum("ij,jk", B, C), B @ C)
    assert kernels.shared_kernel.cache_info().misses == compiled


def test_a_repeated_call_plans_nothing(monkeypatch):
    einsum("ij,jk,k", A, A, X)
    monkeypatch.delattr(calls, "plan")
    assert_like_numpy("ij,jk,k", A * 2, A.copy(), X + 1)


def broken():
    matrix = A.copy()
    matrix.indices[0] = 9
    return matrix


def truncated():
    matrix = A.tocoo()
    matrix.data = matrix.data[1:]
    return matrix


@pytest.mark.parametrize(
    ("arguments", "options", "complaint"),
    [
        ([A, [0, 1]], {}, "the subscripts must be a string"),
        (["ij,j", A], {}, r"subscripts for 2 operand\(s\), but got 1"),
        ([""], {}, "but got 0"),
        (["ij,j1", A, X], {}, "operand 1: the subscripts 'j1' contain '1'"),
        (["...i...", A], {}, "operand 0: .* one '...'"),
        (["ij->i->j", A], {}, "the result: .* contain '-'"),
        (["ij,jk", A, X], {}, r"operand 1: the subscripts 'jk' do not fit shape \(4,\)"),
        (["i", A], {}, "operand 0: the subscripts 'i' do not fit"),
        (["ij->k", A], {}, "no operand has the subscript 'k'"),
        (["ij->ii", A], {}, "'i' is repeated"),
        (["...j->j", A], {}, "the result: it needs '...'"),
        (["ii", A[:1]], {}, "operand 0: 'i' is repeated on axes of unequal size"),
        (["ij,j", A, X[1:]], {}, r"operand 1: axis 0 \('j'\) has size 3, but operand 0 gives"),
        (["...,...", A, X[1:]], {}, r"operand 1: axis 0 \('...'\)"),
        (["ij,j", A, list("abcd")], {}, "operand 1: expected numbers"),
        (["ij,", A, None], {}, "operand 1: expected numbers, got NoneType"),
        (["ij", [[1], [1, 2]]], {}, "operand 0: cannot read it as an array"),
        (["i", X.astype(np.longdouble)], {}, "operand 0: dtype .* is not supported"),
        (["j,ij", X, broken()], {}, r"operand 1: indices\[0\] is 9"),
        (["ij", truncated()], {}, "operand 0: it is not a valid coo array"),
        (["ij", A], {"format": "dok"}, "unknown format 'dok'"),
        (["ij", A], {"format": ["csr"]}, "unknown format"),
        (["ij->i", A], {"format": "csr"}, "1 dimension"),
        (["ij->", A], {"format": "coo"}, "0 dimension"),
        (["ij", scipy.sparse.coo_array((2**32, 2**32))], {}, "no ndarray has shape .* format="),
        (["ij", A], {"sorted_indices": False}, "needs a sparse result"),
        (["ij", A], {"pattern": DENSE}, "pattern: it must be a sparse array"),
        (["ij", A], {"pattern": A[:2]}, r"pattern: it has shape \(2, 4\)"),
        (["ij", A], {"pattern": A, "format": "csc"}, "pattern: the result takes its format"),
        (["ij", A], {"pattern": broken()}, r"pattern: indices\[0\] is 9"),
        (["ij,j", A, X], {"out": np.zeros(3)}, r"out: it has shape \(3,\), but the result"),
        (["ij,j", A, X], {"out": np.zeros(4, "f4")}, "out: .* not allow float64 to become float32"),
        (["ij,j", A, X], {"out": np.broadcast_to(0.0, 4)}, "out: it is read-only"),
        (["ij,j", A, X], {"out": [0.0] * 4}, "out: it must be a dense array"),
        (["ij", A], {"out": DENSE, "format": "csr"}, "out: it takes a dense result"),
        (["ij,j", A, X], {"dtype": "f4"}, "operand 0: casting='safe' does not allow"),
        (["ij", passloom.tensor(A, fill_value=1)], {}, "operand 0: einsum needs a fill value of"),
        (["ij", A], {"threads": 0}, "threads must be"),
        (["ij", A], {"threads": [1]}, "threads must be"),
    ],
)
def test_misuse(arguments, options, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        einsum(*arguments, **options)


def test_out_is_written_in_place():
    B, U = random_matrix(300), np.ones((300, 40))
    for subscripts, operands in ("ij,jk->ik", [B, U]), ("ij,ij->ij", [U, U]):
        out = np.full((300, 40), np.nan)
        assert einsum(subscripts, *operands, out=out, optimize=True) is out
        np.testing.assert_allclose(out, np.einsum(subscripts, *map(dense, operands)))
        (call,) = (
            front._staged((subscripts, 2, None, True, False, None, "safe"), None)
            .writing(out.dtype)
            ._calls.values()
        )
        text = call.kernel.ir("loops")
        assert "memref.alloc" not in text and "memref.copy" not in text


def test_out_may_overlap_an_operand_or_have_gaps():
    x, wide = X.copy(), np.zeros(8)
    einsum("ij,j", A, x, out=x)
    einsum("ij,j", A, X, out=wide[::2])
    shared = X.copy()
    einsum("ij,j", A, passloom.tensor(shared, copy=False), out=shared)
    np.testing.assert_array_equal([x, wide[::2], shared], [DENSE @ X] * 3)
    assert einsum("ij->", A, out=np.zeros(())) == DENSE.sum()


def test_out_has_the_inf_and_nan_of_the_terms():
    rows = scipy.sparse.csr_array([[2.0, 1], [2, -1]])
    found = einsum("ij,i->i", rows, np.full(2, np.inf), out=np.empty(2))
    np.testing.assert_array_equal(found, [np.inf, np.nan])


def test_dtype_is_that_of_the_sums():
    small = (A * 20).astype(np.int8)
    found = einsum("ij,ij->i", small, small, dtype=np.int32)
    np.testing.assert_array_equal(found, (400 * DENSE**2).sum(1).astype(np.int32), strict=True)
    assert einsum("ij,j", A, X, dtype="f4", casting="same_kind").dtype == np.float32


def test_a_tensor_keeps_the_form_that_a_product_needs(caplog):
    B, C = random_matrix(60, 1), random_matrix(60, 2)
    kept = passloom.tensor(C)
    for _ in range(2):
        product = einsum("ij,kj->ik", passloom.tensor(B), kept, format="csr")
        np.testing.assert_allclose(product.toarray(), (B @ C.T).toarray())
    assert not caplog.records and len(kept._converted) == 2
    doubled = einsum(
        "ij,kj->ik", passloom.tensor(B), kept.with_values(2 * kept.values), format="csr"
    )
    np.testing.assert_allclose(doubled.toarray(), 2 * product.toarray())


@pytest.mark.parametrize("subscripts", ["ij,jk->ki", "bij,bkj->ibk", "ij,jk,kl->il"])
def test_a_large_dense_product_goes_to_blas(subscripts, monkeypatch):
    random, multiply, shapes = np.random.default_rng(0), blas._multiply, []
    monkeypatch.setattr(blas, "_multiply", lambda a, *rest: shapes.append(a) or multiply(a, *rest))
    sizes = {"b": 2, "i": 90, "j": 80, "k": 70, "l": 60}
    terms = subscripts.split("->")[0].split(",")
    operands = [random.random([sizes[label] for label in term]) for term in terms]
    if len(terms) == 3:
        operands[0] = scipy.sparse.csr_array(operands[0] * (operands[0] < 0.1))
    expected = np.einsum(subscripts, *map(dense, operands), optimize=True)
    np.testing.assert_allclose(einsum(subscripts, *operands), expected)
    assert shapes
    if len(terms) == 2:
        np.testing.assert_allclose(einsum(subscripts, *operands, out=expected * 0), expected)
