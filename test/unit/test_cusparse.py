"""Calls on cuSPARSE, against stand-ins for it and for the driver."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.devices.cuda.device import the_device
from passloom.runtime.library import library
from support.cuda.cusparse import StandInSparse
from support.cuda.driver import StandIn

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
