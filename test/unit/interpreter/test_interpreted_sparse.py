"""linalg on sparse tensors: against NumPy, and against what the passes make of it."""

import numpy as np
import pytest

from passloom.check.interpreter import AbortError, LimitError
from passloom.check.interpreter.dialects.skipping import Skipper
from passloom.check.values import SparseValue
from support.expressions import body_text, evaluate, random_tree
from support.formats import FORMATS, MATRICES, UNORDERED, random_array, rank_of, tensor_type
from support.interpreting import densely, program
from support.kernels import generic, reduction_of_sums, sum_of_products

SPARSIFY = "loom-sparsify{fallback=false threads=2 grain=1}"
STAGES = (SPARSIFY, f"{SPARSIFY},loom-space-collapse,loom-iteration-to-scf,loom-specifier-to-llvm")
INPUTS = [None, *MATRICES, *UNORDERED]
RESULTS = [None, None, "csr", "csc", "dcsr", "coo", "coo-aos", "loose", "rows", "bsr"]
SIZES = {"i": 4, "j": 8, "k": 4}


def draw(random, options):
    return options[random.integers(len(options))]


def random_kernel(random):
    """Its source, its arguments, and its result by NumPy."""
    subscripts = draw(random, ["ij,ij->ij", "ij,ji,ij->ij", "ij,jk->ik", "ij,ik,kj->ij", "ij,j->i"])
    element, terms = draw(random, ["f32", "i8", "i64"]), subscripts.replace("->", ",").split(",")
    names = [draw(random, INPUTS) if len(term) == 2 else None for term in terms[:-1]]
    names.append(draw(random, RESULTS) if len(terms[-1]) == 2 else None)
    arrays = [
        random_array(random, [SIZES[loop] for loop in term], element, name, 0.4)
        for term, name in zip(terms, names, strict=True)
    ]
    is_blank = names[-1] is not None and random.random() < 0.7
    initial = arrays[-1] * (not is_blank)
    if set("".join(terms)) == set(terms[-1]):
        leaves = [*"abc"[: len(terms) - 1], *["acc"] * (not is_blank and random.random() < 0.5)]
        tree = random_tree(random, leaves, element)
        aligned = [
            each if term == "ij" else each.T for each, term in zip(arrays, terms, strict=True)
        ]
        body = body_text(tree, element)
        expected = evaluate(tree, dict(zip("abc", aligned[:-1], strict=False), acc=initial))
    else:
        body = sum_of_products(len(terms) - 1, element)
        expected = initial + np.einsum(subscripts, *arrays[:-1])
    types = [tensor_type([None] * len(t), element, n) for t, n in zip(terms, names, strict=True)]
    return generic(subscripts, types, element, body, is_blank), arrays, expected


def result_of(source, arguments, passes=""):
    return program(source, passes).run("kernel", arguments).results[0]


