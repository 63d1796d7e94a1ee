"""Other libraries' arrays on the GPU, in and out, on the stand-in driver."""

import gc
import subprocess

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.devices.cuda.quick_check import ptx_for
from passloom.storage.scipy_formats import unchecked
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSR_LEVELS
from support.arrays import DENSE, identity
from support.cuda.driver import StandIn, needs_ptxas
from support.cuda.foreign import Dense, consume, in_device_memory, install_cupy, moved, words_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

CSR = scipy.sparse.csr_array(DENSE)
VERSIONED = {"max_version": (1, 0)} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}
needs_versions = pytest.mark.skipif(not VERSIONED, reason="needs NumPy 2.1's versioned capsules")


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    return StandIn(1 << 20).install(monkeypatch)


@pytest.fixture
def put(monkeypatch, stand_in):
    return install_cupy(monkeypatch, stand_in)


def address_of(tensor):
    return consume(tensor).ctypes.data


@pytest.mark.parametrize("dtype", "?bHilefdFD")
@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_dense_array_goes_in_and_out_without_a_copy(stand_in, dtype, is_legacy):
    theirs = Dense(in_device_memory(stand_in, DENSE.astype(dtype))[1:], is_legacy=is_legacy)
    view = passloom.tensor(theirs, copy=False)
    back = consume(view, **({} if is_legacy else VERSIONED))
    np.testing.assert_array_equal(back, DENSE.astype(dtype)[1:], strict=True)
    assert back.ctypes.data == theirs.view.ctypes.data and not stand_in.copies
    assert view.device == "cuda" and theirs.streams == [1]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1)])
def test_the_smallest_shapes(put, shape):
    back = consume(passloom.tensor(put(np.full(shape, 2.0))))
    np.testing.assert_array_equal(back, np.full(shape, 2.0), strict=True)


def test_later_changes_do_not_reach_a_copy(stand_in, put):
    theirs = put(CSR)
    ours = passloom.tensor(theirs)
    assert [direction for direction, _ in stand_in.copies[-3:]] == ["DtoD"] * 3
    theirs.data.view[:] = theirs.indices.view[:] = 99
    np.testing.assert_array_equal(ours.toarray(), DENSE)
    assert passloom.tensor(put(DENSE), device="cpu").device == "cpu"


def test_borrowed_memory_outlives_the_queued_work(stand_in, put, monkeypatch):
    view, held_while_waiting = passloom.tensor(put(DENSE), copy=False), []
    monkeypatch.setattr(
        stand_in,
        "StreamSynchronize",
        lambda _: held_while_waiting.append(len(stand_in.memory.sizes)),
    )
    np.testing.assert_array_equal(view.toarray(), DENSE)
    del view
    assert held_while_waiting == [1] and not stand_in.held


@pytest.mark.parametrize(
    ("stream", "waits", "is_foreign"),
    [(None, [], False), (1, [], False), (-1, [], True), (2, [2], True), (7000, [7000], True)],
)
def test_the_consumers_stream(stand_in, stream, waits, is_foreign):
    theirs = consume(passloom.tensor(DENSE, device="cuda"), stream=stream)
    assert stand_in.waits == waits and len(stand_in.held) == 1
    np.testing.assert_array_equal(theirs, DENSE)
    stand_in.calls.clear()
    del theirs
    ending = [call for call in stand_in.calls if "Current" not in call]
    assert ending == ["cuCtxSynchronize"] * is_foreign + ["cuMemFreeAsync"] and not stand_in.held


def test_a_capsule_that_nobody_takes_frees_its_memory(stand_in):
    capsule = passloom.tensor(DENSE, device="cuda").__dlpack__()
    assert stand_in.held
    del capsule
    assert not stand_in.held


@needs_versions
def test_what_a_consumer_may_ask_for():
    ours = passloom.tensor(DENSE, device="cuda")
    shared, copy = consume(ours, **VERSIONED), consume(ours, copy=True, **VERSIONED)
    assert not shared.flags.writeable and copy.flags.writeable
    assert not np.shares_memory(shared, copy)
    np.testing.assert_array_equal(copy, DENSE)
    np.testing.assert_array_equal(np.from_dlpack(ours, device="cpu"), DENSE)
    for options in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}):
        with pytest.raises(BufferError, match="it is on cuda"):
            ours.__dlpack__(**options)
    with pytest.raises(ValueError, match="-2 is not one of DLPack's numbers"):
        ours.__dlpack__(stream=-2)
    with pytest.raises(BufferError, match="take its indptr, indices and data"):
        passloom.tensor(CSR, device="cuda").__dlpack__()


