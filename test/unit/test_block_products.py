"""Products of matrices in blocks, and the formats that their temporaries get."""

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.storage.validation import check_scipy
from support.eager import compile_eagerly


def blocked(height, width, top="dense", listed="compressed"):
    sides = {"i": height, "j": width}
    outer = [f"{name} floordiv {side}" if side > 1 else name for name, side in sides.items()]
    inner = [f", {name} mod {side} : dense" for name, side in sides.items() if side > 1]
    levels = f"{outer[0]} : {top}, {outer[1]} : {listed}{''.join(inner)}"
    return f"tensor<?x?xf64, #sparse_tensor.encoding<{{map = (i, j) -> ({levels})}}>>"


def product_source(a, b, c):
    return f"""
        func.func @f(%A: {a}, %B: {b}) -> {c} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %rows = tensor.dim %A, %c0 : {a}
          %columns = tensor.dim %B, %c1 : {b}
          %blank = tensor.empty(%rows, %columns) : {c}
          %C = linalg.matmul ins(%A, %B : {a}, {b}) outs(%blank : {c}) -> {c}
          return %C : {c}
        }}"""


def messy_blocks(random, shape, block, density=0.2, dtype=float):
    """Unsorted, with some blocks repeated and some zeros in each."""
    counts = random.binomial(shape[1], density, shape[0])
    indices = random.integers(0, shape[1], counts.sum())
    values = random.integers(-2, 3, (len(indices), *block)).astype(dtype)
    arrays = values, indices, np.r_[0, np.cumsum(counts)]
    return scipy.sparse.bsr_array(arrays, shape=(shape[0] * block[0], shape[1] * block[1]))


def stored_positions(matrix):
    ones = type(matrix)((np.ones_like(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return ones.toarray() != 0


@pytest.mark.parametrize(
    ("sides", "result", "threads"),
    [
        ((2, 2, 2), blocked(2, 2), 1),
        ((3, 2, 4), blocked(3, 4), 3),
        ((3, 1, 2), blocked(3, 2, listed="compressed(nonordered)"), 2),
        ((1, 2, 3), blocked(1, 3, top="compressed"), 3),
        ((2, 3, 1), blocked(2, 1), 1),
        ((2, 3, 2), blocked(1, 1), 2),
        ((2, 2, 2), blocked(4, 2), 1),
    ],
)
def test_a_product_of_blocks(sides, result, threads):
    source = product_source(blocked(*sides[:2]), blocked(*sides[1:]), result)
    kernel, random = compile_eagerly(source, threads), np.random.default_rng(0)
    for rows, inner, columns, density in [(8, 9, 70, 0.3), (2, 1, 1, 0), (4, 5, 10_000, 0.001)]:
        A = messy_blocks(random, (rows, inner), sides[:2], density and 0.4)
        B = messy_blocks(random, (inner, columns), sides[1:], density)
        C = kernel(A, B)
        np.testing.assert_array_equal(C.toarray(), A.toarray() @ B.toarray())
        if scipy.sparse.issparse(C) and "nonordered" not in result:
            assert check_scipy(C)
        if result != blocked(4, 2):
            assert C.nnz == np.count_nonzero(stored_positions(A) @ stored_positions(B))


def test_blocks_of_a_huge_dimension_take_no_workspace_of_its_size():
    A = scipy.sparse.bsr_array(np.arange(4.0).reshape(2, 2), blocksize=(2, 2))
    B = scipy.sparse.bsr_array((np.ones((2, 2, 2)), [2**38, 5], [0, 2]), shape=(2, 2**40))
    C = passloom.compile(product_source(*[blocked(2, 2)] * 3))(A, B)
    assert (C.indices.tolist(), C.data.tolist()) == ([5, 2**38], [[[1, 1], [5, 5]]] * 2)


@pytest.mark.parametrize(("fine", "coarse"), [(1, 1), (2, 3), (1, 2)])
def test_a_galerkin_product_converts_no_operand(fine, coarse, caplog):
    random = np.random.default_rng(0)
    A = messy_blocks(random, (40, 40), (fine, fine), 0.1)
    P = messy_blocks(random, (40, 12), (fine, coarse), 0.1)
    result = passloom.einsum("ij,jk,kl->il", P.T, A, P, format="bsr")
    np.testing.assert_array_equal(result.toarray(), P.T.toarray() @ A.toarray() @ P.toarray())
    assert result.blocksize == (coarse, coarse) and check_scipy(result)
    assert "converted" not in caplog.text


@pytest.mark.parametrize(
    ("subscripts", "blocksize"),
    [("ij,kj->ik", (2, 2)), ("ij,ij->ji", (3, 2)), ("ij,ik->jk", (3, 3))],
)
def test_other_formulas_give_the_blocks_of_their_operands(subscripts, blocksize):
    A = messy_blocks(np.random.default_rng(0), (6, 5), (2, 3), 0.4)
    result = passloom.einsum(subscripts, A, passloom.tensor(A), format="bsr")
    np.testing.assert_array_equal(result.toarray(), np.einsum(subscripts, A.toarray(), A.toarray()))
    assert result.blocksize == blocksize


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, complex])
def test_a_snapshot_adds_up_repeated_blocks(dtype):
    A = messy_blocks(np.random.default_rng(0), (6, 4), (2, 3), 0.9)
    A.data = abs(A.data)
    expected, A.data = A.toarray().astype(dtype), A.data.astype(dtype)
    np.testing.assert_array_equal(passloom.tensor(A).toarray(), expected)


@pytest.mark.parametrize(("reassociate", "is_sorted"), [(True, False), (False, True)])
def test_a_temporary_is_sorted_only_if_its_reader_needs_that(reassociate, is_sorted):
    csr = blocked(1, 1)
    source = product_source(csr, csr, csr).replace(
        "return %C",
        f"%D = linalg.matmul ins(%C, %B : {csr}, {csr}) outs(%blank : {csr}) -> {csr} \n return %D",
    )
    kernel = passloom.compile(source, reassociate=reassociate)
    assert ("nonordered" not in kernel.ir("iteration")) == is_sorted
    A = messy_blocks(np.random.default_rng(0), (30, 30), (1, 1))
    result = kernel(A, A)
    np.testing.assert_array_equal(result.toarray(), np.linalg.matrix_power(A.toarray(), 3))
    assert check_scipy(result)
