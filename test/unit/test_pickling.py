"""Kernels and tensors as pickles, and as copies."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom

SPMV = Path(__file__).parents[2] / "examples" / "spmv.mlir"
A = scipy.sparse.random_array((3000, 2000), density=0.02, format="csr", rng=0)
X = np.arange(2000.0)

needs_linker = pytest.mark.skipif(not shutil.which("ld"), reason="exporting needs binutils' ld")


def call_in_fresh_process(kernel, prelude=""):
    program = f"""
import pickle, sys
{prelude}
kernel, *arguments = pickle.load(sys.stdin.buffer)
pickle.dump(kernel(*arguments), sys.stdout.buffer)
"""
    request = pickle.dumps([kernel, passloom.tensor(A), X])
    done = subprocess.run([sys.executable, "-c", program], input=request, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


@pytest.mark.parametrize("library", [None, "host"])
def test_a_kernel_outlives_its_file(tmp_path, library):
    path = Path(shutil.copy(SPMV, tmp_path))
    kernel = passloom.compile(path, library=library)
    path.unlink()
    np.testing.assert_allclose(call_in_fresh_process(kernel), A @ X)
    twin = pickle.loads(pickle.dumps(kernel))
    assert type(twin) is type(kernel)
    with pytest.raises(passloom.PassloomError, match=r"argument 1 \(%x\)"):
        twin(A, X[1:])


def test_a_kernel_from_a_module():
    kernel = passloom.compile(passloom.Pipeline("canonicalize").run(SPMV))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kernel))(A, X), A @ X)


@needs_linker
@pytest.mark.parametrize("library", [None, "host"])
def test_a_bundle_outlives_its_directory_and_needs_no_mlir(tmp_path, library):
    passloom.compile(SPMV, library=library, threads=2).export(tmp_path / "bundle")
    kernel = passloom.load_kernel(tmp_path / "bundle")
    shutil.rmtree(tmp_path / "bundle")
    twin = pickle.loads(pickle.dumps(kernel))
    assert twin is pickle.loads(pickle.dumps(kernel))
    np.testing.assert_allclose(call_in_fresh_process(twin, "sys.modules['mlir'] = None"), A @ X)


def test_a_process_compiles_a_pickle_once():
    data = pickle.dumps(passloom.compile(SPMV))
    assert pickle.loads(data) is pickle.loads(data)


def test_only_default_threads_follow_the_machine(monkeypatch):
    text = SPMV.read_text()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    default, three = passloom.compile(text), passloom.compile(text, threads=3)
    pickles = pickle.dumps(default), pickle.dumps(three)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    assert pickle.loads(pickles[0]) is passloom.compile(text) is not default
    assert pickle.loads(pickles[1]) is three


def test_a_kernel_is_its_own_copy():
    kernel = passloom.compile(SPMV)
    assert copy.copy(kernel) is copy.deepcopy(kernel) is kernel


@pytest.mark.parametrize("data", [A, A.tocoo(), A.tobsr((2, 2)), X], ids=lambda x: type(x).__name__)
def test_a_tensor_stays_immutable(data):
    tensor = passloom.tensor(data)
    sent = []
    header = pickle.dumps(tensor, protocol=5, buffer_callback=sent.append)
    received = [np.array(buffer.raw()) for buffer in sent]
    twins = [
        pickle.loads(header, buffers=received),
        pickle.loads(pickle.dumps(tensor, protocol=4)),
        copy.deepcopy(tensor),
    ]
    for buffer in received:
        buffer[:] = 0
    for twin in twins:
        np.testing.assert_array_equal(twin.toarray(), tensor.toarray())
        assert not any(buffer.flags.writeable for buffer in twin._buffers)
        assert sys.getsizeof(twin) > twin.nnz * twin.dtype.itemsize
