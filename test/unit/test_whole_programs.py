"""Several ops in loops and calls, with dense ops between the sparse ones."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import passloom
from support.eager import compile_eagerly
from support.formats import ELEMENTS, random_array, tensor_type
from support.kernels import generic, sum_of_products
from support.memory import resident_bytes

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_conjugate_gradient_with_fused_loops_on_threads():
    line = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(203, 203))
    b = np.random.default_rng(0).random(203)
    x = compile_eagerly((EXAMPLES / "conjugate_gradient.mlir").read_text())(line, b, 60)
    np.testing.assert_allclose(x, scipy.sparse.linalg.spsolve(line.tocsc(), b))


@pytest.mark.parametrize("library", [None, "host"])
def test_conjugate_gradient_stays_at_its_solution(library):
    solve = passloom.compile(EXAMPLES / "conjugate_gradient.mlir", library=library)
    line = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(20, 20))
    for A, scale in itertools.product([line, scipy.sparse.eye_array(20)], [0, 1e-100, 1, 1e100]):
        b = scale * np.arange(1.0, 21)
        np.testing.assert_allclose(solve(A, b, 500), np.linalg.solve(A.toarray(), b))
    for bad in np.nan, np.inf:
        assert np.isnan(solve(line, np.full(20, bad), 3)).all()


def test_a_complex_fill_in_the_vectors_of_the_loop_after_it():
    of = "tensor<?xcomplex<f64>>"
    kernel = passloom.compile(f"""
    func.func @f(%x: {of}, %c: complex<f64>) -> ({of}, {of}) {{
      %first = arith.constant 0 : index
      %count = tensor.dim %x, %first : {of}
      %blank = tensor.empty(%count) : {of}
      %filled = linalg.fill ins(%c : complex<f64>) outs(%blank : {of}) -> {of}
      %product = linalg.mul ins(%x, %filled : {of}, {of}) outs(%blank : {of}) -> {of}
      return %filled, %product : {of}, {of}
    }}""")
    x = np.arange(37) + 2j
    np.testing.assert_array_equal(kernel(x, 3 - 1j), [np.full(37, 3 - 1j), x * (3 - 1j)])


def test_pagerank_with_pages_that_have_no_links():
    links = np.random.default_rng(0).random((300, 300)) < 0.05
    links[::7] = False
    counts = links.sum(axis=1, keepdims=True)
    follow = links / np.maximum(counts, 1)
    ranks = compile_eagerly((EXAMPLES / "pagerank.mlir").read_text())(follow, 0.85, 1e-13)
    moves = np.where(counts, follow, 1 / 300)
    exact = np.linalg.solve(np.eye(300) - 0.85 * moves.T, np.full(300, 0.15 / 300))
    np.testing.assert_allclose(ranks, exact)


def test_a_sparse_result_carried_round_a_loop_is_freed_at_each_step():
    of = tensor_type([None, None], "f64", "csr", 32)
    kernel = passloom.compile(
        f"""
        func.func @power(%P: {of}, %steps: index) -> {of} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = tensor.dim %P, %c0 : {of}
          %last = scf.for %step = %c0 to %steps step %c1 iter_args(%M = %P) -> {of} {{
            %empty = tensor.empty(%n, %n) : {of}
            %product = linalg.matmul ins(%M, %P : {of}, {of}) outs(%empty : {of}) -> {of}
            %negated = arith.negf %product : {of}
            scf.yield %negated : {of}
          }}
          return %last : {of}
        }}""",
        fallback=False,
    )
    size, steps = 20_000, 500  # Each step makes 400 kB.
    shift = scipy.sparse.csr_array(
        (np.ones(size), (np.arange(size), np.arange(1, size + 1) % size))
    )
    kernel(shift, 5)
    before, found = resident_bytes(), kernel(shift, steps)
    assert resident_bytes() - before < 10_000_000
    np.testing.assert_array_equal(found.indices, (np.arange(size) + steps + 1) % size)
    np.testing.assert_array_equal(found.data, 1)


@pytest.mark.parametrize("subscripts", ["i,i->", "ij,j->i", "ij,kj->ik", "ij,jk->ik", "ji,jk->ik"])
@pytest.mark.parametrize("element", ["f64", "f32", "i8", "i1", "complex<f64>"])
def test_dense_contractions_at_every_length_around_the_vectors(subscripts, element):
    terms = subscripts.replace("->", ",").split(",")
    types = [tensor_type([None] * len(term), element) for term in terms]
    kernel = compile_eagerly(generic(subscripts, types, element, sum_of_products(2, element)))
    random = np.random.default_rng(0)
    for length in (0, 1, 3, 4, 7, 16, 21, 33, 130):
        sizes = {"i": length, "j": int(random.choice([0, 2, 9, 37])), "k": length % 11}
        A, B, C = (random_array(random, [sizes[n] for n in term], element) for term in terms)
        expected = np.asarray(C + np.einsum(subscripts, A, B), ELEMENTS[element])
        np.testing.assert_array_equal(kernel(A, B, C), expected, strict=True)


def test_fused_loops_of_different_lengths_both_finish():
    kernel = compile_eagerly("""
        func.func @f(%x: tensor<?xf64>, %n: index) -> (tensor<?xf64>, tensor<f64>) {
          %y = arith.addf %x, %x : tensor<?xf64>
          %head = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf64> to tensor<?xf64>
          %zero = arith.constant dense<0.0> : tensor<f64>
          %sum = linalg.dot ins(%head, %head : tensor<?xf64>, tensor<?xf64>)
              outs(%zero : tensor<f64>) -> tensor<f64>
          return %y, %sum : tensor<?xf64>, tensor<f64>
        }""")
    x = np.arange(50.0)
    doubled, total = kernel(x, 20)
    np.testing.assert_array_equal(doubled, 2 * x)
    assert total == x[:20] @ x[:20]


def test_a_size_whose_bytes_wrap_around_is_a_memory_error():
    kernel = passloom.compile("""
        func.func @f(%x: f64, %n: index) -> tensor<?x?xf64> {
          %all = tensor.splat %x[%n, %n] : tensor<?x?xf64>
          return %all : tensor<?x?xf64>
        }""")
    with pytest.raises(MemoryError):
        kernel(1.0, 2**32)


def test_an_input_whose_buffer_the_program_names_is_not_written_over():
    kernel = passloom.compile("""
        func.func @f(%m: memref<?xf64>) -> tensor<?xf64> {
          %c0 = arith.constant 0 : index
          %x = bufferization.to_tensor %m restrict writable : memref<?xf64> to tensor<?xf64>
          %n = tensor.dim %x, %c0 : tensor<?xf64>
          %empty = tensor.empty(%n) : tensor<?xf64>
          %y = linalg.square ins(%x : tensor<?xf64>) outs(%empty : tensor<?xf64>) -> tensor<?xf64>
          return %y : tensor<?xf64>
        }""")
    x = np.array([1.0, 2, 3])
    assert kernel(x).tolist() == [1, 4, 9] and x.tolist() == [1, 2, 3]


def test_a_tensor_carried_by_a_loop_can_be_converted():
    csr, csc = (tensor_type([None, None], "f64", name) for name in ("csr", "csc"))
    kernel = passloom.compile(f"""
        func.func @f(%A: {csr}, %steps: index) -> {csc} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %last = scf.for %step = %c0 to %steps step %c1 iter_args(%B = %A) -> {csr} {{
            %twice = arith.addf %B, %B : {csr}
            scf.yield %twice : {csr}
          }}
          %converted = sparse_tensor.convert %last : {csr} to {csc}
          return %converted : {csc}
        }}""")
    A = random_array(np.random.default_rng(0), (5, 7), "f64", "csr")
    np.testing.assert_array_equal(kernel(A, 3).toarray(), 8 * A)


def test_math_that_llvm_takes_only_in_another_form():
    body = """%three = arith.constant 3 : i32
              %cube = math.fpowi %a, %three : f64, i32
              %r = math.clampf %cube to [%b, %acc] : f64"""
    kernel = passloom.compile(generic("i,i->i", [tensor_type([None], "f64")] * 3, "f64", body))
    x, ones = np.arange(-20.0, 20), np.ones(40)
    np.testing.assert_array_equal(kernel(x, -30 * ones, 100 * ones), np.clip(x**3, -30, 100))
