"""The formats that `format="auto"` chooses among, their schedule, and the choice."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import passloom
from passloom.check import Kind
from passloom.storage import costs
from passloom_plugin import PassloomError

EXAMPLES = Path(__file__).parents[2] / "examples"


def grid(side, holes=0.0):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    kept = np.flatnonzero(np.random.default_rng(0).random(side * side) >= holes)
    return sp.csr_array(sp.kronsum(line, line))[kept][:, kept].sorted_indices()


def graph(rows, entries, columns=None):
    """Its rows have very different lengths."""
    random = np.random.default_rng(1)
    weights = random.permutation(rows) ** 3.0
    at = random.choice(rows, entries, p=weights / weights.sum())
    coordinates = at, random.integers(columns or rows, size=entries)
    return sp.coo_array((np.ones(entries), coordinates), (rows, columns or rows)).tocsr()


def blocks(side):
    return sp.csr_array(sp.kron(graph(301, 12_000), np.ones((side, side))))


def with_values(A, values):
    return sp.csr_array((np.resize(values, A.nnz), A.indices, A.indptr), A.shape)


THIRDS = np.arange(1, 8) / 3
CHOICES = {
    "(dense, runs(16)) with i8 values": lambda: grid(61, holes=0.02),
    "slices(16)) with f32 values": lambda: with_values(graph(3001, 20_000), [0.5, -0.0, 0.0, 3]),
    "slices(0)),": lambda: with_values(graph(4099, 50_000, 1 << 20), THIRDS),
    "of 3x3 blocks with i16 values": lambda: with_values(blocks(3), [300.0, 0.0, -7]),
    "of 2x2 blocks,": lambda: with_values(blocks(2), [*THIRDS, -0.0]),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_chosen_format_acts_as_csr_does(choice, monkeypatch):
    monkeypatch.setattr(costs, "gathers_fast", lambda: True)
    A = CHOICES[choice]()
    T = passloom.tensor(A, "auto")
    assert choice in repr(T) and "bytes an entry" in repr(T)
    assert T.nnz == A.nnz and T.data.toarray().tobytes() == A.data.tobytes()
    x = np.random.default_rng(2).random(A.shape[1])
    x[[0, 1, 77, -1]] = np.inf, np.nan, -np.inf, np.inf
    spmv = passloom.compile(EXAMPLES / "spmv.mlir", threads=2)
    for each in T, pickle.loads(pickle.dumps(T)):
        assert repr(each) == repr(T)
        np.testing.assert_allclose(spmv(each, x), A @ x, atol=1e-9)
        assert any(encoding == each._choice.encoding for encoding, _ in each._converted)


@pytest.mark.parametrize(
    "make",
    [
        lambda: grid(5),
        lambda: sp.csr_array((9, 0)),
        lambda: sp.csr_array(np.full((3, 40_000), 1 / 3)),
        lambda: sp.vstack([np.full((1, 50_000), 0.1), sp.eye_array(1999, 50_000)], "csr"),
        lambda: grid(61).astype(bool),
    ],
    ids=["small", "empty", "fewer rows than a slice", "a hub", "booleans"],
)
def test_csr_stays_where_nothing_wins(make):
    assert "auto chose CSR" in repr(passloom.tensor(make(), "auto"))


def test_what_has_no_csr_form_keeps_its_format():
    cube, long = np.ones((2, 3, 4)), sp.coo_array(([1.0], ([2**39], [3])), (2**40, 5))
    for data in cube, long:
        assert repr(passloom.tensor(data, "auto")) == repr(passloom.tensor(data))


def test_a_block_with_a_gap_is_noticed():
    """Three rows of a block row move an entry alike, so no length and no sample shows it."""
    A = with_values(sp.csr_array(sp.kron(graph(3001, 40_000), np.ones((3, 3)))), THIRDS)
    row = 3 * np.flatnonzero(np.diff(A.indptr)[::3])[-1]
    A.indices[A.indptr[row + 1 : row + 4] - 1] = A.shape[1] - 1
    T, x = passloom.tensor(A, "auto"), np.full(A.shape[1], np.inf)
    assert "blocks" not in repr(T) and T.nnz == A.nnz
    assert np.array_equal(passloom.einsum("ij,j->i", T, x), A @ x)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int32])
def test_other_types_and_few_columns(dtype):
    A = grid(61, holes=0.1).astype(dtype) * (1 + 2j if dtype is np.complex128 else 1)
    T = passloom.tensor(A, "auto")
    assert T._choice.encoding
    for columns in {np.float32: (1, 3), np.int32: (0, 4, 9)}.get(dtype, (2,)):
        X = (
            np.arange(A.shape[1] * columns).reshape(A.shape[1], columns).astype(dtype) % np.int8(5)
            if dtype is not np.complex128
            else np.ones((A.shape[1], columns)) * (2 - 1j)
        )
        assert np.array_equal(passloom.einsum("ij,jk->ik", T, X), A @ X)


def test_a_solver_reads_the_chosen_format():
    A, solve = grid(61), passloom.compile(EXAMPLES / "conjugate_gradient.mlir", threads=2)
    T, b = passloom.tensor(A, "auto"), np.ones(A.shape[0])
    np.testing.assert_allclose(solve(T, b, 30), solve(A, b, 30), rtol=1e-8)
    assert any(solve.variants.compiled.values())


def test_other_formulas_compile_nothing_more():
    A, square = grid(61), passloom.compile(EXAMPLES / "spgemm.mlir")
    T = passloom.tensor(A, "auto")
    assert (square(T, T) != A @ A).nnz == 0 and not square.variants


def test_ordered_sums_keep_csr():
    A = with_values(grid(61, holes=0.1), THIRDS)
    spmv, x = passloom.compile(EXAMPLES / "spmv.mlir", reassociate=False), 1 / A.data[: A.shape[1]]
    assert np.array_equal(spmv(passloom.tensor(A, "auto"), x), spmv(A, x))


FORMULAS = """
!a = tensor<?x?xf64, #loom.format<{map = "(i, j) -> (i : TOP, j : SECOND)", values = i8}>>
!v = tensor<?xf64>
#ij = affine_map<(i, j) -> (i, j)>
#i = affine_map<(i, j) -> (i)>
#j = affine_map<(i, j) -> (j)>
func.func @f(%A: !a, %x: !v, %y: !v) -> (!v, !v, tensor<f64>) {
  %inf = arith.constant 0x7FF0000000000000 : f64
  %paths = linalg.generic
      {indexing_maps = [#ij, #j, #i], iterator_types = ["parallel", "reduction"]}
      ins(%A, %x : !a, !v) outs(%y : !v) {
    ^bb0(%a: f64, %b: f64, %old: f64):
      %path = sparse_tensor.binary %a, %b : f64, f64 to f64
        overlap = { ^bb0(%p: f64, %q: f64):
          %sum = arith.addf %p, %q : f64
          sparse_tensor.yield %sum : f64 }
        left = {} right = {}
      %new = sparse_tensor.reduce %old, %path, %inf : f64 { ^bb0(%p: f64, %q: f64):
        %least = arith.minimumf %p, %q : f64
        sparse_tensor.yield %least : f64 }
      linalg.yield %new : f64
  } -> !v
  %maxima = linalg.reduce { arith.maximumf } ins(%A : !a) outs(%y : !v) dimensions = [1]
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.reduce { arith.addf } ins(%A : !a) outs(%zero : tensor<f64>) dimensions = [0, 1]
  return %paths, %maxima, %sum : !v, !v, tensor<f64>
}"""


@pytest.mark.parametrize(("top", "second"), [("dense", "runs(16)"), ("sorted(16)", "slices(0)")])
def test_any_reduction_runs_across_a_slice(top, second):
    kernel = passloom.compile(FORMULAS.replace("TOP", top).replace("SECOND", second), threads=1)
    A = grid(7, holes=0.2)
    A.data[A.indptr[3] : A.indptr[4]] = 0
    x, y = np.random.default_rng(3).normal(size=(2, A.shape[0])) * 3
    paths, maxima, total = kernel(A, x, y)
    is_entry = with_values(A, [1.0]).toarray() > 0
    assert np.array_equal(paths, np.minimum(y, np.where(is_entry, A.toarray() + x, np.inf).min(1)))
    assert np.array_equal(maxima, np.maximum(y, A.toarray().max(axis=1))) and total == A.sum()
    # The loops that stay scalar lose their facts.
    lines = kernel.ir("scheduled").splitlines()
    for name in "arith.minimumf", "arith.maximumf", "arith.addf":
        assert any(name in line and "loom.slice" in line for line in lines)


def test_the_checker_runs_the_schedule(checker):
    source = (EXAMPLES / "spmv.mlir").read_text()
    start = source.index("#sparse_tensor.encoding")
    format = '#loom.format<{map = "(i, j) -> (i : sorted(4), j : runs(16))"}>'
    source = source[:start] + format + source[source.index("}>", start) + 2 :]
    verdict = checker.check(source, "loom-lower")
    assert verdict.kind is Kind.SAME, str(verdict)


def test_what_a_format_cannot_hold_is_an_error():
    A = sp.csr_array(([1.5, 2.0], ([0, 0], [0, 300])), (1, 301))
    with pytest.raises(PassloomError, match="lie 300 apart, which does not fit 8 bits"):
        passloom.tensor(A, "slices(8)")
    with pytest.raises(PassloomError, match="an offset has 8, 16 or 32 bits"):
        passloom.tensor(A, "runs(3)")
    kernel = passloom.compile(FORMULAS.replace("TOP", "dense").replace("SECOND", "compressed"))
    with pytest.raises(PassloomError, match="values do not all fit i8"):
        kernel(A, np.ones(301), np.ones(1))
