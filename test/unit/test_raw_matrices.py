"""SciPy's matrices as other libraries hand them over: unsorted, repeating, or invalid."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom.runtime import arguments
from passloom.runtime.quick_check import Rows
from passloom.storage.validation import check_compressed
from passloom_plugin.dialects.runtime import Demand
from support.eager import compile_eagerly
from support.formats import tensor_type
from support.subscripts import BODIES, Case

EXAMPLES = Path(__file__).parents[2] / "examples"
IN_RANGE, DISTINCT, SORTED = Demand


def messy(dense, layout, random, repeats, index=np.int64):
    """With each row shuffled, and with `repeats` some values split in two."""
    A = scipy.sparse.coo_array(dense if layout == "csr" else dense.T)
    split = random.random(A.nnz) < 0.4 * repeats
    rows, columns = (np.r_[each, each[split]] for each in A.coords)
    values = np.r_[A.data - 3 * split, np.full(split.sum(), 3)].astype(A.dtype)
    order = np.argsort(rows + random.random(len(rows)))
    indptr = np.searchsorted(rows[order], np.arange(A.shape[0] + 1))
    result = scipy.sparse.csr_array((values[order], columns[order], indptr), shape=A.shape)
    result = result if layout == "csr" else result.T
    result.indptr, result.indices = result.indptr.astype(index), result.indices.astype(index)
    return result


@pytest.fixture
def repaired(monkeypatch):
    """The arguments that took the slow way, on which they are sorted."""
    seen, slow_way = [], arguments.host_tensor
    monkeypatch.setattr(
        arguments, "host_tensor", lambda data, dtype: seen.append(data) or slow_way(data, dtype)
    )
    return seen


def check_on_messy_operands(case, kernel, random, repaired):
    for repeats in (False, True) * 2:
        given, expected = case.sample(random, 0.7)
        given = [
            messy(each, name, random, repeats) if name in ("csr", "csc") else each
            for each, name in zip(given, case.formats, strict=True)
        ]
        result = kernel(*given)
        if scipy.sparse.issparse(result) and result.format == "csr":
            assert check_compressed(result.indptr, result.indices, result.nnz, result.shape)
        np.testing.assert_array_equal(result.toarray() if case.formats[2] else result, expected)
        for each, parameter in zip(given, kernel.signature.parameters, strict=True):
            if parameter.type.demand < (DISTINCT if repeats else SORTED) and each.size:
                assert not any(each is other for other in repaired)


@pytest.mark.parametrize(
    ("maps", "formats", "body", "demands", "row_checks"),
    [
        ("i, j; j; i", ("csr", None, None), "products", [IN_RANGE], (0,)),
        ("i, j; j; i", ("csc", None, None), "products", [IN_RANGE], (0,)),
        ("i, j; j; ", ("csr", None, None), "in order", [SORTED], None),
        ("i, j; ; i", ("csr", None, None), "max", [DISTINCT], (0,)),
        ("i, j; j, k; i, k", ("csr", None, None), "products", [IN_RANGE], (0,)),
        # Four entries of a column update the result in lockstep.
        ("i, j; j, k; i, k", ("csc", None, None), "products", [DISTINCT], ()),
        ("i, j; j, k; i, k", ("csr", "csr", None), "products", [IN_RANGE, IN_RANGE], (0,)),
        ("i, j; j, k; i, k", ("csr", "csr", "csr"), "products", [IN_RANGE, IN_RANGE], ()),
        ("i, j; k, j; i, k", ("csr", "csr", "csr"), "products", [IN_RANGE, IN_RANGE], ()),
        ("i, j; i, j; i", ("csr", "csr", None), "products", [SORTED, SORTED], ()),
        ("i, j; j; i, j", ("csr", None, "csr"), "overwrite", [SORTED], ()),
        ("i, j; ; j, i", ("csr", None, "csr"), "overwrite", [DISTINCT], ()),
    ],
)
def test_a_formula_demands_only_what_it_needs(maps, formats, body, demands, row_checks, repaired):
    case = Case(maps, formats, body, is_blank=True)
    kernel = compile_eagerly(case.source())
    assert [each.type.demand for each in kernel.signature.parameters[: len(demands)]] == demands
    assert row_checks in (None, kernel.signature.row_checks)
    check_on_messy_operands(case, kernel, np.random.default_rng(0), repaired)


@pytest.mark.parametrize("seed", range(10))
def test_random_formulas_on_messy_operands(seed, repaired):
    random = np.random.default_rng(seed)

    def term(rank):
        loops = random.permutation(list("ijk"))[:rank]
        names = [[None], [None, "vector"], [None, "csr", "csr", "csc"]][rank]
        return list(loops), names[random.integers(len(names))]

    a, (b, second), (c, third) = term(2)[0], term(random.integers(3)), term(random.integers(3))
    c = [each for each in c if each in a + b]
    rank_is_kept = len(c) == (third is not None) + (third in ("csr", "csc"))
    formats = ["csr", "csc"][seed % 2], second, third if rank_is_kept else None
    body = "products" if seed % 3 else random.choice(list(BODIES))
    case = Case("; ".join(", ".join(each) for each in (a, b, c)), formats, body, seed % 5 > 0)
    check_on_messy_operands(case, compile_eagerly(case.source()), random, repaired)


def test_any_other_use_of_the_matrix_gets_it_sorted():
    of = tensor_type([None] * 2, "f64", "csr")
    kernel = passloom.compile(f"""
        func.func @f(%A: {of}, %x: tensor<?xf64>) -> (tensor<?xf64>, index) {{
          %n = sparse_tensor.number_of_entries %A : {of}
          %y = linalg.matvec ins(%A, %x : {of}, tensor<?xf64>)
              outs(%x : tensor<?xf64>) -> tensor<?xf64>
          return %y, %n : tensor<?xf64>, index
        }}""")
    y, count = kernel(messy(np.full((9, 9), 5.0), "csr", np.random.default_rng(0), True), [1] * 9)
    assert (y.tolist(), count) == ([46] * 9, 81)


def test_repeats_add_up_in_their_own_type_before_einsum_casts_them():
    for dtype, total in [(bool, 1), (np.int8, -56)]:
        A = scipy.sparse.csr_array((np.array([100, 100]).astype(dtype), [0, 0], [0, 2]))
        assert passloom.einsum("ij,j->i", A, np.ones(1)).tolist() == [total]


def damaged(random, layout):
    A = scipy.sparse.random_array((3000, 3000), density=0.002, format=layout, rng=random)
    edited = A.indptr if random.random() < 0.5 else A.indices
    edited[random.integers(len(edited))] = random.choice([-(2**31), -1, 3000, 20_000, 2**31 - 1])
    return A


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_fault_that_a_loop_finds_gets_the_words_of_the_thorough_check(layout, tmp_path):
    source = EXAMPLES / {"csr": "spmv.mlir", "csc": "spmv_csc.mlir"}[layout]
    kernels = [compile_eagerly(source), passloom.compile(source, threads=1)]
    kernels[0].export(tmp_path)
    kernels.append(passloom.load_kernel(tmp_path))
    assert {each.signature.row_checks for each in kernels} == {(0,)}
    random, x = np.random.default_rng(0), np.ones(3000)
    for _ in range(40):
        A = damaged(random, layout)
        with pytest.raises(PassloomError) as expected:
            passloom.tensor(A)
        for kernel in kernels:
            with pytest.raises(PassloomError) as raised:
                kernel(A, x)
            assert str(raised.value) == f"argument 0 (%A): {expected.value}"


def test_nothing_is_written_before_a_fault_is_found():
    A, y = scipy.sparse.eye_array(3000, format="csr"), np.zeros(3000)
    A.indices[-1] = 3000
    with pytest.raises(PassloomError, match=r"indices\[2999\] is 3000"):
        passloom.compile(EXAMPLES / "spmv_into.mlir")(A, np.ones(3000), y)
    assert not y.any()


def test_a_users_passes_get_rows_as_the_types_say(repaired):
    kernel = passloom.compile(EXAMPLES / "spmv.mlir", passes={"scheduled": "cse"})
    A = messy(np.full((9, 9), 5.0), "csr", np.random.default_rng(0), True, np.int32)
    assert kernel(A, np.ones(9)).tolist() == [45] * 9
    assert len(repaired) == 1


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_the_native_check_agrees_with_the_thorough_one(index):
    quick_check = passloom.compile(EXAMPLES / "spmv.mlir")._machine.quick_check
    random, seen = np.random.default_rng(0), set()
    for _ in range(200):
        shape = random.integers(100, 9000), 9
        A = scipy.sparse.random_array(shape, density=0.2, format="csr", rng=random)
        A.indptr, A.indices = A.indptr.astype(index), A.indices.astype(index)
        edited = A.indptr[1:-1] if random.random() < 0.3 else A.indices
        edited[random.integers(len(edited))] += random.integers(-5, 6)
        try:
            is_sorted = check_compressed(A.indptr, A.indices, len(A.data), A.shape)
            is_distinct = len(set(zip(*A.tocoo().coords, strict=True))) == A.nnz
            expected = True, is_distinct, is_sorted
        except PassloomError:
            expected = False, False, False
        seen.add(expected)
        assert tuple(quick_check(Rows.of(A, ()), demand) for demand in Demand) == expected
    assert len(seen) == 4
