"""Tensors in a GPU's memory, on the stand-in driver."""

import pickle
import threading

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.devices.cuda.device import the_device
from passloom.storage.residence import buffers_on
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSC_LEVELS, CSR_LEVELS
from support.arrays import DENSE, identity
from support.cuda.driver import StandIn

CSR = scipy.sparse.csr_array(DENSE)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    return StandIn(1 << 20).install(monkeypatch)


@pytest.mark.parametrize(
    "data",
    [DENSE, DENSE.T, DENSE.astype(">f4"), np.float32(3), np.zeros((0, 3)), CSR, CSR.tocoo()],
    ids=["dense", "strided", "swapped", "scalar", "empty", "csr", "coo"],
)
def test_there_and_back(stand_in, data):
    expected = data.toarray() if scipy.sparse.issparse(data) else data
    there = passloom.tensor(data, device="cuda")
    back, unpickled = there.to("cpu"), pickle.loads(pickle.dumps(there))
    assert (there.device, back.device, unpickled.device) == ("cuda", "cpu", "cuda")
    assert there.to("cuda") is passloom.tensor(there) is there and back.to("cpu") is back
    for each in (there, back, unpickled, back.to("cuda"), passloom.tensor(there, device="cpu")):
        np.testing.assert_array_equal(each.toarray(), expected)
    if there.ndim:
        np.testing.assert_array_equal(there.tocoo().toarray(), expected)
    del there, unpickled
    assert not stand_in.held


def test_nothing_is_downloaded_in_silence(stand_in):
    matrix, dense = (passloom.tensor(each, device="cuda") for each in (CSR, DENSE))
    assert repr(matrix).endswith(f"(dense, compressed), {CSR.nnz} stored on cuda>")
    with pytest.raises(TypeError, match=r'is on cuda: call toarray\(\) or \.to\("cpu"\)'):
        np.asarray(dense)
    csr = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"
    for declared in ("tensor<?x?xf64>", f"tensor<?x?xf64, {csr}>", "f64"):
        for argument in (matrix, dense):
            with pytest.raises(passloom.PassloomError, match=r'argument 0.* on cuda.*to\("cpu"\)'):
                identity(declared)(argument)
    assert {direction for direction, _ in stand_in.copies} == {"HtoD"}


@pytest.mark.parametrize(
    ("device", "complaint"),
    [
        ("vulkan", "keeps no data: its kernels copy"),
        ("cuda:1", "only the first GPU"),
        ("tpu", "unknown device 'tpu'"),
        (0, "unknown device 0"),
    ],
)
def test_other_devices(device, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        passloom.tensor(DENSE, device=device)


def test_a_view_on_the_host():
    array = np.arange(3.0)
    view, copy = passloom.tensor(array, copy=False), passloom.tensor(array)
    assert np.shares_memory(np.from_dlpack(view), array) and array.flags.writeable
    array[0] = 9
    assert (view.toarray()[0], copy.toarray()[0]) == (9, 0)


def test_another_form_is_made_once_and_not_in_silence(stand_in, caplog):
    device, matrix = the_device(), passloom.tensor(CSR.astype(F32), device="cuda")
    own = buffers_on(device, matrix, Encoding(CSR_LEVELS, 32, 32), F32)
    assert len(stand_in.copies) == 3 and not caplog.records
    wide = buffers_on(device, matrix, Encoding(CSR_LEVELS), F32)
    assert wide[2] is own[2] and wide[1].download().tolist() == CSR.indices.tolist()
    assert "its positions have 32 bits, but the kernel takes 64" in caplog.text
    by_columns = buffers_on(device, matrix, Encoding(CSC_LEVELS, 32, 32), F64)
    np.testing.assert_array_equal(by_columns[2].download(), CSR.tocsc().data, strict=True)
    (dense,) = buffers_on(device, matrix, None, F32)
    np.testing.assert_array_equal(dense.download(), DENSE)
    stand_in.calls.clear()
    assert buffers_on(device, matrix, None, F32) == (dense,)
    assert not stand_in.calls and len(caplog.records) == 3


def test_running_out_of_memory(stand_in):
    large = scipy.sparse.csr_array(np.ones((1, 100_000)))  # Its indices fit, but not its values.
    with pytest.raises(MemoryError, match="the GPU has no room for 800000 more bytes"):
        passloom.tensor(large, device="cuda")
    assert not stand_in.held
    with pytest.raises(MemoryError):
        the_device().allocate(2**64 + 8)
    for _ in range(5):
        assert passloom.tensor(large.data, device="cuda").toarray().all()


@pytest.mark.parametrize(("before", "after"), [(0, 2**30), (2**40, 2**40)])
def test_the_pool_keeps_freed_memory(stand_in, before, after):
    stand_in.kept_bytes = before
    the_device()
    assert stand_in.kept_bytes == after


def test_any_thread_frees_and_a_failure_to_free_is_quiet(stand_in):
    tensors = [passloom.tensor(DENSE, device="cuda") for _ in range(2)]
    (thread := threading.Thread(target=tensors.pop)).start()
    thread.join()
    assert len(stand_in.held) == 1
    stand_in.failing = "cuMemFreeAsync", 1
    tensors.pop()  # Pytest would report an error in a finalizer.
    assert stand_in.calls.count("cuMemFreeAsync") == 2 and not stand_in.depth
