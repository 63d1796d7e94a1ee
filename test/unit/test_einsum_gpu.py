"""einsum on operands in a GPU's memory, with stand-ins for the driver and cuSPARSE."""

import gc

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.array import calls
from support.arrays import forget_kernels
from support.cuda.cusparse import StandInSparse
from support.cuda.driver import StandIn
from support.cuda.foreign import consume, install_cupy

SIZES = {"i": 9, "j": 7, "k": 3, "l": 5}


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    driver = StandIn().install(monkeypatch)
    StandInSparse(driver).install(monkeypatch)
    yield driver
    forget_kernels()


def on_gpu(data):
    return passloom.tensor(data, device="cuda")


def array(labels, format="dense", seed=0, dtype=np.float64):
    random, shape = np.random.default_rng(seed), [SIZES[each] for each in labels]
    values = (random.integers(1, 5, shape) * (random.random(shape) < 0.5)).astype(dtype)
    return values if format == "dense" else scipy.sparse.coo_array(values).asformat(format)


def dense(data):
    return data.toarray() if hasattr(data, "toarray") else data


@pytest.mark.parametrize(
    ("subscripts", "formats", "options"),
    [
        ("ij,jk,k->i", "csr coo dense", {}),
        ("ij,ik,jk,jl->il", "csr dense dense dense", {}),
        ("ij,ij,jk->ik", "csr csr dense", {}),
        ("ij,ik,jk->ij", "coo dense dense", {"format": "coo"}),
        ("ij,ij->ji", "csr csr", {"format": "csc", "sorted_indices": False}),
        ("ij,jl->il", "csr csr", {"format": "csr"}),
        ("ij,ik,jk->ij", "csr dense dense", {"pattern": array("ij", "csr", 9)}),
    ],
)
def test_the_result_stays_there(stand_in, caplog, subscripts, formats, options):
    terms = subscripts.split("->")[0].split(",")
    operands = list(map(array, terms, formats.split(), range(4)))
    expected = np.einsum(subscripts, *map(dense, operands))
    if (pattern := options.get("pattern")) is not None:
        expected, options = expected * (pattern.toarray() != 0), {"pattern": on_gpu(pattern)}
    resident = list(map(on_gpu, operands))
    stand_in.copies.clear()
    result = passloom.einsum(subscripts, *resident, **options)
    assert all(size <= 8 for direction, size in stand_in.copies if direction != "DtoD")
    assert result.device == "cuda" and not caplog.records
    np.testing.assert_array_equal(result.toarray(), expected, strict=True)
    assert pattern is None or result.indices.toarray().tolist() == pattern.indices.tolist()
    del resident, result, options
    gc.collect()
    assert not stand_in.held


@pytest.mark.parametrize(("subscripts", "format"), [("ij,lj->il", "csr"), ("ij,ij->ij", "coo")])
def test_an_operand_is_converted_once_for_a_sparse_result(caplog, subscripts, format):
    operands = array("ij", "csr", dtype=np.float32), array(subscripts[3:5], "csr", 1)
    resident = list(map(on_gpu, operands))
    passloom.einsum(subscripts, *resident, format=format)
    assert "is converted on the CPU" in caplog.text
    caplog.clear()
    result = passloom.einsum(subscripts, *resident, format=format)
    np.testing.assert_array_equal(result.toarray(), np.einsum(subscripts, *map(dense, operands)))
    assert not caplog.records


def test_a_loop_on_foreign_arrays_moves_only_numbers(stand_in, monkeypatch):
    put, matrix = install_cupy(monkeypatch, stand_in), array("ii", "csr")
    theirs, x = put(matrix), put(expected := np.ones(9))
    for step in range(3):
        x = passloom.einsum(",ij,j->i", 0.5, theirs, x)
        expected, length = 0.5 * matrix @ expected, passloom.einsum("i,i", x, x)
        assert isinstance(length, np.float64) and length == expected @ expected
        if step == 1:
            monkeypatch.setattr(calls, "plan", None)  # Nothing is planned again.
    np.testing.assert_array_equal(consume(x), expected)
    assert max(size for _, size in stand_in.copies) == 8


