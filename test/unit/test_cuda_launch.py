"""Launches and bundles for CUDA, against a stand-in driver."""

import ctypes
import gc
import json
import pickle
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import passloom
from benchmarks import gpu_check, gpu_cuda
from passloom.devices.cuda import driver as cuda
from support.cuda.driver import StandIn
from support.cuda.foreign import install_cupy

STORED = Path(__file__).parent / "stored" / "cuda-1"
HEADER = Path("/usr/local/cuda/include/cuda.h")

AXPY = """
!x = memref<?xf32, strided<[?], offset: 3>>
gpu.module @vectors {
  gpu.func @"a*x+y"(%a: f16, %x: !x, %negate: i1, %y: !x) kernel {
    %i = gpu.global_id x
    %wide = arith.extf %a : f16 to f32
    %minus = arith.negf %wide : f32
    %scale = arith.select %negate, %minus, %wide : f32
    %first = memref.load %x[%i] : !x
    %second = memref.load %y[%i] : !x
    %sum = math.fma %scale, %first, %second : f32
    memref.store %sum, %y[%i] : !x
    gpu.return
  }
  gpu.func @too_small_for_wmma(%x: f32) kernel {
    %tile = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<2x2xf32, "COp">
    gpu.return
  }
}"""


@pytest.fixture
def stand_in(monkeypatch):
    return StandIn().install(monkeypatch)


@pytest.fixture
def axpy(tmp_path):
    """A kernel whose module is not loaded yet."""
    passloom.compile(AXPY, "a*x+y", target="cuda").export(tmp_path / "axpy")
    return passloom.load_kernel(tmp_path / "axpy")


def test_scalars_and_strided_arrays(stand_in, axpy):
    whole = np.arange(24, dtype=np.float32)
    expected = whole.copy()
    expected[1::2] -= 1.5 * whole[-2::-2]
    axpy(1.5, whole[-2::-2], True, whole[1::2], grid=3, block=4)
    np.testing.assert_array_equal(whole, expected)
    axpy(1, whole, False, whole, block=24)
    np.testing.assert_array_equal(whole, 2 * expected)
    assert stand_in.calls.count("cuModuleLoadDataEx") == 1 and not stand_in.held


def test_resident_arrays_are_used_where_they_lie(stand_in, monkeypatch, axpy):
    put = install_cupy(monkeypatch, stand_in)
    x, y = put(np.arange(8, dtype=np.float32)), put(np.ones(8, "f"))
    stand_in.copies.clear()
    axpy(2, x, False, y, block=8)
    assert y.view.tolist() == list(range(1, 17, 2)) and not stand_in.copies
    with pytest.raises(passloom.PassloomError, match=r"\(%y\): .* float32 array, not dtype int"):
        axpy(2, x, False, put(np.ones(8, int)))
    a, b, _ = stored_arguments()
    c = put(np.ones(257, np.float32))
    c.view = c.view[1:].reshape(16, 16)
    with pytest.raises(passloom.PassloomError, match="address must be a multiple of 32"):
        passloom.load_kernel(STORED)(a, b, c)


