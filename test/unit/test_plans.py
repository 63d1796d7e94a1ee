"""Calls of ordinary functions on the target `cuda`, against the stand-in driver."""

import ctypes
import json
import os
import pickle
import platform
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom.cli.run import main
from passloom.compiler import compiler
from support.cuda.driver import StandIn
from support.cuda.foreign import consume, install_cupy
from support.formats import tensor_type

ROOT = Path(__file__).parents[2]
SPMV, STORED = ROOT / "examples/spmv.mlir", ROOT / "test/unit/stored/cuda-plan-1"
A = scipy.sparse.random_array((9, 7), density=0.4, format="csr", rng=0)
X = np.arange(7.0)

AXPY = """
!x = memref<?xf32, strided<[?], offset: ?>>
func.func @axpy(%a: f32, %x: tensor<?xf32>, %y: !x, %z: !x) {
  %zero = arith.constant 0.0 : f32
  %is_positive = arith.cmpf ogt, %a, %zero : f32
  %buffer = bufferization.to_buffer %x read_only : tensor<?xf32> to memref<?xf32>
  linalg.map ins(%buffer, %z : memref<?xf32>, !x) outs(%y : !x) (%xi: f32, %zi: f32, %_: f32) {
    %sum = math.fma %a, %xi, %zi : f32
    linalg.yield %sum : f32
  }
  %copy = memref.cast %buffer : memref<?xf32> to !x
  linalg.add ins(%copy, %y : !x, !x) outs(%y : !x)
  cf.assert %is_positive, "a is positive"
  return
}"""
MANY = """
!x = tensor<?x?xcomplex<f32>>
func.func @many(%a: complex<f32>, %flag: i1, %x: !x, %one: tensor<f32>, %n: index)
    -> (!x, !x, !x, f32, tensor<?xi1>) {
  %y = linalg.map ins(%x : !x) outs(%x : !x) (%xi: complex<f32>, %_: complex<f32>) {
    %product = complex.mul %a, %xi : complex<f32>
    linalg.yield %product : complex<f32>
  }
  %number = tensor.extract %one[] : tensor<f32>
  %flags = tensor.splat %flag[%n] : tensor<?xi1>
  return %y, %y, %x, %number, %flags : !x, !x, !x, f32, tensor<?xi1>
}"""


@pytest.fixture
def stand_in(monkeypatch):
    return StandIn().install(monkeypatch)


@pytest.fixture
def spmv():
    return passloom.compile(SPMV, target="cuda")


def on_gpu(data):
    return passloom.tensor(data, device="cuda")


def writable(vector):
    source = "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"
    return passloom.compile(source, target="cuda")(on_gpu(vector))


def test_host_operands_are_converted_as_on_the_cpu(stand_in, spmv):
    for matrix, vector in (A, X), (A.tocoo(), X.astype(np.int8)), (A.toarray(), X.tolist()):
        np.testing.assert_allclose(spmv(matrix, vector), A @ X, strict=True)
    assert spmv(A[:0], X).shape == (0,) and not stand_in.held


def test_a_tensor_keeps_its_copy_on_the_device(stand_in, spmv):
    kept = passloom.tensor(A)
    spmv(kept, X)
    stand_in.copies.clear()
    np.testing.assert_allclose(spmv(kept, X), A @ X)
    assert stand_in.copies == [("HtoD", 7 * 8), ("DtoH", 9 * 8)]
    del kept
    assert not stand_in.held


def test_a_tensor_keeps_the_transpose_that_a_plan_asks_for(stand_in):
    by_columns = SPMV.read_text().replace("i : dense, j : compressed", "j : dense, i : compressed")
    kernel = passloom.compile(by_columns, target="cuda", reassociate=False)
    assert len(kernel.signature.forms) == 1
    kernel(kept := passloom.tensor(A), X)
    stand_in.copies.clear()
    np.testing.assert_allclose(kernel(kept, X), A @ X)
    assert len(stand_in.copies) == 2


def test_resident_operands_cost_no_copy_and_no_wait(stand_in, spmv):
    operands = on_gpu(A), on_gpu(X)
    stand_in.calls.clear()
    y = spmv(*operands)
    assert y.device == "cuda" and not [n for n in stand_in.calls if "cpy" in n or "Sync" in n]
    np.testing.assert_allclose(spmv(on_gpu(A.T.tocsr()), y).toarray(), A.T @ A @ X)
    del operands, y
    assert not stand_in.held


