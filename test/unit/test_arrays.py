"""NumPy's and SciPy's arrays as people have them, through `compile`, `einsum` and `tensor`."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from support.arrays import DENSE, check_read_as, check_refused, identity
from support.formats import tensor_type

FIELDS = {
    **dict.fromkeys(["csr", "csc", "bsr"], ("data", "indices", "indptr")),
    "coo": ("data", "coords"),
    "dia": ("data", "offsets"),
}


def state(array):
    return pickle.dumps(vars(array) if scipy.sparse.issparse(array) else array)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    copy[...] = array
    return copy


DISGUISES = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "int64": lambda array: array.astype(np.int64),
    "int8": lambda array: array.astype(np.int8),
    "list": np.ndarray.tolist,
}


def in_layout(layout, array=DENSE):
    given = scipy.sparse.csr_array(array)
    return given.tobsr((2, 2)) if layout == "bsr" else given.asformat(layout)


def unsorted(layout):
    """DENSE, with each entry stored as two halves, backwards within each row."""
    A = in_layout(layout)
    assert A.has_canonical_format  # SciPy now remembers this, whatever is done to the arrays.
    order = np.repeat(np.arange(len(A.data))[::-1], 2)
    if layout == "coo":
        A.coords = tuple(each[order] for each in A.coords)
    else:
        order = order[np.argsort(np.searchsorted(A.indptr, order, "right"), kind="stable")]
        A.indices, A.indptr = A.indices[order], 2 * A.indptr
    A.data = A.data[order] / 2
    return A


def disguised(A, disguise, fields):
    for field in fields:
        old = getattr(A, field)
        setattr(A, field, tuple(map(disguise, old)) if field == "coords" else disguise(old))
    return A


@pytest.mark.parametrize("layout", [*FIELDS, "lil", "dok"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_scipy_format(layout, kind):
    check_read_as(DENSE, getattr(scipy.sparse, f"{layout}_{kind}")(DENSE), state)


@pytest.mark.parametrize(("layout", "shape"), [("csr", 16), ("dok", 16), ("coo", (2, 2, 4))])
def test_other_ranks(layout, shape):
    array = DENSE.reshape(shape)
    check_read_as(array, scipy.sparse.coo_array(array).asformat(layout), state)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_dense_arrays_in_any_memory(disguise):
    check_read_as(DENSE, DISGUISES[disguise](DENSE), state)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_and_broadcasts(tmp_path):
    np.save(tmp_path / "A.npy", DENSE)
    for array in np.matrix(DENSE), np.ma.array(DENSE), np.load(tmp_path / "A.npy", mmap_mode="r"):
        check_read_as(DENSE, array, state)
    check_read_as(np.tile(DENSE[0], (4, 1)), np.broadcast_to(DENSE[0], (4, 4)), state)
    check_refused(np.ma.masked_equal(DENSE, 2), "it has masked elements")


@pytest.mark.parametrize("layout", FIELDS)
@pytest.mark.parametrize("disguise", [name for name in DISGUISES if name != "list"])
def test_sparse_arrays_in_any_memory(layout, disguise):
    for fields in (FIELDS[layout], *([field] for field in FIELDS[layout])):
        check_read_as(DENSE, disguised(in_layout(layout), DISGUISES[disguise], fields), state)


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("disguise", ["fortran", "read-only", "byte-swapped"])
def test_unsorted_and_repeated_indices_behind_a_stale_flag(layout, disguise):
    check_read_as(DENSE, disguised(unsorted(layout), DISGUISES[disguise], FIELDS[layout]), state)


def test_scipys_own_product_merges_rightly():
    A = scipy.sparse.random_array((30, 30), density=0.2, format="csr", rng=0)
    square = A @ A
    assert not square.has_sorted_indices
    product = passloom.einsum("ij,ij->ij", square, A, format="csr")
    assert np.array_equal(product.toarray(), square.toarray() * A.toarray())


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
def test_spare_room_after_the_last_entry_is_ignored(layout):
    for A in in_layout(layout), unsorted(layout):
        A.indices, A.data = np.append(A.indices, [99, -1]), np.concatenate([A.data, A.data[:1]])
        check_read_as(DENSE, A, state)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_stored_zeros_stay_stored(layout):
    A = in_layout(layout)
    A.data[A.data == 4] = 0
    check_read_as(np.where(DENSE == 4, 0, DENSE), A, state)
    for wanted in ("csr", "coo", "dcsr"):
        assert identity(tensor_type([None] * 2, "f64", wanted, 32))(A).nnz == 6


def edited(A, field, at, value):
    (A.coords[1] if field == "coords" else getattr(A, field))[at] = value
    return A


def replaced(A, field, value):
    setattr(A, field, value)
    return A


def thin():
    return scipy.sparse.bsr_array(DENSE, blocksize=(1, 2))


@pytest.mark.parametrize(
    ("A", "complaint"),
    [
        (
            edited(in_layout("csr"), "indices", 4, 4),
            "indices[4] is 4, out of range for a size of 4",
        ),
        (edited(in_layout("csc"), "indices", 0, -1), "indices[0] is -1, out of range"),
        (
            edited(in_layout("bsr"), "indices", 1, 2),
            "indices[1] is 2, out of range for a size of 2",
        ),
        (edited(thin(), "indices", 1, 2**30), "indices[1] is 1073741824, out of range"),
        (edited(in_layout("coo"), "coords", 2, 9), "coords[1][2] is 9, out of range"),
        (edited(in_layout("lil"), "rows", 3, [7]), "rows[3][0] is 7, out of range"),
        (edited(in_layout("lil"), "data", 3, [1.0] * 999), "rows[3] and data[3] are not lists of"),
        (edited(in_layout("csr"), "indptr", 2, 1), "indptr[2] is 1, less than the 2 before it"),
        (edited(in_layout("bsr"), "indptr", 1, 9), "indptr[2] is 4, less than the 9 before it"),
        (edited(thin(), "indptr", 1, 10**9), "indptr[2] is 2, less than"),
        (edited(in_layout("csr", DENSE[0]), "indptr", 1, 10**9), "indptr ends at 1000000000"),
        (replaced(in_layout("csr"), "indices", np.full(6, 2**32)), "indices[0] is 4294967296, out"),
        (
            replaced(in_layout("csr"), "indices", np.zeros(6)),
            "indices must be a vector of integers",
        ),
        (replaced(in_layout("csr"), "indptr", np.zeros(0, int)), "indptr has 0 elements"),
        (replaced(in_layout("csr"), "data", np.ones(5)), "6 indices and 5 values"),
        (replaced(in_layout("bsr"), "data", np.ones((4, 3, 3))), "blocks of 3 x 3 do not divide"),
        (replaced(in_layout("dia"), "offsets", np.zeros(1, int)), "not a valid dia array"),
    ],
    ids=lambda each: each if isinstance(each, str) else each.format,
)
def test_a_broken_array_is_refused_with_the_place(A, complaint):
    check_refused(A, complaint)


BIG = np.array([[0, 1], [0, 2**53 + 1]])
CSR_F64, CSR_I8 = (tensor_type([None] * 2, element, "csr") for element in ("f64", "i8"))


@pytest.mark.parametrize(
    ("of", "value", "complaint"),
    [
        ("tensor<?x?xf64>", BIG, "the value 9007199254740993 does not fit float64, at [1, 1]"),
        (CSR_F64, BIG, "does not fit float64, at [1, 1]"),
        (CSR_F64, passloom.tensor(scipy.sparse.csc_array(BIG)), "does not fit float64, at [1, 1]"),
        (CSR_F64, scipy.sparse.csr_array(BIG), "does not fit float64, at data[1]"),
        (CSR_I8, scipy.sparse.coo_array([[0, 128]]), "the value 128 does not fit int8, at data[0]"),
        ("tensor<?xui8>", np.array([1, -1]), "the value -1 does not fit uint8, at [1]"),
        ("tensor<?xi64>", np.array([2**63], np.uint64), "does not fit int64, at [0]"),
        ("tensor<?xi1>", [0, 1, 2], "the value 2 does not fit bool, at [2]"),
        ("tensor<?xf32>", np.array([np.nan, 0.1]), "(the value 0.1 does not fit float32, at [1])"),
        ("tensor<?xf64>", np.array([1, 2j]), "(the value 2j does not fit float64, at [1])"),
        ("tensor<?xf32>", [0.1, 1e39], "the value 1e+39 does not fit float32, at [1]"),
        ("f16", 10**5, "the value 100000 does not fit float16"),
        ("i64", 2**64, "it has an integer that does not fit 64 bits"),
    ],
    ids=lambda each: each[:24] if isinstance(each, str) else "",
)
def test_a_lossy_cast_is_refused_with_the_place(of, value, complaint):
    with pytest.raises(PassloomError, match=rf"^argument 0 \(%x\): .*{re.escape(complaint)}"):
        identity(of)(value)


@pytest.mark.parametrize("layout", [*FIELDS, "lil", "dok", "dense"])
def test_a_snapshot_ignores_later_changes(layout):
    A = DENSE.copy() if layout == "dense" else in_layout(layout)
    snapshot = passloom.tensor(A)
    if layout in FIELDS:
        disguised(A, lambda array: array.fill(77) or array, FIELDS[layout])
    else:
        A[0, :] = 77
    check_read_as(DENSE, snapshot, pickle.dumps)


def test_a_sparse_tensor_converts_to_scipy_without_densifying():
    A = scipy.sparse.coo_array(([1.0, 0], ([5, 2], [10**12 - 1, 0])), shape=(10**12, 10**12))
    result = passloom.einsum("ij->ij", A, format="dcsr")
    result.tocoo().data[:] = 7
    back = result.tocoo()
    assert (back.shape, back.row.tolist(), back.data.tolist()) == (A.shape, [2, 5], [0, 1])
