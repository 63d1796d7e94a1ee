"""What a kernel accepts, what it copies, and what it refuses."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.sparse.sparsify.sparsify import Sparsify
from support.arrays import DENSE, identity
from support.eager import compile_with
from support.formats import FORMATS, random_array, rank_of, tensor_type

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.array([1.0, 10, 100, 1000])


@pytest.fixture
def spmv():
    return passloom.compile(EXAMPLES / "spmv.mlir")


def test_one_compile_serves_every_shape(spmv):
    for shape in [(1, 1), (0, 5), (5, 0), (300, 7), (2000, 3000)]:
        A = scipy.sparse.random_array(shape, density=0.05, format="csr", rng=0)
        x = np.arange(shape[1], dtype=float)
        np.testing.assert_allclose(spmv(A, x), A @ x)
    assert passloom.compile(EXAMPLES / "spmv.mlir") is spmv


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(">f8"),
        X.astype(np.float32),
        X.astype(int),
        np.repeat(X, 2)[::2],
        np.broadcast_to(X, X.shape),
        passloom.tensor(X),
    ],
)
def test_vectors_as_people_have_them(spmv, x):
    assert spmv(np.asfortranarray(DENSE), x).tolist() == (DENSE @ X).tolist()


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_unsorted_and_repeated_indices_add_up_and_stay_untouched(index):
    A = scipy.sparse.csr_array(DENSE)
    assert A.has_canonical_format  # SciPy now remembers this, whatever is done to the arrays.
    A.indptr, A.indices = A.indptr.astype(index), np.array([2, 0, 3, 3, 1, 0], index)
    expected = A.toarray()
    result = identity(tensor_type([None] * 2, "f64", "csr", 32))(A)
    assert (result.indices.tolist(), result.toarray().tolist()) == (
        [0, 2, 1, 3, 0],
        expected.tolist(),
    )
    assert A.indices.tolist() == [2, 0, 3, 3, 1, 0]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_an_operand_that_fits_is_not_copied(layout):
    of = tensor_type([None] * 2, "f64", layout, 32)
    kernel = passloom.compile(f"""
        func.func @f(%A: {of}, %x: tensor<?xf64>) -> (index, index) {{
          %values = sparse_tensor.values %A : {of} to memref<?xf64>
          %buffer = bufferization.to_buffer %x read_only : tensor<?xf64> to memref<?xf64>
          %0 = memref.extract_aligned_pointer_as_index %values : memref<?xf64> -> index
          %1 = memref.extract_aligned_pointer_as_index %buffer : memref<?xf64> -> index
          return %0, %1 : index, index
        }}""")
    A = scipy.sparse.csr_array(DENSE).asformat(layout)
    assert kernel(A, X) == (A.data.ctypes.data, X.ctypes.data)
    snapshot = passloom.tensor(A)
    assert kernel(snapshot, X) == kernel(snapshot, X) != kernel(A, X)


@pytest.mark.parametrize("name", FORMATS)
def test_any_format_round_trips_and_agrees_with_upstreams_reading(name):
    array = random_array(np.random.default_rng(0), [4, 8, 4, 2][: rank_of(name)], "i32", name)
    of = tensor_type([None] * array.ndim, "i32", name, 16)
    result = identity(of)(array)
    np.testing.assert_array_equal(result.toarray(), array, strict=True)
    np.testing.assert_array_equal(identity(of)(result).toarray(), array)
    if "batch" not in name and name != "loose-coo":  # Upstream cannot read those.
        dense = tensor_type([None] * array.ndim, "i32")
        convert = f"%d = sparse_tensor.convert %A : {of} to {dense} return %d : {dense}"
        members = [each for each in Lower().members() if not isinstance(each, Sparsify)]
        kernel = compile_with(f"func.func @f(%A: {of}) -> {dense} {{ {convert} }}", members)
        np.testing.assert_array_equal(kernel(array), array)


def test_a_snapshot_is_a_value(spmv):
    A = scipy.sparse.csr_array(DENSE)
    snapshot = passloom.tensor(A)
    A.data[:], A.indices[:] = 0, 99
    snapshot.toarray()[:] = 0
    assert (snapshot.shape, snapshot.dtype, snapshot.nnz) == ((4, 4), np.float64, 6)
    assert spmv(snapshot, X).tolist() == (DENSE @ X).tolist()
    twins = [copy.deepcopy(snapshot), pickle.loads(pickle.dumps(snapshot))]
    del snapshot
    assert [spmv(twin, X).tolist() for twin in twins] == [(DENSE @ X).tolist()] * 2


def broken(field, at, value, layout="csr"):
    A = scipy.sparse.csr_array(DENSE).asformat(layout)
    (A.coords[1] if field == "coords" else getattr(A, field))[at] = value
    return A


@pytest.mark.parametrize(
    ("A", "x", "complaint"),
    [
        (
            DENSE,
            X[:3],
            r"dimension 0 of argument 1 \(%x\) is 3, but must equal .* \(%A\), which is 4",
        ),
        (DENSE, DENSE, r"argument 1 \(%x\): expected tensor<\?xf64>, got shape \(4, 4\)"),
        (X, X, r"argument 0 \(%A\): expected tensor<\?x\?xf64, sparse>, got shape \(4,\)"),
        (DENSE, X + 0j, r"argument 1 \(%x\): expected dtype float64, got complex128"),
        (scipy.sparse.csr_array(DENSE * 1j), X, r"argument 0 \(%A\): expected dtype float64"),
        (
            DENSE,
            np.full(4, 2**53 + 1),
            r"argument 1 \(%x\): the value 9007199254740993 does not fit",
        ),
        (DENSE, "abcd", r"argument 1 \(%x\): expected numbers, got str"),
        (None, X, r"argument 0 \(%A\): expected numbers, got NoneType"),
        (DENSE, [1, [2, 3]], r"argument 1 \(%x\): cannot read it as an array"),
        (broken("indices", 4, 4), X, r"argument 0 \(%A\): indices\[4\] is 4, out of range"),
        (broken("indices", 0, -1), X, r"indices\[0\] is -1, out of range"),
        (broken("indices", 5, 7, "csc"), X, r"indices\[5\] is 7, out of range"),
        (broken("coords", 2, 9, "coo"), X, r"coords\[1\]\[2\] is 9, out of range"),
        (broken("indptr", 2, 1), X, r"indptr\[2\] is 1, less than the 2 before it"),
        (broken("indptr", 1, 10**9), X, r"indptr\[2\] is 2, less than"),
        (broken("indptr", 4, 60), X, "indptr ends at 60, but there are 6 indices"),
        (broken("indptr", 0, 1), X, "indptr starts at 1"),
    ],
)
def test_bad_arguments_are_named(spmv, A, x, complaint):
    with pytest.raises(PassloomError, match=complaint):
        spmv(A, x)


@pytest.mark.parametrize(
    ("of", "value", "complaint"),
    [
        (
            tensor_type([None] * 2, "f64", "csr", 8),
            np.eye(300),
            "go up to 300, which does not fit 8 bits",
        ),
        (tensor_type([None] * 2, "f64", "bsr"), np.eye(6), "block size 4 does not divide"),
        (
            tensor_type([None] * 2, "f64", "2:4"),
            np.ones((1, 4)),
            "more entries than the 2:4 format",
        ),
        (
            tensor_type([3, None], "f64", "csr"),
            scipy.sparse.csr_array(DENSE),
            r"got shape \(4, 4\)",
        ),
        ("tensor<?xf32>", X, "that cast can lose information"),
        ("i8", 200, "the value 200 does not fit int8"),
        ("i32", 1.5, "expected dtype int32"),
        ("f64", X, r"expected f64, got shape \(4,\)"),
        ("memref<?xf64>", X.tolist(), "takes a float64 array, not list"),
        ("memref<?xf64>", np.broadcast_to(X, 4), "read-only"),
        ("memref<?xf64>", DENSE[:, 0], "strides"),
    ],
)
def test_what_a_type_cannot_hold(of, value, complaint):
    with pytest.raises(PassloomError, match=rf"argument 0 \(%x\): .*{complaint}"):
        identity(of)(value)


def test_the_number_of_arguments(spmv):
    with pytest.raises(PassloomError, match=r"takes 2 argument\(s\), got 1"):
        spmv(DENSE)


def test_memrefs_are_written_in_place_even_over_an_input():
    kernel = passloom.compile(EXAMPLES / "spmv_into.mlir")
    y, x = np.empty(4), X.copy()
    assert kernel(DENSE, X, y) is None
    kernel(DENSE, x, x)
    assert y.tolist() == x.tolist() == (DENSE @ X).tolist()
    with pytest.raises(PassloomError, match=r"argument 2 \(%y\) is 3"):
        kernel(DENSE, X, np.empty(3))


def test_a_strided_memref():
    of = "memref<?xf64, strided<[?], offset: ?>>"
    kernel = passloom.compile(
        f"func.func @f(%v: f64, %m: {of}) {{ linalg.fill ins(%v : f64) outs(%m : {of}) return }}"
    )
    array = np.zeros(5)
    kernel(7, array[::-2])
    assert array.tolist() == [7, 0, 7, 0, 7]


def test_repeats_add_up_in_the_parameters_type(spmv):
    A = scipy.sparse.coo_array((np.array([100, 100], np.int8), ([0, 0], [0, 0])), shape=(1, 1))
    assert spmv(A, [1]).tolist() == [200]


@pytest.mark.parametrize("layout", ["csr", "coo", None])
def test_repeats_that_fit_only_one_by_one_are_refused(layout):
    kernel = identity(tensor_type([None] * 2, "i8", layout) if layout else "tensor<?x?xi8>")

    def repeated(*values):
        yield scipy.sparse.coo_array((values, ([0, 0], [1, 1])), shape=(1, 2))
        yield scipy.sparse.csr_array((values, [1, 1], [0, 2]), shape=(1, 2))

    for A in repeated(100, 100):
        with pytest.raises(PassloomError, match=r"200 does not fit int8, at \[0, 1\]"):
            kernel(A)
    for A in repeated(200, -100):
        assert kernel(A).sum() == 100


@pytest.mark.parametrize("of", [tensor_type([None] * 2, "f64", "csr"), "tensor<?x?xf64>"])
def test_a_conversion_that_no_memory_can_hold(of):
    with pytest.raises(MemoryError, match="no memory can hold an array of shape"):
        identity(of)(scipy.sparse.coo_array(([1.0], ([0], [0])), shape=(2**62, 2)))


@pytest.mark.parametrize("offset", [2**32, 0.5])
def test_a_diagonal_that_scipy_would_move(spmv, offset):
    A = scipy.sparse.eye_array(2, format="dia")
    A.offsets = np.array([offset])
    with pytest.raises(PassloomError, match="offsets"):
        spmv(A, [1, 1])