def test_subgroup_queries(stand_in):
    names = ["subgroup_size : index", "lane_id", "subgroup_id : index", "num_subgroups : index"]
    stores = "".join(
        f"""%v{n} = gpu.{name} %n{n} = arith.constant {n} : index
        memref.store %v{n}, %out[%n{n}, %y, %x] : memref<4x5x20xindex>\n"""
        for n, name in enumerate(names)
    )
    source = f"""gpu.module @m {{ gpu.func @ask(%out: memref<4x5x20xindex>) kernel {{
      %x = gpu.thread_id x %y = gpu.thread_id y {stores} gpu.return }} }}"""
    out, threads = np.zeros((4, 5, 20), int), np.arange(100).reshape(5, 20)
    passloom.compile(source, target="cuda")(out, block=(20, 5))
    np.testing.assert_array_equal(out, np.broadcast_arrays(32, threads % 32, threads // 32, 4))


@pytest.mark.parametrize(
    "failing",
    [
        ("cuCtxPushCurrent_v2", 0),
        ("cuModuleLoadDataEx", 0),
        ("cuModuleGetFunction", 0),
        ("cuMemAllocAsync", 1),
        ("cuMemcpy", 1),
        ("cuLaunchKernel", 0),
        ("cuStreamSynchronize", 0),
        ("cuMemcpy", 2),
    ],
    ids=str,
)
def test_a_driver_error_releases_everything(stand_in, axpy, failing):
    stand_in.failing, (x, y) = failing, np.ones((2, 32), np.float32)
    complaint = f"{failing[0].removesuffix('_v2')} failed with CUDA_ERROR_INVALID_VALUE: .*order"
    with pytest.raises(passloom.PassloomError, match=complaint):
        axpy(2, x, False, y)
    assert not stand_in.held and (y == 1).all()
    axpy(2, x, False, y)
    assert (y == 3).all() and sum(isinstance(each, str) for each in stand_in.objects.values()) == 1


def test_a_fault_is_not_hidden_by_the_calls_that_fail_after_it(stand_in, axpy):
    stand_in.failing = "cuMemFreeAsync", 0
    with pytest.raises(passloom.PassloomError, match=r"cuStreamSynchronize .*ILLEGAL_ADDRESS"):
        axpy(2, np.ones(0, np.float32), False, np.ones(4, np.float32))
    assert stand_in.calls.count("cuMemFreeAsync") == 2 and not stand_in.depth


@pytest.mark.parametrize(
    ("sizes", "complaint"),
    [({"block": 48}, "whole subgroups of 32"), ({"grid": (1, 70000)}, "exceeds CUDA's largest")],
)
def test_sizes_that_cuda_cannot_launch(sizes, complaint):
    with pytest.raises(passloom.PassloomError, match=complaint):
        passloom.load_kernel(STORED)(*stored_arguments(), **sizes)


def test_no_driver_or_gpu_is_said_plainly(monkeypatch, axpy):
    monkeypatch.setattr(cuda, "LIBRARY", "libcuda-absent.so.1")
    monkeypatch.setattr(cuda, "the_driver", cuda.the_driver.__wrapped__)
    x = np.ones(32, np.float32)
    with pytest.raises(passloom.PassloomError, match=r"needs an NVIDIA GPU .* there is no driver"):
        axpy(2, x, False, x)
    without_gpu = StandIn()
    without_gpu.failing = "cuInit", 0
    with pytest.raises(passloom.PassloomError, match="no GPU can be used: cuInit failed"):
        cuda.Driver(without_gpu.library)


@pytest.mark.skipif(not HEADER.exists(), reason=f"needs {HEADER}, from CUDA's toolkit")
def test_the_declarations_are_those_of_the_header():
    header = HEADER.read_text()
    handles = (
        "CUcontext",
        "CUevent",
        "CUfunction",
        "CUmemoryPool",
        "CUmodule",
        "CUstream",
        "void*",
    )
    numbers = (
        "int",
        "CUdevice",
        "CUresult",
        "CUjit_option",
        "CUfunction_attribute",
        "CUmemPool_attribute",
    )
    plain = dict.fromkeys(handles, ctypes.c_void_p) | dict.fromkeys(numbers, ctypes.c_int)
    plain |= {"unsignedint": ctypes.c_uint, "size_t": ctypes.c_size_t, "float": ctypes.c_float}
    plain |= {"CUdeviceptr": ctypes.c_uint64, "char*": ctypes.c_char_p}

    def c_type(spelling):
        return plain.get(spelling) or ctypes.POINTER(c_type(spelling.removesuffix("*")))

    def without_text(types):
        return [ctypes.c_void_p if of is ctypes.c_char_p else of for of in types]

    for symbol, parameters in cuda.PARAMETERS.items():
        name = symbol.removesuffix("_v2")
        declared = re.search(rf"CUresult CUDAAPI {name}\((.*?)\);", header, re.S)[1].split(",")
        spellings = filter(None, (re.sub(r"const|\w+\s*$|\s", "", each) for each in declared))
        assert without_text(map(c_type, spellings)) == without_text(parameters), name
        # Drivers before 12.8 lack the second version of the one exception.
        is_renamed = re.search(rf"#define {name} .*{name}_v2", header) is not None
        assert is_renamed == (symbol != name) or name == "cuEventElapsedTime", name
    # These are numbered by their order.
    attributes = re.findall(r"^ +(CU_MEMPOOL_ATTR_\w+)", header, re.M)
    header += "".join(f" {name} = {number}," for number, name in enumerate(attributes, 1))
    for name, number in vars(cuda).items():
        assert not name.startswith("CU") or re.search(rf"\b{name} += (0x)?{number},", header), name


def stored_arguments():
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
    return a, b, np.ones((16, 16), np.float32)


def test_a_stored_bundle_launches_without_mlir(tmp_path):
    program = f"""
import sys
sys.modules["mlir"] = None
sys.path.append({str(STORED.parents[2])!r})
import numpy as np, passloom, pytest
from support.cuda.driver import StandIn
StandIn().install(pytest.MonkeyPatch())
passloom.load_kernel({str(STORED)!r}).export("copy")
a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
c = np.ones((16, 16), np.float32)
passloom.load_kernel("copy")(a, b, c)
assert (c == np.maximum(a @ b + 1, 0)).all()
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_a_bundle_pickles_and_unloads(stand_in):
    kernel, (a, b, c) = passloom.load_kernel(STORED), stored_arguments()
    kernel(a, b, c)
    pickled = pickle.dumps(kernel)
    del kernel
    gc.collect()
    assert stand_in.calls.count("cuModuleUnload") == 1
    pickle.loads(pickled)(a, b, c)
    np.testing.assert_array_equal(c, np.maximum(a @ b + np.maximum(a @ b + 1, 0), 0))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "it has version 2"),
        ({"target": "abacus"}, "for the target 'abacus'"),
        ({"code": "gone.ptx"}, "gone.ptx"),
        ({"ranks": [2]}, "number of ranks"),
        ({"code": "kernel.json"}, "does not match the hash in its name"),
    ],
)
def test_a_damaged_bundle(stand_in, tmp_path, change, complaint):
    description = shutil.copytree(STORED, tmp_path / "bundle") / "kernel.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | change))
    with pytest.raises(passloom.PassloomError, match=complaint):
        passloom.load_kernel(description.parent)(*stored_arguments())


def test_gpu_check_times_the_product(stand_in, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    gpu_cuda.build_timed(tmp_path, 128)
    gpu_cuda.time_product(tmp_path, 128, rounds=1, launches=1)
    assert "Fused bias + GELU costs" in capsys.readouterr().out and not stand_in.held


def test_gpu_check_goes_on_after_a_failure(capsys):
    checks = {"first": int, "second": partial(int, "x"), "third": int}
    assert gpu_check.run_checks(checks) == ["second"]
    assert re.search("(?s)FAILED second: .*invalid literal.*ok +third", capsys.readouterr().out)
