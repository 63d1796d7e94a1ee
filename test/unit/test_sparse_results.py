"""What the random expressions do not reach: semirings, patterns, limits and large shapes."""

import functools
import logging
import operator
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.eager import compile_eagerly
from support.expressions import Tree, body_text
from support.formats import random_array, tensor_type
from support.kernels import generic, reduction_of_sums, sum_of_products

EXAMPLES = Path(__file__).parents[2] / "examples"


def matrix_type(name, element="f64", width=32):
    return tensor_type([None, None], element, name, width)


def matrices(count, shape=(12, 12), density=0.25):
    random = np.random.default_rng(count)
    return [random_array(random, shape, "f64", "csr", density) for _ in range(count)]


def kernel_of(subscripts, formats, body, blank=True, width=32):
    types = [matrix_type(name, width=width) for name in formats]
    return compile_eagerly(generic(subscripts, types, "f64", body, blank))


def stored(result):
    """Where a SciPy array has entries, zeros among them."""
    coo, mask = result.tocoo(), np.zeros(result.shape, bool)
    mask[coo.coords] = True
    return mask


MIN_PLUS = reduction_of_sums("arith.minimumf", "0x7FF0000000000000")


@pytest.mark.parametrize("result", ["csr", "csr-unordered", "coo", "csc"])
@pytest.mark.parametrize("blank", [True, False])
def test_min_plus_product(result, blank):
    A, B, C = matrices(3)
    paths = np.where((A[:, :, None] != 0) & (B != 0), A[:, :, None] + B, np.inf).min(axis=1)
    expected = paths if blank else np.minimum(paths, np.where(C != 0, C, np.inf))
    found = kernel_of("ij,jk->ik", ["csr", "csr", result], MIN_PLUS, blank)(A, B, C)
    np.testing.assert_array_equal(np.where(stored(found), found.toarray(), np.inf), expected)


SELECT = """
    %kept = sparse_tensor.select %a : f64 { ^bb0(%x: f64):
      %zero = arith.constant 0.0 : f64
      %is = arith.cmpf ogt, %x, %zero : f64
      sparse_tensor.yield %is : i1 }
    %term = arith.mulf %kept, %b : f64
    %r = arith.addf %acc, %term : f64"""


@pytest.mark.parametrize("subscripts", ["ij,ij->ij", "ij,jk->ik"])
def test_select_drops_entries(subscripts):
    A, B = matrices(2, density=0.4)
    found = kernel_of(subscripts, ["csr"] * 3, SELECT)(A, B, A)
    np.testing.assert_array_equal(found.toarray(), np.einsum(subscripts, A * (A > 0), B))
    np.testing.assert_array_equal(stored(found), np.einsum(subscripts, A > 0, B != 0))


def test_a_complement_keeps_what_the_mask_lacks():
    body = "%r = sparse_tensor.binary %a, %b : f64, f64 to f64 overlap={} left=identity right={}"
    A, B = matrices(2, density=0.5)
    found = kernel_of("ij,ij->ij", ["dcsr", "csc", "csr"], body)(A, B, A)
    np.testing.assert_array_equal(found.toarray(), np.where(B != 0, 0, A))
    np.testing.assert_array_equal(stored(found), (A != 0) & (B == 0))


def test_a_body_that_zeros_do_not_annihilate_gives_the_dense_answer():
    (A,) = matrices(1)
    found = kernel_of("ij->ij", ["csr", "coo"], "%r = math.exp %a : f64")(A, A)
    np.testing.assert_allclose(found.toarray(), np.exp(A))


def test_a_reduction_that_cannot_be_regrouped_keeps_the_order_of_its_loops():
    types = [matrix_type("csc"), tensor_type([], "f64")]
    kernel = compile_eagerly(generic("ij->", types, "f64", "%r = arith.subf %a, %acc : f64"))
    (A,) = matrices(1, (4, 6), 0.6)
    assert kernel(A, 1) == functools.reduce(lambda total, a: a - total, A.flat, 1)


def test_an_empty_row_annihilates_a_shared_factor():
    vector = tensor_type([None], "f64")
    types = [vector, matrix_type("csr"), vector]
    kernel = compile_eagerly(generic("i,ij->i", types, "f64", sum_of_products(2, "f64")))
    assert kernel([2, np.nan], [[1, 2], [0, 0]], [0, 0]).tolist() == [6, 0]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_pattern_is_reused_for_new_values(threads):
    A = scipy.sparse.random_array((2000, 2000), density=0.004, format="csr", rng=0)
    pattern = passloom.compile(EXAMPLES / "spgemm.mlir", threads=threads, fallback=False)(A, A)
    A.data[:] = np.random.default_rng(1).random(A.nnz)
    again = passloom.compile(EXAMPLES / "spgemm_reused.mlir", threads=threads, fallback=False)
    found = again(A, A, pattern)
    assert abs(found - A @ A).max() < 1e-12
    np.testing.assert_array_equal(found.indices, pattern.indices)
    assert not np.shares_memory(found.indices, pattern.indices)