def test_foreign_arrays_are_read_and_written_where_they_lie(stand_in, monkeypatch, spmv):
    put = install_cupy(monkeypatch, stand_in)
    whole, x = put(np.zeros(10)), put(np.arange(-1.0, 7))
    x.view, y = x.view[1:], type(whole)(whole.view[1:])  # Aligned only as their elements are.
    np.testing.assert_allclose(spmv(put(A), x).toarray(), A @ X)
    stand_in.copies.clear()
    into = passloom.compile(ROOT / "examples/spmv_into.mlir", target="cuda")
    into(put(A), x, y)
    np.testing.assert_allclose(whole.view, [0, *A @ X])
    assert all(size <= 8 for _, size in stand_in.copies)
    y.view = np.repeat(y.view, 2)[::2]
    with pytest.raises(PassloomError, match=r"argument 2 \(%y\): its strides"):
        into(put(A), x, y)


@pytest.mark.parametrize(
    "arguments",
    [(A,), (A, X[1:]), (A, 1j * X), (A, np.ones((7, 1))), ("A", X)],
    ids=["count", "size", "dtype", "rank", "type"],
)
def test_bad_input_gets_the_error_of_the_cpu_before_a_launch(stand_in, spmv, arguments):
    with pytest.raises(PassloomError) as on_cpu:
        passloom.compile(SPMV)(*arguments)
    with pytest.raises(PassloomError) as on_cuda:
        spmv(*arguments)
    assert str(on_cuda.value) == str(on_cpu.value)
    assert "cuLaunchKernel" not in stand_in.calls and not stand_in.held


def test_a_mix_of_places_names_the_argument(stand_in, spmv):
    with pytest.raises(PassloomError, match=r"1 \(%x\): it is on cpu, but argument 0 .* on cuda"):
        spmv(on_gpu(A), X)
    with pytest.raises(PassloomError, match=r"1 \(%x\): it is on cuda, but argument 0 .* on cpu"):
        spmv(A, on_gpu(X))


@pytest.mark.parametrize("place", [np.asarray, on_gpu])
def test_scalars_and_several_results(stand_in, place):
    x = (np.arange(6) + 1j).astype(np.complex64).reshape(2, 3)
    *arrays, number, flags = passloom.compile(MANY, target="cuda")(2 - 1j, True, place(x), 1.5, 3)
    assert number == 1.5 and type(number) is np.float32 and type(flags) is type(place(x))
    for result, expected in zip(
        [*arrays, flags], [*[(2 - 1j) * x] * 2, x, [True] * 3], strict=True
    ):
        np.testing.assert_array_equal(passloom.tensor(result).toarray(), expected)
    del arrays, flags, result
    assert not stand_in.held


def test_memrefs_are_written_in_place(stand_in):
    axpy, whole = passloom.compile(AXPY, target="cuda"), np.arange(12, dtype=np.float32)
    x, expected = np.ones(6, np.float32), whole.copy()
    expected[::-2] = 3 * x + whole[::2]
    axpy(2, x, whole[::-2], whole[::2])
    np.testing.assert_array_equal(whole, expected)
    with pytest.raises(PassloomError, match=r"argument 3 \(%z\): it overlaps"):
        axpy(2, x, whole[:6], whole[1:7])
    assert not stand_in.held


def test_a_write_to_a_resident_memref_does_not_reach_a_tensor(stand_in):
    y = writable(np.arange(5, dtype=np.float32))
    snapshot = passloom.tensor(y)
    passloom.compile(AXPY, target="cuda")(2, y, y, y)
    np.testing.assert_array_equal(y.toarray(), 4 * np.arange(5))
    np.testing.assert_array_equal(snapshot.toarray(), np.arange(5))


def test_a_memref_refuses_an_immutable_tensor_and_its_arrays(stand_in):
    axpy, matrix = passloom.compile(AXPY, target="cuda"), on_gpu(A.astype(np.float32))
    y = writable(A.data.astype(np.float32))
    for each in matrix, matrix.data, matrix.indices, on_gpu(y):
        with pytest.raises(PassloomError, match=r"argument 2 \(%y\): .* Tensor is immutable"):
            axpy(2, y, each, y)


