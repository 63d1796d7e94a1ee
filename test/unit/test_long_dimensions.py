"""Memory and work follow the entries, however long a dimension or a row is."""

import contextlib
import functools

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.check.interpreter import LimitError
from passloom.check.values import SparseValue
from support.eager import compile_eagerly
from support.formats import random_array, tensor_type
from support.interpreting import program
from support.kernels import generic, sum_of_products
from support.subscripts import Case

# No allocation for each of these coordinates can succeed.
HUGE, SIZE = 2**44, 24


@functools.cache
def ids(label):
    """Whole blocks of four coordinates stay together."""
    blocks = np.sort(np.random.default_rng(ord(label)).choice(HUGE // 4, SIZE // 4, replace=False))
    return (blocks[:, None] * 4 + np.arange(4)).ravel()


def stretched(array, labels, long):
    at = np.nonzero(array)
    moved = [
        ids(label)[each] if label in long else each for label, each in zip(labels, at, strict=True)
    ]
    shape = [HUGE if label in long else SIZE for label in labels]
    return scipy.sparse.coo_array((array[at], tuple(moved)), shape)


def assert_same(found, expected):
    if isinstance(found, np.ndarray):
        np.testing.assert_array_equal(found, expected.toarray())
        return
    assert found.shape == expected.shape
    assert entries(found) == entries(expected)


def entries(array):
    coo = array.tocoo()
    listed = zip(*(each.tolist() for each in (*coo.coords, coo.data)), strict=True)
    return sorted(each for each in listed if each[-1])


def operands(terms, formats):
    random = np.random.default_rng(len(formats))
    return [
        random_array(random, [SIZE] * len(term), "f64", name, 0.3 ** (len(term) - 1))
        for term, name in zip(terms, formats, strict=True)
    ]


def source_of(subscripts, formats, blank=True, body=None):
    terms = subscripts.replace("->", ",").split(",")
    types = [
        tensor_type([None] * len(term), "f64", name, 64)
        for term, name in zip(terms, formats, strict=True)
    ]
    return generic(subscripts, types, "f64", body or sum_of_products(len(terms) - 1, "f64"), blank)


@pytest.mark.parametrize(
    ("subscripts", "formats", "long", "blank"),
    [
        ("ij,jk->ik", "csr csr csr", "k", True),
        ("ij,jk->ik", "csr loose csr-unordered", "k", False),
        ("ij,jk->ik", "batch batch csr", "k", True),
        ("ijk->ik", "batch2 csr", "k", True),
        ("ij,jk->ik", "dcsr coo-aos coo-aos", "ijk", False),
        ("ij,kj->ik", "csr csr csr", "j", True),
        ("ij,kj->ik", "csr coo -", "j", True),
        ("ij,kj->ik", "bsr csr dcsr", "j", True),
        ("ji,jk,ik->ik", "csr dcsr dcsr coo", "ik", True),
        ("ij,jk,ik->ik", "coo coo-unordered coo coo", "ijk", True),
        ("ij->ji", "csr dcsr", "j", True),
        ("ijk->ik", "csf csr", "jk", True),
        ("ijk->kj", "coo3 coo", "ijk", True),
    ],
)
def test_kernels(subscripts, formats, long, blank):
    terms = subscripts.replace("->", ",").split(",")
    formats = [None if each == "-" else each for each in formats.split()]
    *inputs, start = arrays = operands(terms, formats)
    given = [stretched(*each, long) for each in zip(arrays, terms, strict=True)]
    expected = np.einsum(subscripts, *inputs) + (0 if blank else start)
    source = source_of(subscripts, formats, blank)
    found = compile_eagerly(source)(*given)
    assert_same(found, stretched(expected, terms[-1], long))


@pytest.mark.parametrize(
    ("subscripts", "has_pattern"),
    [("ij->j", False), ("ij,jk,kl->il", False), ("ij,kj->ik", True), ("ij,jj->j", False)],
)
def test_einsum(subscripts, has_pattern):
    *terms, output = subscripts.replace("->", ",").split(",")
    *inputs, mask = operands([*terms, output], ["coo"] * (len(terms) + 1))
    given = [stretched(*each, "ijkl") for each in zip(inputs, terms, strict=True)]
    expected, options = np.einsum(subscripts, *inputs), {"format": "coo"}
    if has_pattern:
        expected, options = expected * (mask != 0), {"pattern": stretched(mask, output, "ijkl")}
    found = passloom.einsum(subscripts, *given, threads=1, **options)
    assert_same(found, stretched(expected, output, "ijkl"))


def test_a_body_sees_the_coordinates_that_were_given():
    body = """%j = linalg.index 1 : index
              %whole = arith.index_cast %j : index to i64
              %real = arith.sitofp %whole : i64 to f64
              %p = arith.mulf %a, %real : f64
              %r = arith.addf %acc, %p : f64"""
    A = scipy.sparse.coo_array(([2.0, 3, 4], ([0, 0, 1], [7, 2**40, 2**40])), (2, HUGE))
    kernel = passloom.compile(source_of("ij->j", ["csr", "vector"], body=body), threads=1)
    found = kernel(A, scipy.sparse.coo_array((HUGE,)))
    assert entries(found) == [(7, 14), (2**40, 7 * 2**40)]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_convolution_into_a_sparse_result(is_transposed):
    maps, shift = ("i; j; i + j", 1) if is_transposed else ("i + j; j; i", -1)
    source = Case(maps, ("vector", None, "vector"), is_blank=True).source()
    kernel, weights = passloom.compile(source, threads=1), np.array([1.0, 10, 100])
    for size in (12, HUGE):
        at = np.array([2, 3, size - 3])
        x = scipy.sparse.coo_array(([1.0, 2, 3], (at,)), (size,))
        places = (at[:, None] + shift * np.arange(3)).ravel()
        expected = scipy.sparse.coo_array(
            (np.outer(x.data, weights).ravel(), (places,)), (size + 2 * shift,)
        )
        expected.sum_duplicates()
        assert_same(kernel(x, weights, expected), expected)


def test_a_bundle_renumbers_too(tmp_path):
    A, B, _ = operands(["ij"] * 3, ["csr"] * 3)
    passloom.compile(source_of("ij,jk->ik", ["csr"] * 3), threads=1).export(tmp_path / "bundle")
    wide = stretched(B, "jk", "k")
    found = passloom.load_kernel(tmp_path / "bundle")(A, wide, wide)
    assert_same(found, stretched(A @ B, "ik", "k"))


POWERS = """
!CSR = {csr}
!COO = {coo}
func.func @kernel(%A: !CSR, %B: !COO, %steps: index) -> !CSR {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %A, %c0 : !CSR
  %columns = tensor.dim %A, %c1 : !CSR
  %last = scf.for %step = %c0 to %steps step %c1 iter_args(%F = %A) -> !CSR {{
    %empty = tensor.empty(%rows, %columns) : !CSR
    %next = linalg.matmul ins(%F, %B : !CSR, !COO) outs(%empty : !CSR) -> !CSR
    scf.yield %next : !CSR
  }}
  return %last : !CSR
}}""".format(**{name: tensor_type([None] * 2, "f64", name) for name in ("csr", "coo")})


def test_a_product_in_a_loop():
    (A, B), kernel = operands(["ij"] * 2, ["csr"] * 2), passloom.compile(POWERS, threads=1)
    for long in ("", "j"):
        found = kernel(stretched(A, "ij", long), stretched(B, "jj", long), 3)
        assert_same(found, stretched(A @ B @ B @ B, "ij", long))


def steps_of(source, passes, arguments):
    """How many the interpreter takes, rounded up by half at most."""
    interpreted = program(source, passes)
    limit = 1000
    while True:
        with contextlib.suppress(LimitError):
            interpreted.run("kernel", arguments, step_limit=limit)
            return limit
        limit += limit // 2


def test_an_operand_that_a_loop_does_not_change_is_sorted_once():
    A, B = np.zeros((1, 30)), np.ones((30, 30))
    once, often = (steps_of(POWERS, "loom-sparsify", [A, B, steps]) for steps in (1, 8))
    assert often < 3 * once


def test_a_sort_has_no_more_buckets_than_its_entries_need():
    A = SparseValue((2**62, 2**62), np.array([[1, 2**61], [5, 3]]), np.array([1.0, 2]))
    sort = program(source_of("ij->ji", ["coo", "coo"]), "loom-sparsify")
    (found,) = sort.run("kernel", [A, A], step_limit=50_000).results
    assert found.coordinates.tolist() == [[3, 5], [2**61, 1]]


def star(size):
    """One node is joined to all, and the others form a ring."""
    others, graph = np.arange(size), np.zeros((size, size))
    graph[0] = graph[:, 0] = graph[others, (others + 1) % size] = 1
    return graph


@pytest.mark.parametrize("name", ["csr", "dcsr"])
def test_a_short_row_of_a_mask_searches_a_hubs_row(name):
    source = source_of("ij,jk,ik->ik", [name] * 4)
    A, passes = star(400), "loom-sparsify,loom-iteration-to-scf"
    # Walking the hub's row for each node would take two million steps.
    (found,) = program(source, passes).run("kernel", [A] * 4, step_limit=900_000).results
    np.testing.assert_array_equal(found.toarray(), (A @ A) * A)