def test_the_results_own_entries_can_sample_a_product():
    body = """
        %term = sparse_tensor.unary %acc : f64 to f64 present = { ^bb0(%unused: f64):
          %p = arith.mulf %a, %b : f64
          sparse_tensor.yield %p : f64 } absent = {}
        %r = arith.addf %acc, %term : f64"""
    A, B, C = matrices(3)
    for factors in ("csr", None):
        found = kernel_of("ij,jk->ik", [factors, factors, "csr"], body, blank=False)(A, B, C)
        np.testing.assert_array_equal(found.toarray(), np.where(C != 0, C + A @ B, 0))
        np.testing.assert_array_equal(stored(found), C != 0)


@pytest.mark.parametrize("result", ["csr", None])
@pytest.mark.parametrize("start", [[], ["acc"]])
def test_a_sum_of_ten_operands(start, result):
    tree = functools.reduce(functools.partial(Tree, "+"), [*start, *"abcdefghij"])
    operands = matrices(11, density=0.1)
    formats = [*["csr"] * 9, "csc", result]
    kernel = kernel_of(",".join(["ij"] * 10) + "->ij", formats, body_text(tree, "f64"), False)
    found = kernel(*operands)
    expected = sum(operands[: 10 + len(start)])
    np.testing.assert_array_equal(found.toarray() if result else found, expected)


def test_a_product_of_ten_operands():
    operands = matrices(10, density=0.98)
    kernel = kernel_of(",".join(["ij"] * 10) + "->ij", ["csr"] * 11, sum_of_products(10, "f64"))
    found = kernel(*operands, operands[0]).toarray()
    assert found.any()
    np.testing.assert_array_equal(found, functools.reduce(operator.mul, operands))


@pytest.mark.parametrize(
    ("subscripts", "body"),
    [("ij,jk->ik", sum_of_products(2, "f64")), ("ij,ij->ij", "%r = arith.addf %a, %b : f64")],
)
def test_a_result_too_large_for_its_positions_is_an_error(subscripts, body):
    kernel = kernel_of(subscripts, ["csr"] * 3, body, width=8)
    A, B = np.zeros((2, 30, 30))
    if subscripts == "ij,jk->ik":
        A[:, 0] = B[0] = 1
    else:
        A[:7] = B[7:14] = 1
    with pytest.raises(passloom.PassloomError, match=r"positions .* index width of 8 bits"):
        kernel(A, B, A)
    assert kernel(B, B, B).nnz == np.count_nonzero(B)  # Though the bound on a sum does not fit.


def test_a_transpose_too_large_for_its_coordinates_is_an_error():
    kernel = kernel_of("ij->ji", ["csr", "csr"], "%r = arith.negf %a : f64", width=8)
    tall = np.zeros((300, 2))
    tall[299, 1] = 1
    with pytest.raises(passloom.PassloomError, match=r"coordinates .* index width of 8 bits"):
        kernel(tall, np.zeros((2, 300)))


def test_a_conversion_is_remarked_on(caplog):
    types = [matrix_type("csr"), matrix_type("csc"), matrix_type("csr")]
    source = generic("ij,ij->ij", types, "f64", "%r = arith.subf %a, %b : f64", blank=True)
    A, B = matrices(2)
    with caplog.at_level(logging.WARNING, "passloom"):
        found = passloom.compile(source, fallback=False)(A, B, A)
    assert "operand 1 is converted: the loops need its dimensions in another order" in caplog.text
    np.testing.assert_array_equal(found.toarray(), A - B)


@pytest.mark.parametrize("name", ["coo", "dcsr"])
def test_a_huge_shape_costs_only_its_entries(name):
    size, random = 10**12, np.random.default_rng(0)
    rows, columns = random.integers(size, size=(2, 500))
    A = scipy.sparse.coo_array((np.arange(1.0, 501), (rows, columns)), (size, size))
    kernel = kernel_of("ij,ji->ij", [name, name, "coo"], "%r = arith.subf %a, %b : f64", width=64)
    found = kernel(A, A, A)
    expected = sorted(
        [*zip(rows, columns, A.data, strict=True), *zip(columns, rows, -A.data, strict=True)]
    )
    assert list(zip(*found.coords, found.data, strict=True)) == expected