def test_a_result_keeps_no_form_that_a_write_would_make_stale(stand_in, spmv):
    matrix, x = on_gpu(A), writable(X.astype(np.float32))
    np.testing.assert_allclose(spmv(matrix, x).toarray(), A @ X)
    consume(x).ctypes.data_as(ctypes.POINTER(ctypes.c_float))[0] = 5
    np.testing.assert_allclose(spmv(matrix, x).toarray(), A @ [5, *X[1:]])


def test_a_dense_result_never_lies_in_the_indices_of_an_operand(stand_in):
    csr = tensor_type([None] * 2, "f64", "csr", 32)
    source = f"""func.func @f(%A: {csr}) -> memref<?xi32> {{
      %columns = sparse_tensor.coordinates %A {{level = 1 : index}} : {csr} to memref<?xi32>
      return %columns : memref<?xi32>
    }}"""
    matrix = on_gpu(A)
    columns = passloom.compile(source, target="cuda")(matrix)
    np.testing.assert_array_equal(columns.toarray(), A.indices)
    assert consume(columns).ctypes.data != consume(matrix.indices).ctypes.data


def test_a_guard_that_fails_frees_everything(stand_in):
    x, y, z = np.ones((3, 4), np.float32)
    with pytest.raises(PassloomError, match="a is positive"):
        passloom.compile(AXPY, target="cuda")(-1, x, y, z)
    assert not stand_in.held


@pytest.mark.parametrize(
    "failing",
    [
        ("cuModuleGetFunction", 0),
        *[("cuMemAllocAsync", number) for number in (1, 4)],
        *[("cuMemcpy", number) for number in (1, 4)],
        ("cuLaunchKernel", 0),
    ],
    ids=str,
)
def test_a_driver_error_frees_everything(stand_in, spmv, failing):
    stand_in.failing = failing
    with pytest.raises(PassloomError, match=f"{failing[0]} failed") as kept:
        spmv(A, X)
    assert kept.tb and not stand_in.held
    np.testing.assert_allclose(spmv(A, X), A @ X)


@pytest.mark.parametrize("count", [2**40, 2**61])
def test_a_result_that_is_too_large_is_a_memory_error(stand_in, count):
    with pytest.raises(MemoryError):
        passloom.compile(MANY, target="cuda")(1, True, np.ones((2, 2), np.complex64), 1, count)
    assert not stand_in.held


def test_ctrl_c_ends_a_loop_of_launches(stand_in, monkeypatch, request):
    # A shell starts a background job with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    solve = passloom.compile(ROOT / "examples/conjugate_gradient.mlir", target="cuda")

    def launch(*_):
        if stand_in.calls.count("cuLaunchKernel") == 20:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(stand_in, "LaunchKernel", launch)
    with pytest.raises(KeyboardInterrupt):
        solve(scipy.sparse.eye_array(5), np.ones(5), 10**9)
    assert stand_in.calls.count("cuLaunchKernel") == 20 and not stand_in.held


def test_threads_may_call_at_once(stand_in, spmv):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda scale: spmv(A, scale * X), range(6)))
    np.testing.assert_allclose(results, np.outer(range(6), A @ X))


def test_only_generated_atomics_are_relaxed():
    loop = """
    func.func @largest(%at: memref<?xindex>, %x: memref<?xf32>, %out: memref<f32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %x, %c0 : memref<?xf32>
      scf.parallel (%i) = (%c0) to (%n) step (%c1) {
        ATOMIC
      }
      return
    }"""
    kernel = """gpu.module @m { gpu.func @largest(%i: index, %x: memref<?xf32>, %out: memref<f32>)
        kernel { ATOMIC gpu.return } }"""
    atomic = """%v = memref.load %x[%i] : memref<?xf32>
        %old = memref.atomic_rmw maximumf %v, %out[] : (f32, memref<f32>) -> f32
    """
    generated, own = (
        passloom.compile(each.replace("ATOMIC", atomic), target="cuda").ptx
        for each in (loop, kernel)
    )
    assert "atom.relaxed.gpu" in generated and "fence" not in generated
    assert "atom.acq_rel" in own