def test_a_copy_by_einsum_can_be_written():
    source = """func.func @f(%y: memref<?xf64>) {
      linalg.negf ins(%y : memref<?xf64>) outs(%y : memref<?xf64>)
      return
    }"""
    x = on_gpu([1.0, 2.0])
    passloom.compile(source, target="cuda")(y := passloom.einsum("...->...", x))
    assert x.toarray().tolist() == [1, 2] and y.toarray().tolist() == [-1, -2]


def test_another_error_in_a_chain_is_not_blamed_on_inf(stand_in):
    matrix = on_gpu(scipy.sparse.eye_array(3, format="csr"))
    stand_in.failing = "cuLaunchKernel", 0
    with pytest.raises(passloom.PassloomError, match="cuLaunchKernel failed") as caught:
        passloom.einsum("ij,jk,kl", matrix, matrix, matrix, format="csr")
    assert "NaN" not in str(caught.value)


def test_inf_and_nan_are_those_of_the_terms():
    matrix = scipy.sparse.csr_array([[np.inf, 0, 1], [0, 0, 1.0], [0, np.inf, 0]])
    u, v = np.array([[2.0, -1], [1, 1], [1, 1]]), np.ones((3, 2))
    sampled = passloom.einsum("ij,ik,jk->ij", *map(on_gpu, (matrix, u, v)), format="csr")
    np.testing.assert_array_equal(sampled.data.toarray(), [np.nan, 1, 2, np.inf])
    other = scipy.sparse.csr_array([[2.0, -1], [0, 0], [1, 1]])
    chained = passloom.einsum("ij,jk,k->i", *map(on_gpu, (matrix, other, np.ones(2))))
    np.testing.assert_array_equal(chained.toarray(), [np.nan, 2, 0])
    with pytest.raises(passloom.PassloomError, match=r"not finite; .* needs the CPU"):
        passloom.einsum("ij,jk,kl", *[on_gpu(matrix)] * 3, format="csr")


def test_a_mix_names_the_operand(stand_in, monkeypatch):
    matrix, x = array("ij", "csr"), array("j")
    put = install_cupy(monkeypatch, stand_in)
    with pytest.raises(
        passloom.PassloomError, match="operand 1: it is on cpu, but operand 0 is on"
    ):
        passloom.einsum("ij,j", on_gpu(matrix), x)
    with pytest.raises(passloom.PassloomError, match="operand 2: it is on cuda, but operand 1 is"):
        passloom.einsum(",ij,j", 2, passloom.tensor(matrix), put(x))
    with pytest.raises(passloom.PassloomError, match="pattern: it is on cpu, but operand 0 is on"):
        passloom.einsum("ij->ij", on_gpu(matrix), pattern=matrix)
    matrix.indices[0] = 7
    with pytest.raises(passloom.PassloomError, match=r"operand 0: indices\[0\] is 7, out of range"):
        passloom.einsum("ij,j", put(matrix), put(x))


def test_the_same_call_on_each_device():
    x = passloom.tensor(np.arange(4, dtype=np.uint8) * 80)
    on_cpu, there = (passloom.einsum("i,i->i", each, each) for each in (x, x.to("cuda")))
    assert isinstance(on_cpu, np.ndarray) and there.device == "cuda"
    np.testing.assert_array_equal(there.toarray(), x.toarray() ** 2, strict=True)


def test_no_room_for_the_result(stand_in):
    x = on_gpu(np.ones(5000))
    with pytest.raises(MemoryError):
        passloom.einsum("i,j", x, x)
    assert len(stand_in.held) == 1


def test_any_other_new_pattern_is_refused():
    with pytest.raises(passloom.PassloomError, match="does not have the pattern and the format"):
        passloom.einsum("ij->i", on_gpu(array("ij", "csr")), format="coo")