@pytest.mark.parametrize(("subscripts", "second"), [("ij,kj->ik", "csr"), ("ij,jk->ik", "dcsr")])
def test_no_product_pairs_every_row_with_every_other(subscripts, second):
    size = 1_000_000  # That would take hours.
    shift = scipy.sparse.eye_array(size, k=1, format="csr")
    found = kernel_of(subscripts, ["csr", second, "csr"], sum_of_products(2, "f64"))(
        shift, shift, shift
    )
    assert (found != shift @ (shift.T if "kj" in subscripts else shift)).nnz == 0


def test_long_rows_come_out_sorted():
    A = scipy.sparse.random_array((40, 50), density=0.3, format="csr", rng=0)
    B = scipy.sparse.random_array((50, 700_000), density=0.0002, format="csr", rng=1)
    found = passloom.compile(EXAMPLES / "spgemm.mlir", fallback=False)(A, B)
    expected = (A @ B).sorted_indices()
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data)


@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
def test_a_result_is_what_scipys_constructor_would_make(name):
    (A,) = matrices(1)
    found = kernel_of("ij->ij", [name, name], "%r = arith.negf %a : f64")(A, A)
    expected = getattr(scipy.sparse, f"{name}_array")(-A)
    assert type(found) is type(expected) and found.shape == expected.shape
    assert vars(found).keys() <= vars(expected).keys()
    assert (found != expected).nnz == 0


@pytest.mark.parametrize("source", ["csr", "csc", "coo-unordered", "bsr"])
@pytest.mark.parametrize("target", ["csf", "csf-kij", None])
def test_reshapes(source, target):
    before, after = matrix_type(source), tensor_type([None, 4, None], "f64", target)
    kernel = compile_eagerly(f"""
        func.func @f(%A: {before}, %shape: tensor<3xi32>) -> {after} {{
          %B = tensor.reshape %A(%shape) : ({before}, tensor<3xi32>) -> {after}
          return %B : {after}
        }}""")
    (A,) = matrices(1, (6, 20))
    found = kernel(A, [5, 4, 6])
    np.testing.assert_array_equal(found.toarray() if target else found, A.reshape(5, 4, 6))


@pytest.mark.parametrize(
    ("body", "reference"),
    [
        ("%r = arith.minimumf %a, %k : f64", lambda A: np.minimum(A, 1.5)),
        (
            "%is = arith.cmpf ogt, %a, %k : f64 \n %r = arith.uitofp %is : i1 to f64",
            lambda A: A > 1.5,
        ),
    ],
)
def test_a_threshold_keeps_the_operands_pattern(body, reference):
    (A,) = matrices(1)
    found = kernel_of("ij->ij", ["csr"] * 2, f"%k = arith.constant 1.5 : f64 \n {body}")(A, A)
    np.testing.assert_array_equal(found.toarray(), reference(A))
    np.testing.assert_array_equal(stored(found), A != 0)


def test_a_running_maximum_meets_absent_entries_in_their_place():
    body = """%zero = arith.constant 0.0 : f64
              %sum = arith.addf %acc, %a : f64
              %r = arith.maximumf %sum, %zero : f64"""
    types = [matrix_type("csr"), tensor_type([None], "f64")]
    assert compile_eagerly(generic("ij->i", types, "f64", body))([[0, 3]], [-5]).tolist() == [3]


@pytest.mark.parametrize("subscripts", ["ij,ij->", "ij,ij->j"])
def test_a_greatest_difference_is_linear_in_the_entries(subscripts):
    body = """%d = arith.subf %a, %b : f64
              %r = arith.maximumf %acc, %d : f64"""
    size, rank = 1_000_000, subscripts.endswith("j")  # Visiting every element would take hours.
    types = [matrix_type("csr"), matrix_type("coo"), tensor_type([None] * rank, "f64")]
    diagonal = np.resize([-1.0, 2.0], size)
    A = scipy.sparse.diags_array(diagonal)
    found = compile_eagerly(generic(subscripts, types, "f64", body))(
        2 * A, A, np.full([size] * rank, -9)
    )
    np.testing.assert_array_equal(found, np.maximum(diagonal, 0) if rank else 2)