@pytest.mark.parametrize("matrix", [CSR, CSR.tocsc()], ids=["csr", "csc"])
def test_a_matrix_goes_in_and_out_without_a_copy(stand_in, put, matrix, caplog):
    theirs = put(matrix)
    ours = passloom.tensor(theirs, copy=False)
    assert stand_in.copies == [("HtoD", 4), ("DtoH", 4)] and not caplog.records  # Only the flag.
    for name in ("indptr", "indices", "data"):
        assert address_of(getattr(ours, name)) == getattr(theirs, name).view.ctypes.data
    np.testing.assert_array_equal(ours.toarray(), DENSE)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("own", "shown"), [("u4 u4", "i4"), ("u8 u8", "i8"), ("u8 u4", "i8"), ("u1 u2", "i4")]
)
def test_indices_come_out_signed_and_of_one_width(device, own, shown):
    indices = map(np.astype, (CSR.indptr, CSR.indices), own.split())
    ours = passloom.Tensor(CSR.shape, Encoding(CSR_LEVELS), [*indices, CSR.data]).to(device)
    np.testing.assert_array_equal(ours.indptr.toarray(), CSR.indptr.astype(shown), strict=True)
    np.testing.assert_array_equal(ours.indices.toarray(), CSR.indices.astype(shown), strict=True)
    assert ours.data.device == device and not hasattr(passloom.tensor(CSR.tocoo()), "indptr")


def outcome(data):
    try:
        ours = passloom.tensor(data, copy=False)
    except passloom.PassloomError as error:
        return str(error)
    return [getattr(ours, name).toarray().tolist() for name in ("indptr", "indices", "data")]


