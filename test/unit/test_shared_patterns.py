"""Operands that share a pattern are walked once, and read by position."""

import numpy as np
import pytest
import scipy.sparse

import passloom

LEVELS = [
    "i : dense, j : compressed, k : dense",
    "j : compressed, i : compressed, k : dense",
    "i : compressed, k : dense, j : dense",
    "i : compressed, j : dense, k : compressed",
    "i : dense, j : compressed(nonordered), k : dense",
]
KEPT = ["i", "j, k", "k", "i, k", ""]


def chain(levels, kept, combiner):
    """B = T * x[k] has the pattern of T, as has C = B - T * T. Then C and B are reduced."""
    result = f"tensor<{'3x' * sum(each in kept for each in 'ijk')}i32>"
    kinds = ", ".join('"parallel"' if each in kept else '"reduction"' for each in "ijk")
    return f"""
    !T = tensor<3x3x3xi32, #sparse_tensor.encoding<{{map = (i, j, k) -> ({levels})}}>>
    #all = affine_map<(i, j, k) -> (i, j, k)>
    func.func @f(%T: !T, %x: tensor<3xi32>, %out: {result}) -> (!T, {result}) {{
      %empty = tensor.empty() : !T
      %B = linalg.generic {{indexing_maps = [#all, affine_map<(i, j, k) -> (k)>, #all],
          iterator_types = ["parallel", "parallel", "parallel"]}}
          ins(%T, %x : !T, tensor<3xi32>) outs(%empty : !T) {{
        ^bb0(%t: i32, %s: i32, %_: i32):
          %b = arith.muli %t, %s : i32
          linalg.yield %b : i32
      }} -> !T
      %C = linalg.map ins(%B, %T : !T, !T) outs(%empty : !T) (%b: i32, %t: i32, %_: i32) {{
          %square = arith.muli %t, %t : i32
          %c = arith.subi %b, %square : i32
          linalg.yield %c : i32
      }}
      %total = linalg.generic {{indexing_maps = [#all, #all, affine_map<(i, j, k) -> ({kept})>],
          iterator_types = [{kinds}]}} ins(%C, %B : !T, !T) outs(%out : {result}) {{
        ^bb0(%c: i32, %b: i32, %so_far: i32):
          %term = arith.xori %c, %b : i32
          %new = arith.{combiner} %so_far, %term : i32
          linalg.yield %new : i32
      }} -> {result}
      return %C, %total : !T, {result}
    }}"""


@pytest.mark.parametrize("levels", LEVELS)
def test_a_chain_on_one_pattern_keeps_its_meaning(checker, levels):
    for kept, combiner in zip(KEPT * 2, ["addi"] * 5 + ["maxsi", "subi"], strict=False):
        source = chain(levels, kept, combiner)
        verdict = checker.check(source, "loom-sparsify,loom-space-collapse", quick=True)
        assert verdict, f"{kept}, {combiner}: {verdict}"


@pytest.mark.parametrize("levels", LEVELS[:4])
def test_it_needs_no_merge(levels):
    lowered = str(passloom.Pipeline("loom-sparsify").run(chain(levels, "i, j, k", "addi")))
    assert "loom.position" in lowered and "coiterate" not in lowered


def test_its_loops_need_no_library():
    passes = "loom-sparsify{threads=2}", "loom-check-no-handles", "loom-verify-handles"
    assert "loom.position" in str(passloom.Pipeline(*passes).run(chain(LEVELS[0], "i", "addi")))


@pytest.mark.parametrize("format", ["csr", "ell"])
def test_heads_of_any_number(format):
    @passloom.jit(threads=2)
    def attend(A, score, H):
        weights = passloom.softmax(A[:, :, None] * (score[:, None] - score), axis=1)
        return np.einsum("ijh,jhf->ihf", weights * weights, H)

    random = np.random.default_rng(0)
    matrix = scipy.sparse.random_array((300, 300), density=0.2, format="csr", rng=0)
    A, dense = passloom.tensor(matrix, format), matrix.toarray()[:, :, None]
    for heads in 0, 2, 37:
        score, H = random.normal(size=(300, heads)), random.normal(size=(300, heads, 3))
        weights = np.exp(dense * (score[:, None] - score)) * (dense != 0)
        weights /= weights.sum(axis=1, keepdims=True)
        expected = np.einsum("ijh,jhf->ihf", weights**2, H)
        np.testing.assert_allclose(attend(A, score, H), expected, atol=1e-12)


def test_a_transpose_has_the_same_buffers_but_other_entries():
    matrix = scipy.sparse.random_array((9, 9), density=0.4, format="csr", rng=0)
    found = passloom.jit(lambda A: np.sin(A) * A.T + np.sin(A).T)(passloom.tensor(matrix))
    dense = matrix.toarray()
    np.testing.assert_allclose(found.toarray(), np.sin(dense) * dense.T + np.sin(dense).T)