def stored(value):
    if not isinstance(value, SparseValue):
        return value.tolist()
    return sorted(zip(value.coordinates.tolist(), value.values.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_random_kernels_at_every_stage(seed):
    source, arguments, expected = random_kernel(np.random.default_rng(seed))
    result = result_of(source, arguments)
    np.testing.assert_array_equal(densely(result), expected, strict=True)
    for passes in STAGES:
        np.testing.assert_array_equal(densely(result_of(source, arguments, passes)), expected)


@pytest.mark.parametrize("seed", range(24, 64))
def test_skipping_iterations_changes_nothing(seed, monkeypatch):
    source, arguments, _ = random_kernel(np.random.default_rng(seed))
    kernel = program(source)
    (quickly,) = kernel.run("kernel", arguments).results
    monkeypatch.setattr(Skipper, "points", lambda self: np.ndindex(*self._sizes))
    monkeypatch.setattr(Skipper, "finish", lambda self: None)
    (slowly,) = kernel.run("kernel", arguments).results
    assert stored(quickly) == stored(slowly)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_holds_its_entries(name):
    array = random_array(np.random.default_rng(0), [4] * rank_of(name), "f32", name)
    of = tensor_type([None] * array.ndim, "f32", name, 8)
    identity = f"func.func @kernel(%A: {of}) -> {of} {{ return %A : {of} }}"
    np.testing.assert_array_equal(result_of(identity, [array]).toarray(), array, strict=True)


def matrices(*names, element="f64"):
    return [tensor_type([None, None], element, name) for name in names]


def test_absent_entries_annihilate_products_and_stored_zeros_do_not():
    body = "%n = arith.negf %a : TYPE \n %r = arith.mulf %n, %b : TYPE"
    source = generic("ij,ij->ij", matrices("csr", None, "csr"), "f64", body, blank=True)
    A = SparseValue((1, 3), np.array([[0, 0], [0, 1]]), np.array([2.0, 0.0]))
    result = result_of(source, [A, np.full((1, 3), np.inf), A])
    assert result.coordinates.tolist() == [[0, 0], [0, 1]]
    np.testing.assert_equal(result.values, [-np.inf, np.nan])


def test_arith_on_whole_sparse_tensors():
    (of,) = matrices("csr")
    source = f"""func.func @kernel(%A: {of}, %B: {of}) -> {of} {{
      %product = arith.mulf %A, %B : {of}
      %difference = arith.subf %product, %A : {of}
      return %difference : {of}
    }}"""
    arguments = [[[2.0, 0, 3, 0]], [[1, np.inf, 0, 0]]]
    for passes in "", f"loom-elementwise-to-linalg,{SPARSIFY}":
        assert stored(result_of(source, arguments, passes)) == [([0, 0], 0), ([0, 2], -3)]


def test_a_masked_sum_keeps_the_whole_mask():
    source = generic("ij,ik,kj->ij", matrices(*["csr"] * 4), "f64", sum_of_products(3, "f64"), True)
    mask, A = np.ones((2, 2)), np.diag([2.0, 3.0])
    for passes in "", SPARSIFY:
        assert result_of(source, [mask, A, A, A], passes).values.tolist() == [4, 0, 0, 9]


@pytest.mark.parametrize("result", [None, "csr"])
def test_a_semiring_reduction_starts_from_its_identity(result):
    body = reduction_of_sums("arith.minimumf", "0x7FF0000000000000")
    source = generic("ij,jk->ik", matrices("csr", "csr", result), "f64", body, blank=True)
    A = np.array([[1.0, 5.0], [0.0, 2.0]])
    expected = [[2, 6], [0 if result else np.inf, 4]]
    for passes in "", SPARSIFY:
        assert densely(result_of(source, [A, A, A], passes)).tolist() == expected


def test_a_huge_shape_costs_only_its_entries():
    source = generic("ij,jk->ik", matrices(*["dcsr"] * 3), "f64", sum_of_products(2, "f64"), True)
    last = 2**40 - 1
    A = SparseValue((last + 1,) * 2, np.array([[0, last], [last, 5]]), np.array([2.0, 3.0]))
    assert stored(result_of(source, [A, A, A])) == [([0, 5], 6)]
    with pytest.raises(LimitError):
        program(source.replace("arith.mulf", "math.powf")).run("kernel", [A] * 3, step_limit=1000)


def test_a_result_that_outgrows_its_index_width_aborts():
    types = [tensor_type([None, None], "f64"), tensor_type([None, None], "f64", "csr", 8)]
    source = generic("ij->ij", types, "f64", "%r = arith.negf %a : TYPE", blank=True)
    for passes in "", SPARSIFY:
        with pytest.raises(AbortError, match="positions of a sparse tensor do not fit"):
            result_of(source, [np.ones((16, 16)), np.zeros((16, 16))], passes)


def test_upstreams_sparsifier_gives_the_same_product():
    """Its loops insert through a workspace, and its codegen grows and sorts buffers."""
    (of,) = matrices("csr")
    source = generic("ij,jk->ik", matrices(*["csr"] * 3), "f64", sum_of_products(2, "f64"), True)
    source = (
        source.replace("func.func", "func.func private", 1)
        + f"""
    func.func @main(%dense: tensor<8x8xf64>) -> tensor<8x8xf64> {{
      %A = sparse_tensor.convert %dense : tensor<8x8xf64> to {of}
      %square = func.call @kernel(%A, %A, %A) : ({of}, {of}, {of}) -> {of}
      %static = tensor.cast %square : {of} to {of.replace("?", "8")}
      %result = sparse_tensor.convert %static : {of.replace("?", "8")} to tensor<8x8xf64>
      return %result : tensor<8x8xf64>
    }}"""
    )
    A = random_array(np.random.default_rng(0), (8, 8), "f64", "csr")
    loops = (
        "sparse-reinterpret-map,sparsification,func.func(stage-sparse-ops),"
        "lower-sparse-ops-to-foreach{enable-runtime-library=0},"
        "func.func(lower-sparse-foreach-to-scf)"
    )
    for passes in loops, f"{loops},sparse-tensor-codegen":
        np.testing.assert_array_equal(program(source, passes).run("main", [A]).results[0], A @ A)