def test_a_conversion_can_make_another_operand_need_sorting():
    A, B = matrices(2, density=0.5)
    kernel = kernel_of("ij,ij->ij", ["csr-unordered", "csc", None], "%r = arith.mulf %a, %b : f64")
    np.testing.assert_array_equal(kernel(A, B, A), A * B)


def test_a_dense_operand_plus_many_sparse_ones():
    tree = functools.reduce(functools.partial(Tree, "-"), "abcdefgh")
    first, *others = matrices(8)
    kernel = kernel_of(
        ",".join(["ij"] * 8) + "->ij", [None, *["csr"] * 7, None], body_text(tree, "f64")
    )
    np.testing.assert_array_equal(kernel(first, *others, first), first - sum(others))


def test_ops_on_whole_tensors_may_change_the_element_type():
    real, flags, single = (matrix_type("csr", element) for element in ("f64", "i1", "f32"))
    columns = matrix_type("csc", "f32")
    kernel = compile_eagerly(f"""
        func.func @f(%A: {real}, %B: {real}) -> ({flags}, {single}, {columns}) {{
          %greater = arith.cmpf ogt, %A, %B : {real}
          %narrow = arith.truncf %A : {real} to {single}
          %turned = sparse_tensor.convert %A : {real} to {columns}
          return %greater, %narrow, %turned : {flags}, {single}, {columns}
        }}""")
    A, B = matrices(2)
    for found, expected in zip(kernel(A, B), [A > B, *[A.astype(np.float32)] * 2], strict=True):
        np.testing.assert_array_equal(found.toarray(), expected, strict=True)


def test_inserting_into_a_result_leaves_its_operand_alone():
    of = matrix_type("csr")
    kernel = passloom.compile(f"""
        func.func @f(%A: {of}, %x: f64, %i: index) -> {of} {{
          %negated = arith.negf %A : {of}
          %more = tensor.insert %x into %negated[%i, %i] : {of}
          return %more : {of}
        }}""")
    A = scipy.sparse.csr_array(np.diag([1.0, 2, 0]))
    kernel(A, 5, 2)
    assert A.indptr.tolist() == [0, 1, 2, 2]


def test_a_merge_of_more_operands_than_a_case_can_name_is_an_error():
    vector, count = tensor_type([8], "f64", "vector"), 64
    names = [f"%a{number}" for number in range(count)]
    products = (f"%p{n} = arith.mulf %p{n - 1}, %x{n} : f64" for n in range(1, count))
    source = f"""
    func.func @f({", ".join(f"{name}: {vector}" for name in names)}) -> {vector} {{
      %empty = tensor.empty() : {vector}
      %r = linalg.map ins({", ".join(names)} : {", ".join([vector] * count)})
          outs(%empty : {vector})
          (%p0: f64, {", ".join(f"%x{n}: f64" for n in range(1, count))}, %out: f64) {{
        {" ".join(products)}
        linalg.yield %p{count - 1} : f64
      }}
      return %r : {vector}
    }}"""
    with pytest.raises(passloom.PassloomError, match="cannot merge 64 sparse operands"):
        passloom.Pipeline("loom-sparsify").run(source)


@pytest.mark.parametrize(
    ("divisor", "stored"),
    [
        ("complex.constant [0.0, 2.0] : TYPE", 1),
        ("complex.create %two, %two : TYPE", 1),
        ("complex.constant [0.0, 0.0] : TYPE", 4),
    ],
)
def test_a_complex_quotient_by_a_constant_stays_sparse(divisor, stored):
    of = tensor_type([None], "complex<f64>", "vector")
    body = f"""%two = arith.constant 2.0 : f64
               %d = {divisor}
               %r = complex.div %a, %d : TYPE"""
    x = np.array([0, 8 + 4j, 0, 0])
    result = passloom.compile(generic("i->i", [of, of], "complex<f64>", body, blank=True))(x, x)
    assert result.nnz == stored
    if stored == 1:
        assert np.allclose(result.toarray(), x / (2 + 2j if "create" in divisor else 2j))


def test_a_quotient_by_a_tensor_of_one_constant_stays_sparse():
    of = tensor_type([4], "f64", "vector")
    result = passloom.compile(f"""
        func.func @f(%x: {of}) -> {of} {{
          %fours = arith.constant dense<4.0> : tensor<4xf64>
          %empty = tensor.empty() : {of}
          %r = linalg.div ins(%x, %fours : {of}, tensor<4xf64>) outs(%empty : {of}) -> {of}
          return %r : {of}
        }}""")([0, 8, 0, 0])
    assert (result.nnz, result.toarray().tolist()) == (1, [0, 2, 0, 0])