def test_a_result_shares_the_pattern_of_a_tensor_and_outlives_it(stand_in):
    kernel = passloom.compile(ROOT / "examples/sddmm.mlir", target="cuda")
    U, V = np.ones((9, 2)), np.arange(14.0).reshape(7, 2)
    operands = [passloom.tensor(each, device="cuda") for each in (A, U, V)]
    before = len(stand_in.held)
    result = kernel(*operands)
    assert len(stand_in.held) == before + 1
    del operands
    np.testing.assert_allclose(result.toarray(), A.toarray() * (U @ V.T))
    del result
    assert stand_in.held == []


def test_a_hook_may_schedule_with_other_options(stand_in):
    kernel = passloom.compile(
        SPMV, target="cuda", passes={"loops": "loom-map-to-gpu{block-size=64}"}
    )
    assert {each.threads for each in kernel.code.kernels} == {64}
    assert "gpu.launch_func" in kernel.ir("scheduled") and "loom_rt_launch" in kernel.ir("llvm")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kernel))(A, X), A @ X)


def run_without_mlir(directory, statement):
    program = f"""
import sys
sys.modules["mlir"] = None
sys.path.append({str(ROOT / "test")!r})
import pathlib, pickle, numpy as np, passloom, pytest
from support.cuda.driver import StandIn
StandIn().install(pytest.MonkeyPatch())
{statement}
assert kernel([[1, 2], [0, 3]], [3, 4]).tolist() == [11, 12]
pytest.raises(passloom.PassloomError, kernel, [[1, 2]], [3]).match("%x")
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=directory).returncode == 0


def test_the_cache_serves_a_plan_without_mlir(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLOOM_CACHE_DIR", str(tmp_path / "cache"))
    compiling = f"import passloom; kernel = passloom.compile({SPMV.read_text()!r}, target='cuda')"
    subprocess.run([sys.executable, "-c", compiling], check=True)
    run_without_mlir(tmp_path, compiling)


def test_a_bundle_runs_without_mlir(tmp_path):
    assert main([str(SPMV), "--target", "cuda", "--export", str(tmp_path / "first")]) == 0
    again = "passloom.load_kernel('first').export('second')"
    pickled = "pickle.loads(pickle.dumps(passloom.load_kernel('second')))"
    run_without_mlir(tmp_path, f"{again}; kernel = {pickled}")
    assert "launches kernels on a GPU" in (tmp_path / "second/passloom_spmv.h").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored bundle is for x86-64")
def test_a_stored_bundle(stand_in):
    np.testing.assert_allclose(passloom.load_kernel(STORED)(A, X), A @ X)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "it has version 2"),
        ({"ptx": "gone.ptx"}, "gone.ptx"),
        ({"kernels": []}, "its kernels do not match"),
    ],
)
def test_a_damaged_bundle(tmp_path, change, complaint):
    description = shutil.copytree(STORED, tmp_path / "bundle") / "kernel.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | change))
    with pytest.raises(PassloomError, match=complaint):
        passloom.load_kernel(description.parent)


@pytest.mark.vulkan
def test_vulkan_takes_host_operands_and_has_no_bundle(stand_in, tmp_path):
    kernel = passloom.compile(SPMV, target="vulkan")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kernel))(passloom.tensor(A), X), A @ X)
    assert kernel.ptx is None and "spirv.module" in kernel.ir("llvm")
    with pytest.raises(
        PassloomError, match=r"0 \(%A\): it is on cuda, but the kernel runs on vulk"
    ):
        kernel(on_gpu(A), on_gpu(X))
    with pytest.raises(PassloomError, match="for Vulkan has no bundle"):
        kernel.export(tmp_path)


@pytest.mark.vulkan
def test_the_cache_keeps_subgroup_sizes_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLOOM_CACHE_DIR", str(tmp_path))
    source = SPMV.read_text() + "// This process has not compiled this yet."
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(compiler, "subgroup_size_on", lambda _: 2)
        with pytest.raises(PassloomError, match="scheduled for subgroups of 2"):
            passloom.compile(source, target="vulkan")(A, X)
    np.testing.assert_allclose(passloom.compile(source, target="vulkan")(A, X), A @ X)
