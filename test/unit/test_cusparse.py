"""Calls on cuSPARSE, against stand-ins for it and for the driver."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.devices.cuda.device import the_device
from passloom.runtime.library import library
from support.cuda.cusparse import StandInSparse
from support.cuda.driver import StandIn
from support.products import into_empty, problem, with_empty_rows

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = (f"stand-in {number}" for number in itertools.count())


@pytest.fixture
def sparse(monkeypatch):
    return StandInSparse(StandIn().install(monkeypatch)).install(monkeypatch)


@pytest.fixture
def for_cpu(monkeypatch):
    """A library keeps its device, so each stand-in gets one under a name of its own."""
    monkeypatch.setitem(library._DEVICES, name := next(NAMES), the_device)
    return lambda file, entry: passloom.compile(EXAMPLES / f"{file}.mlir", entry, library=name)


@pytest.mark.parametrize(
    ("file", "entry", "failing"),
    [
        ("spmv", "spmv", "cusparseSpMV"),
        ("spmm", "spmm", "cusparseSpMM_bufferSize"),
        ("sparse_results", "spgemm", "cusparseSpGEMM_compute"),
        ("sparse_results", "spgemm", "cusparseSpGEMM_copy"),
    ],
)
def test_an_error_releases_everything(sparse, for_cpu, file, entry, failing):
    kernel, sparse.failing = for_cpu(file, entry), {failing: 3}
    A = scipy.sparse.eye_array(3, format="csr")
    with pytest.raises(passloom.PassloomError, match=f"{failing}: out of order"):
        kernel(A, np.ones(3) if entry == "spmv" else A)
    assert not sparse.objects and not sparse.driver.held


def test_an_spgemm_that_is_too_large_is_tried_again_in_chunks(sparse, for_cpu):
    sparse.failing = {"cusparseSpGEMM_compute": 11}
    with pytest.raises(passloom.PassloomError, match="cusparseSpGEMM_compute"):
        for_cpu("sparse_results", "spgemm")(np.eye(3), np.eye(3))
    assert sparse.calls.count("cusparseSpGEMM_estimateMemory") == 2
    assert not sparse.objects and not sparse.driver.held


def on_gpu(*arrays):
    return [passloom.tensor(each, device="cuda") for each in arrays]


def moved_by(driver, call, *arguments):
    """The result, and the copies that the call made."""
    driver.copies.clear()
    return call(*arguments), driver.copies.copy()


def test_an_spgemm_goes_to_the_library_and_stays_on_the_device(sparse):
    kernel = passloom.compile(EXAMPLES / "spgemm.mlir", target="cuda")
    A, B = (
        scipy.sparse.random_array(s, density=0.4, format="csr", rng=0) for s in [(7, 5), (5, 6)]
    )
    C, copies = moved_by(sparse.driver, kernel, *on_gpu(A, B))
    assert C.device == "cuda" and not copies and "cuStreamSynchronize" not in sparse.driver.calls
    np.testing.assert_allclose(C.toarray(), (A @ B).toarray())
    on_host = kernel(A, B)
    assert isinstance(on_host, scipy.sparse.csr_array)
    np.testing.assert_allclose(on_host.toarray(), (A @ B).toarray())
    assert kernel(A[:0], B).shape == (0, 6) and kernel(A, np.zeros((5, 2))).nnz == 0
    del C
    assert not sparse.objects and not sparse.driver.held


@pytest.mark.parametrize(
    "blank",
    [
        "%empty = bufferization.alloc_tensor(%rows, %columns) : !CSR",
        """%unfilled = tensor.empty(%rows, %columns) : !CSR
        %zero = arith.constant 0.0 : f64
        %empty = linalg.fill ins(%zero : f64) outs(%unfilled : !CSR) -> !CSR""",
    ],
    ids=["alloc_tensor", "fill"],
)
def test_an_spgemm_may_start_from_any_blank(sparse, blank):
    source = re.sub(r"%empty = .*", blank, (EXAMPLES / "spgemm.mlir").read_text())
    A = np.triu(np.ones((3, 3)))
    np.testing.assert_array_equal(passloom.compile(source, target="cuda")(A, A).toarray(), A @ A)
    assert "cuLaunchKernel" not in sparse.driver.calls


def test_the_library_is_loaded_only_by_a_plan_that_calls_it(sparse):
    passloom.compile(EXAMPLES / "spmv.mlir", target="cuda")(np.eye(3), np.ones(3))
    assert not sparse.loads


@pytest.mark.parametrize(
    ("subscripts", "layout", "element"),
    [
        ("ij,i->j", "csc", "f32"),
        ("ij,jk->ik", "coo-aos", "f64"),
        ("ij,jk->ki", "csr", "complex<f32>"),
    ],
)
def test_products_with_a_dense_result_in_a_plan(sparse, subscripts, layout, element):
    source, _, (A, B, C) = problem(subscripts, [layout, None, None], element)
    kernel = passloom.compile(source, target="cuda", library="cusparse")
    for matrix in with_empty_rows(A):
        np.testing.assert_array_equal(kernel(matrix, B, C), C + np.einsum(subscripts, matrix, B))
    assert {"cusparseSpMV", "cusparseSpMM"} & {*sparse.calls}
    assert not sparse.objects and not sparse.driver.held


@pytest.mark.parametrize(
    ("subscripts", "formats", "function"),
    [
        ("ij,ik,kj->ij", ["csr", None, None, "csr"], "cusparseSDDMM"),
        ("ij,jk,ik->ij", ["coo", None, None, "coo"], "cusparseSDDMM"),
        ("ik,kj->ij", ["coo-aos"] * 3, "cusparseSpGEMM_copy"),
    ],
)
def test_products_with_a_sparse_result_in_a_plan(sparse, subscripts, formats, function):
    source, types, (first, *others, last) = problem(subscripts, formats, "f64")
    kernel = passloom.compile(into_empty(source, types), target="cuda", library="cusparse")
    for matrix in with_empty_rows(first):
        result = kernel(matrix, *others, last).toarray()
        np.testing.assert_array_equal(result, np.einsum(subscripts, matrix, *others))
    assert function in sparse.calls and not sparse.objects and not sparse.driver.held


@pytest.mark.parametrize("library", [None, "cusparse"])
def test_conjugate_gradient_copies_no_vector_to_the_host(sparse, library):
    solve = passloom.compile(EXAMPLES / "conjugate_gradient.mlir", target="cuda", library=library)
    A = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(8, 8), format="csr")
    x, copies = moved_by(sparse.driver, solve, *on_gpu(A, np.ones(8)), 4)
    np.testing.assert_allclose(A @ x.toarray(), 1)
    assert {size for way, size in copies if way != "DtoD"} == {8}
    counts = [sparse.calls.count(f"cusparse{name}") for name in ("CreateCsr", "SpMV")]
    assert counts == ([1, 4] if library else [0, 0])
    del x
    assert not sparse.objects and not sparse.driver.held
