"""`scripts/gpu-check` for generated kernels, at tiny sizes on the stand-in driver."""

import gc
import json
import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import passloom
from benchmarks import gpu_generated, gpu_libraries, gpu_operands, gpu_timing
from benchmarks.gpu_products import PRODUCTS
from support.cuda.cusparse import StandInSparse
from support.cuda.driver import StandIn
from support.cuda.foreign import consume, install_cupy
from support.gpu_formulas import FORMULAS

SMALL = gpu_generated.Scale(FORMULAS[:1], rows=9, columns=12, side=2)
QUICK = gpu_timing.Scale((64,), (), ballast_bytes=1024, rounds=1)


@pytest.fixture
def sparse(monkeypatch):
    return StandInSparse(StandIn().install(monkeypatch)).install(monkeypatch)


def test_every_check_passes(sparse, tmp_path, monkeypatch):
    put = install_cupy(monkeypatch, sparse.driver)
    library = gpu_libraries.Library(
        dense=put,
        csr=put,
        values=lambda matrix: matrix.data,
        from_dlpack=consume,
        to_numpy=np.asarray,
        address=lambda array: (array if isinstance(array, np.ndarray) else array.view).ctypes.data,
        new_stream=nullcontext,
    )
    monkeypatch.setattr(gpu_libraries, "installed", lambda: {"cupy": lambda: library})
    gpu_generated.build(tmp_path, SMALL)
    for check in gpu_generated.checks(tmp_path, SMALL).values():
        check()
    gc.collect()
    assert not sparse.driver.held


@pytest.mark.parametrize("kind", gpu_operands.MATRICES)
def test_the_timed_matrices(kind):
    matrix = gpu_operands.MATRICES[kind](100_000)
    matrix.check_format()
    assert matrix.has_canonical_format and matrix.indices.dtype == matrix.indptr.dtype == np.int32
    assert matrix.nnz == pytest.approx(100_000, rel=0.02)


def test_every_product_is_timed(sparse, tmp_path, capsys):
    gpu_timing.build(tmp_path, QUICK)
    gpu_timing.checks(tmp_path, QUICK)["skewed-64"]()
    rows = re.findall(r"^\| (\w+(?: \d+)?) +\| \d", capsys.readouterr().out, re.M)
    assert rows == [
        "spmv",
        *(f"{name} {n}" for name in ("spmm", "sddmm", "fused") for n in (32, 128)),
    ]
    assert not sparse.driver.held and not sparse.objects


def test_a_wrong_result_gets_no_time(sparse, tmp_path, monkeypatch):
    spmv = PRODUCTS[0]
    monkeypatch.setattr(gpu_timing, "PRODUCTS", [spmv])
    gpu_timing.build(tmp_path, replace(QUICK, variants=("share=0",)))
    wrong = spmv.source.replace("arith.constant 0.0", "arith.constant 1.0")
    passloom.compile(wrong, target="cuda").export(tmp_path / "spmv" / "wrong")
    with pytest.raises(passloom.PassloomError, match=r"^spmv \(wrong\) differs from SciPy$"):
        gpu_timing.checks(tmp_path, QUICK)["stencil-64"]()
    (race,) = json.loads((tmp_path / "stencil-64.json").read_text())
    assert (list(race["ours"]), list(race["theirs"])) == (["default", "share=0"], ["ALG1", "ALG2"])
    sparse.failing["cusparseSpMV_bufferSize"] = 10
    with pytest.raises(passloom.PassloomError, match=r"spmv on cuSPARSE \(ALG2\): .*out of order"):
        gpu_timing.checks(tmp_path, QUICK)["stencil-64"]()


def test_the_summary(tmp_path, capsys):
    for kind, seconds in ("stencil", 1), ("skewed", 9):
        ours = {"default": [3, 12, True], "share=0": [2, 12, True]}
        theirs = {"ALG1": [seconds, 6, True], "ALG2": [20, 20, True]}
        race = {"label": "spmv", "target": 1.1, "ours": ours, "theirs": theirs}
        (tmp_path / f"{kind}-64.json").write_text(json.dumps([race]))
    with pytest.raises(passloom.PassloomError, match="slower than the targets for an H100: spmv"):
        gpu_timing.checks(tmp_path, QUICK)["summary"]()
    row = "| spmv | 2 of 3 | 1.10 | 1.00 | 0.50 | share=0 at 1.50 |"
    assert row in re.sub(" +", " ", capsys.readouterr().out)