def csr(indptr, indices, shape, data=None):
    data = np.arange(1.0, len(indices) + 1) if data is None else data
    return unchecked(
        "csr", shape, indptr=np.asarray(indptr), indices=np.asarray(indices), data=data
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_damaged_indices_give_what_the_cpu_gives(stand_in, put, dtype):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(120):
        dense = random.random(random.integers(0, 7, 2)) < random.random()
        valid = scipy.sparse.csr_array(dense)
        matrix = csr(valid.indptr.astype(dtype), valid.indices.astype(dtype), dense.shape)
        if len(damaged := matrix.indices if random.random() < 0.6 else matrix.indptr):
            at, limits = random.integers(len(damaged)), np.iinfo(dtype)
            near = damaged[at] + random.integers(-2, 3, 6)
            damaged[at] = random.choice([*near, limits.min, limits.max])
        stand_in.copies.clear()
        theirs, expected = put(matrix), outcome(matrix)
        assert outcome(theirs) == expected
        is_valid = expected == [
            each.tolist() for each in (matrix.indptr, matrix.indices, matrix.data)
        ]
        was_uploaded = sum(direction == "HtoD" for direction, _ in stand_in.copies) > 1
        assert was_uploaded == (not is_valid and not isinstance(expected, str))
        outcomes.add("error" if isinstance(expected, str) else is_valid)
    del theirs
    assert outcomes == {"error", True, False} and not stand_in.held


@pytest.mark.parametrize(
    "matrix",
    [
        csr([0, 1], [0], (2, 2)),
        csr([0, 1, 2], [0.0, 1.0], (2, 2)),
        csr([0, 1, 2], [[0], [1]], (2, 2), np.ones((2, 1))),
        csr([0, 1, 2], [0, 1], (2, 2), np.ones(1)),
        csr([0, 1, 1], [0, 7], (2, 2)),
        csr(np.int32([0, 1, 2]), [0, 1], (2, 2)),
        csr([0, 256], [*range(255), 300], (1, 300)),
        csr([0] * 256 + [2], [0], (256, 1)),
        csr([0, 0, 600], [*range(599), 598], (2, 600)),
    ],
)
def test_odd_arrays_and_the_last_block_give_what_the_cpu_gives(put, matrix):
    assert outcome(put(matrix)) == outcome(matrix)


@needs_ptxas
@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("index_size", [4, 8])
def test_the_check_assembles(tmp_path, chip, index_size):
    (tmp_path / "check.ptx").write_text(ptx_for(index_size))
    command = ["ptxas", "-v", f"-arch={chip}", "check.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " 0 bytes spill stores" in done.stderr


def test_strided_views_and_other_formats(stand_in, put, caplog):
    theirs = put(DENSE)
    theirs.view = theirs.view.T
    np.testing.assert_array_equal(consume(passloom.tensor(theirs, copy=False)), DENSE.T)
    assert not stand_in.copies and not caplog.records
    ours = passloom.tensor(put(CSR.tocoo()))
    np.testing.assert_array_equal(ours.toarray(), DENSE)
    assert ours.device == "cuda" and "only CSR and CSC matrices are read in place" in caplog.text


class Altered(Dense):
    def __init__(self, view, word, value):
        super().__init__(view)
        self.word, self.value = word, value

    def __dlpack__(self, **options):
        words, _ = words_of(capsule := super().__dlpack__(**options))
        words[self.word] = self.value
        return capsule


@needs_versions
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda view: Dense(view, device=(2, 1)), "on GPU 1, but passloom uses only the first"),
        (lambda view: Dense(view[::2]), r"strides \(2,\) are not row-major"),
        (lambda view: Dense(view.view("u1")[1:9].view("f8")), "not aligned for float64"),
        (lambda view: Dense(view.view(">f8")), "cannot read it through DLPack: .*byte order"),
        (lambda view: Altered(view, 0, 2), "its version is 2, not 1"),
        (lambda view: Altered(view, 13, 0x11004), r"no dtype for DLPack's .* \(4, 16, 1\)"),
    ],
)
def test_what_cannot_be_borrowed(stand_in, make, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        passloom.tensor(make(in_device_memory(stand_in, np.ones(4))))
    gc.collect()
    assert not stand_in.held


@needs_versions
def test_a_memref_is_written_in_place_and_never_in_a_copy(stand_in, put):
    source = """gpu.module @m { gpu.func @count(%out: memref<?xindex>) kernel {
      %i = gpu.thread_id x
      memref.store %i, %out[%i] : memref<?xindex>
      gpu.return } }"""
    count, theirs = passloom.compile(source, target="cuda"), put(np.zeros(4, int))
    count(theirs, block=4)
    assert theirs.view.tolist() == [0, 1, 2, 3] and not stand_in.copies
    theirs.view = theirs.view[::2]
    with pytest.raises(passloom.PassloomError, match=r"argument 0.* not row-major"):
        count(theirs, block=2)
    theirs.view.flags.writeable = False
    with pytest.raises(passloom.PassloomError, match="the array is read-only"):
        count(theirs, block=2)


def test_a_cpu_kernel_refuses_them(put):
    for theirs in (put(DENSE), put(CSR)):
        with pytest.raises(passloom.PassloomError, match=r'argument 0.* on cuda.*to\("cpu"\)'):
            identity("tensor<?x?xf64>")(theirs)


@pytest.fixture
def torch(monkeypatch, stand_in):
    """PyTorch for the CPU, whose tensors claim to be on the GPU if they lie in its memory."""
    torch = pytest.importorskip("torch")
    export = torch.Tensor.__dlpack__

    def is_cuda(tensor):
        values = (
            tensor
            if tensor.layout == torch.strided
            else tensor._values()
            if tensor.is_sparse
            else tensor.values()
        )
        return values.data_ptr() in stand_in.memory

    def on_gpu(tensor, stream, **options):
        assert stream == 1
        if not is_cuda(tensor):  # PyTorch has just made it.
            tensor = torch.from_numpy(in_device_memory(stand_in, tensor.numpy()))
        return moved(export(tensor, **options), (1, 0), (2, 0))

    monkeypatch.setattr(torch.Tensor, "is_cuda", property(is_cuda), raising=False)
    monkeypatch.setattr(torch.Tensor, "cpu", torch.Tensor.clone, raising=False)
    monkeypatch.setattr(torch.Tensor, "__dlpack_device__", lambda _: (2, 0))
    monkeypatch.setattr(torch.Tensor, "__dlpack__", on_gpu)
    return torch


def test_torch_in_both_directions(stand_in, torch):
    ours = passloom.tensor(CSR, device="cuda")
    stand_in.copies.clear()
    arrays = [consume(each, torch, **VERSIONED) for each in (ours.indptr, ours.indices, ours.data)]
    theirs = torch.sparse_csr_tensor(*arrays, ours.shape)
    np.testing.assert_array_equal(theirs.to_dense(), DENSE)
    again, transposed = passloom.tensor(theirs, copy=False), passloom.tensor(theirs.t(), copy=False)
    assert address_of(again.indices) == address_of(transposed.indices) == address_of(ours.indices)
    assert {size for _, size in stand_in.copies} == {4}
    np.testing.assert_array_equal(transposed.toarray(), DENSE.T)
    coo = torch.sparse_coo_tensor([[1, 0]], arrays[2][:2], (3,))
    assert passloom.tensor(coo).toarray().tolist() == [CSR.data[1], CSR.data[0], 0]


def test_torch_views_and_gradients(stand_in, torch):
    theirs = torch.from_numpy(in_device_memory(stand_in, DENSE * 1j))
    np.testing.assert_array_equal(passloom.tensor(theirs.conj().T).toarray(), DENSE.T * -1j)
    theirs.requires_grad_()
    with pytest.raises(passloom.PassloomError, match="requires a gradient"):
        passloom.tensor(theirs)
    with torch.no_grad():
        assert address_of(passloom.tensor(theirs, copy=False)) == theirs.data_ptr()
