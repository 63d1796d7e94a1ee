"""Threads share the reductions around a dense result, and the sorts that convert a format."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from support.eager import compile_eagerly
from support.formats import random_array, tensor_type
from support.interpreting import program
from support.kernels import generic, sum_of_products


def source_of(subscripts, name, element="f64", body=None):
    first, *others = subscripts.replace("->", ",").split(",")
    types = [tensor_type([None] * len(first), element, name, 32)]
    types += [tensor_type([None] * len(each), element) for each in others]
    return generic(subscripts, types, element, body or sum_of_products(len(others), element))


@pytest.mark.parametrize(
    ("subscripts", "name", "element"),
    [
        ("ij,i->j", "csr", "complex<f64>"),
        ("ij,i->j", "coo", "i32"),
        ("ij,i->j", "bsr", "f32"),
        ("ij,i->j", None, "f64"),
        ("ji,ik->jk", "dcsc", "f64"),
        ("ij->j", "coo", "f64"),
        ("ijk->kj", "csf", "i8"),
    ],
)
def test_every_term_is_added_once(subscripts, name, element):
    random, sizes = np.random.default_rng(0), {"i": 700, "j": 24, "k": 5}
    terms = subscripts.replace("->", ",").split(",")
    *inputs, start = (
        random_array(random, [sizes[each] for each in term], element, None if number else name)
        for number, term in enumerate(terms)
    )
    found = compile_eagerly(source_of(subscripts, name, element))(*inputs, start)
    np.testing.assert_array_equal(found, start + np.einsum(subscripts, *inputs))


@pytest.mark.parametrize(
    ("element", "combiner", "reference"),
    [("f64", "maximumf", np.maximum), ("i32", "minsi", np.minimum), ("i1", "xori", np.logical_xor)],
)
def test_a_private_result_starts_from_the_identity(element, combiner, reference):
    random = np.random.default_rng(1)
    A, start = (random_array(random, shape, element) for shape in ((90, 7), (7,)))
    if element != "i1":
        A, start = (each + (9 if combiner == "minsi" else -9) for each in (A, start))
    source = source_of("ij->j", "dense", element, f"%r = arith.{combiner} %acc, %a : TYPE")
    found = compile_eagerly(source)(A, start)
    np.testing.assert_array_equal(found, reference(start, reference.reduce(A)))


def test_the_rounding_depends_on_the_thread_count_alone():
    random = np.random.default_rng(2)
    A = scipy.sparse.random_array((500, 4000), density=0.1, format="csc", rng=random)
    x, zeros, source = random.random(4000), np.zeros(500), source_of("ij,j->i", "csc")
    alone, shared = (passloom.compile(source, threads=count) for count in (1, 3))
    first = shared(A, x, zeros)
    np.testing.assert_allclose(first, A @ x)
    assert not np.array_equal(first, alone(A, x, zeros))  # So there were private results.
    assert all(np.array_equal(shared(A, x, zeros), first) for _ in range(50))

    in_order = np.zeros(500)
    np.add.at(in_order, A.indices, A.data * np.repeat(x, np.diff(A.indptr)))
    exact = passloom.compile(source, threads=3, reassociate=False)
    np.testing.assert_array_equal(exact(A, x, zeros), in_order)


def test_a_long_result_with_few_terms_is_not_copied():
    A = scipy.sparse.random_array((3000, 20), density=0.002, format="csc", rng=0)
    arguments = A.toarray(), np.ones(20), np.zeros(3000)
    passes = "loom-sparsify,loom-iteration-to-scf,loom-parallelize{threads=8 grain=1}"
    scheduled = program(source_of("ij,j->i", "csc"), passes)
    (found,) = scheduled.run("kernel", arguments, step_limit=20_000).results
    np.testing.assert_allclose(found, A.sum(axis=1))


def test_a_request_shares_a_scatter_however_small():
    source = source_of("ij,j->i", "csc").replace("{indexing", "{loom.thread_loop = 1, indexing")
    A = np.array([[2.0**53, 0, 1, 1]])  # Added one by one, the ones are lost.
    alone, shared = (passloom.compile(source, threads=count) for count in (1, 2))
    assert alone(A, np.ones(4), [0]) == 2**53
    assert shared(A, np.ones(4), [0]) == 2**53 + 2


@pytest.mark.parametrize(
    ("name", "columns"), [("csr", 900), ("coo", 2**24), ("coo-unordered", 900)]
)
def test_threads_share_a_transpose(name, columns):
    random = np.random.default_rng(3)
    at = random.integers(700, size=90_000), random.integers(columns, size=90_000)
    A = scipy.sparse.coo_array((random.integers(1, 9, 90_000).astype(float), at), (700, columns))
    A.sum_duplicates()
    types = [tensor_type([None] * 2, "f64", each, 32) for each in (name, name[:3])]
    source = generic("ij->ji", types, "f64", "%r = arith.negf %a : f64", blank=True)
    kernel = passloom.compile(source, threads=3)
    found, order = kernel(A, A.T).tocoo(), np.lexsort(A.coords)
    for got, wanted in zip((*found.coords, found.data), (A.col, A.row, -A.data), strict=True):
        np.testing.assert_array_equal(got, wanted[order])


def test_both_passes_of_a_counting_sort_are_tasks():
    kernel = passloom.compile(Path(__file__).parents[2] / "examples/transpose.mlir", threads=2)
    assert kernel.ir("scheduled").count("call @loom_task") == 2
