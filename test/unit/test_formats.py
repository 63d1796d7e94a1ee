"""Every format, ours or a user's, against NumPy."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import passloom
from passloom.check import Kind
from passloom_plugin import COORDINATES, POSITIONS, LevelFormat, Packed, PassloomError
from passloom_plugin.core import registry
from passloom_plugin.formats.levels import Slices

ROOT = Path(__file__).parents[2]
NAMES = ["csr", "csc", "coo", "bsr", "dcsr", "csf", "dia", "ell", "offsets", "runs(8)"]
NAMES += [("sorted(5)", "slices(16)")]


@pytest.fixture(autouse=True)
def _forget_formats(monkeypatch):
    monkeypatch.setattr(registry, "_formats", dict(registry._formats))


def bitmap():
    return runpy.run_path(str(ROOT / "examples/bitmap_format.py"), run_name="bitmap_format")[
        "Bitmap"
    ]


def by_length():
    class ByLength(LevelFormat, name="by_length"):
        """Rows in a permuted order."""

        buffers, ordered = {"rows": COORDINATES}, False

        def first_slot(self, level, parent):
            return parent * level.rows.size

        def coordinate(self, level, parent, slot):
            return level.rows[slot]

        def pack(self, children):
            order = np.argsort(children.coordinates * 7 % 5, kind="stable")
            return Packed({"rows": children.coordinates[order]}, np.argsort(order), len(order))

    return ByLength


def sliced(height):
    class Sliced(LevelFormat, name="sliced"):
        """Slices of rows, stored column by column, with a base and offsets of 8 bits."""

        buffers = {"starts": POSITIONS, "counts": POSITIONS, "bases": COORDINATES, "offsets": 8}

        def first_slot(self, level, parent):
            return 0

        def end_slot(self, level, parent):
            return level.counts[parent]

        def position(self, level, parent, slot):
            (height,) = self.parameters
            return level.starts[parent // height] + slot * height + parent % height

        def coordinate(self, level, parent, slot):
            return level.bases[parent] + level.offsets[self.position(level, parent, slot)]

        def pack(self, children):
            (height,), rows = self.parameters, children.parents
            counts = np.pad(children.counts, (0, -children.parent_count % height))
            widths = counts.reshape(-1, height).max(axis=1)
            starts = np.concatenate([[0], np.cumsum(widths * height)])
            positions = starts[rows // height] + children.ranks * height + rows % height
            is_first = children.ranks == 0
            bases = children.spread(children.coordinates[is_first], rows[is_first], len(counts))
            offsets = children.spread(children.coordinates - bases[rows], positions, starts[-1])
            buffers = {"starts": starts, "counts": counts, "bases": bases, "offsets": offsets}
            return Packed(buffers, positions, starts[-1])

    return Sliced(height)


OTHERS = {"bitmap": bitmap, "sorted slices": lambda: (by_length(), sliced(4))}


@pytest.fixture(params=[*NAMES, *OTHERS])
def format(request):
    return OTHERS[request.param]() if request.param in OTHERS else request.param


def sample(seed, shape=(12, 18), density=0.3):
    """With an empty row, and a stored zero."""
    A = sp.random_array(shape, density=density, format="lil", rng=seed)
    A[shape[0] // 2 : shape[0] // 2 + 1] = 0
    A = sp.csr_array(A)
    A.data = np.round(A.data * 9) + 1
    A.data[:1] = 0
    return A


def stored(A, format):
    return passloom.tensor(A, format, blocksize=(2, 3) if format == "bsr" else None)


def entries(A):
    A = A.tocoo()
    return sorted(zip(*A.coords, A.data, strict=True))


@pytest.mark.parametrize(("shape", "density"), [((12, 18), 0.3), ((6, 3), 0), ((0, 3), 0)])
def test_a_format_holds_exactly_the_entries(format, shape, density):
    A = sample(0, shape, density)
    T = stored(A, format)
    assert T.nnz == A.nnz and entries(T) == entries(A)
    assert entries(passloom.tensor(T, "coo")) == entries(A)


def test_formulas_never_meet_padding(format):
    A, B = sample(1), sample(2)
    T, U = stored(A, format), stored(B, format)
    x = np.arange(18.0)
    x[[0, 7]] = np.inf, np.nan
    np.testing.assert_array_equal(passloom.einsum("ij,j->i", T, x), A @ x)
    for other in B, U:
        product = passloom.einsum("ij,ij->ij", T, other, format="csr")
        both = _pattern(A) & _pattern(B)
        assert np.array_equal(_pattern(product), both)
        assert np.array_equal(product.toarray(), (A * B).toarray())


def _pattern(A):
    A = A.tocoo()
    return sp.coo_array((np.ones(A.nnz, bool), A.coords), shape=A.shape).toarray()


@pytest.mark.parametrize("name", ["dia", "ell", "bsr", ("sorted", "runs"), *OTHERS])
def test_products_and_patterns(name):
    format = OTHERS[name]() if name in OTHERS else name
    A, B = sample(3), sample(4)
    T, left, right = stored(A, format), np.ones((12, 2)), np.arange(36.0).reshape(18, 2)
    square = passloom.einsum("ij,kj->ik", T, stored(B, format), format=format, threads=2)
    assert np.array_equal(square.toarray(), (A @ B.T).toarray())
    sampled = passloom.einsum("ik,jk->ij", left, right, pattern=T)
    assert repr(sampled) == repr(T)
    assert np.array_equal(sampled.toarray(), _pattern(A) * (left @ right.T))


SUM = """
#a = #loom.format<{map = "(i, j) -> (i : dense, j : dia)"}>
#b = #loom.format<{map = "(i, j) -> (j : dense, i : ell)", posWidth = 32, crdWidth = 16}>
!a = tensor<?x?xf64, #a>
!b = tensor<?x?xf64, #b>
func.func @f(%A: !a, %B: !b, %C: !a, %steps: index) -> (!a, !b) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %A, %c0 : !a
  %columns = tensor.dim %A, %c1 : !a
  %empty = tensor.empty(%rows, %columns) : !a
  %first = linalg.sub ins(%A, %C : !a, !a) outs(%empty : !a) -> !a
  %few = arith.andi %steps, %c1 : index
  %total = scf.for %i = %c0 to %few step %c1 iter_args(%sum = %first) -> !a {
    %next = linalg.add ins(%sum, %B : !a, !b) outs(%empty : !a) -> !a
    scf.yield %next : !a
  }
  return %total, %B : !a, !b
}"""


def test_a_function_takes_and_returns_them(tmp_path):
    A, B, C = map(sample, range(3))
    passloom.compile(SUM, fallback=False).export(tmp_path)
    total, same = passloom.load_kernel(tmp_path)(A, B, passloom.tensor(C, "dia"), 1)
    assert "(dense, dia)" in repr(total) and entries(same) == entries(B)
    assert np.array_equal(total.toarray(), (A - C + B).toarray())
    assert total.nnz == (_pattern(A) | _pattern(B) | _pattern(C)).sum()
    assert entries(pickle.loads(pickle.dumps(total))) == entries(total)


def test_the_checker_knows_them(checker):
    assert checker.check(SUM, "loom-sparsify,loom-space-collapse").kind is Kind.SAME
    verdict = checker.check(SUM, "loom-lower")
    assert verdict.kind is Kind.SAME and verdict.ran_natively, str(verdict)


@pytest.mark.vulkan
@pytest.mark.parametrize("levels", ["j : dia", "j : ell", "j : bitmap", "j : runs(16)"])
def test_a_gpu_walks_them(levels):
    bitmap()
    attribute = f'#loom.format<{{map = "(i, j) -> (i : dense, {levels})"}}>'
    source = f"""
    !a = tensor<?x?xf32, {attribute}>
    func.func @f(%A: !a, %x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, !a) {{
      %0 = linalg.matvec ins(%A, %x : !a, tensor<?xf32>) outs(%y : tensor<?xf32>) -> tensor<?xf32>
      %1 = arith.negf %A : !a
      return %0, %1 : tensor<?xf32>, !a
    }}"""
    A, x = sample(5, (70, 90)).astype(np.float32), np.arange(90, dtype=np.float32)
    y, negated = passloom.compile(source, target="vulkan")(A, x, np.ones(70, np.float32))
    assert np.array_equal(y, A @ x + 1) and entries(negated) == entries(-A)


def test_full_blocks_keep_the_sign_of_a_zero():
    A = sp.csr_array((np.array([-0.0, 1, 2, 0]), [0, 1, 0, 1], [0, 2, 4]))
    assert np.signbit(passloom.tensor(A, "bsr", blocksize=(2, 2)).values).tolist() == [1, 0, 0, 0]


def test_a_slice_of_odd_height_stays_scalar():
    odd = type("Odd", (Slices,), {"slice_height": 3}, name="odd")
    A, x = sample(8), np.arange(18.0)
    assert np.array_equal(passloom.tensor(A, ("sorted", odd)) @ x, A @ x)


def test_einsum_keeps_the_blocks_of_its_operands():
    A, B = sample(6).tobsr((2, 3)), sample(7, (18, 8)).tobsr((3, 4))
    product = passloom.einsum("ij,jk->ik", A, B, format="bsr")
    assert product.blocksize == (2, 4) and np.array_equal(product.toarray(), (A @ B).toarray())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"coordinate": lambda self, level, parent, slot: slot}, "a coordinate outside the size"),
        ({"is_entry": lambda *_: True}, "do not give back the children"),
        ({"is_entry": lambda self, level, parent, slot: level.words[slot] > 0}, r"reads words\["),
        ({"locate": lambda self, level, parent, coordinate: coordinate}, "`locate` does not find"),
        ({"buffers": {"words": 8, "before": POSITIONS}}, "'words' does not fit 8 unsigned bits"),
        ({"buffers": {"words": 32}}, "must fill words"),
        ({"validate": lambda *_: "it is too plain"}, "inconsistent: it is too plain"),
    ],
)
def test_a_wrong_format_never_reaches_a_kernel(fault, message):
    wrong = type("Wrong", (bitmap(),), fault, name="wrong")
    with pytest.raises(PassloomError, match=message):
        passloom.tensor(sample(0), wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "elll"}, "unknown format 'elll': the formats are csr, .*, ell"),
        ({"format": "sorted"}, "orders the rows of another level"),
        ({"format": ("dense",)}, r"it has 2 dimension\(s\), but the format has 1"),
        ({"format": "bsr", "blocksize": (5, 2)}, "do not divide the shape"),
        ({"format": "csr", "blocksize": (2, 2)}, "blocksize goes with"),
    ],
)
def test_wrong_names(options, message):
    with pytest.raises(PassloomError, match=message):
        passloom.tensor(sample(0), **options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('{map = "(i, j) -> (i : dense, j : elll)"}', "unknown level format 'elll'"),
        ('{map = "(i) -> (i : ell)"}', r"is for 1 dimension\(s\)"),
        ('{map = "(i, j) -> (i : dense, j : ell)", width = 8}', "cannot read the format"),
        ('"ell"', "needs a map"),
    ],
)
def test_wrong_attributes(fields, message):
    source = f"func.func @f(%A: tensor<?x?xf64, #loom.format<{fields}>>) {{ return }}"
    with pytest.raises(PassloomError, match=f"(?s):1:1: .*{message}"):
        passloom.compile(source)


def test_the_example():
    command = [sys.executable, ROOT / "examples/bitmap_format.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "match SciPy" in done.stdout, done.stderr


def test_threads_share_a_first_level_whose_coordinates_need_a_parent(checker):
    of = 'tensor<?xf64, #loom.format<{map = "(i) -> (i : offsets)"}>>'
    program = f"""
    func.func @add(%x: {of}, %y: {of}) -> {of} {{
      %sum = arith.addf %x, %y : {of}
      return %sum : {of}
    }}"""
    verdict = checker.check(program, "loom-lower{threads=2}", quick=True)
    assert verdict and "2 threads" in str(verdict), str(verdict)
