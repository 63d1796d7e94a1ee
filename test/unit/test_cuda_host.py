"""Host code with `gpu.launch_func`, through MLIR's real runtime library and a stand-in driver."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import passloom
from passloom.pipeline.toolchain import program, runner_libraries
from support.cuda.driver import StandIn

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "cuda_host.mlir"

# The library stays loaded, so each test has a process of its own.
PRELUDE = f"""
import ctypes, sys
sys.path[:0] = {[str(ROOT), str(ROOT / "test")]}
import numpy as np, passloom, pytest
from support.cuda.driver import StandIn

stand_in, library = StandIn(), ctypes.CDLL(sys.argv[1])
for name, callback in vars(stand_in.library).items():
    address = ctypes.cast(callback, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(library, name + "_target").value = address
source = open({str(EXAMPLE)!r}).read()
a, c = np.ones((16, 16), np.float16), np.ones((16, 16), np.float32)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs Python code where `libcuda.so.1` is a library that forwards to the stand-in."""
    if not shutil.which("cc"):
        pytest.skip("a stand-in libcuda.so.1 needs a C compiler")
    runtime = runner_libraries()[0].with_name("libmlir_cuda_runtime.so")
    undefined = subprocess.check_output([program("llvm-nm"), "-Du", runtime], text=True)
    names = {*re.findall(r"\bcu[A-Z]\w+", undefined), *vars(StandIn().library)}
    words = [f"w{number}" for number in range(11)]  # Any parameter travels as one word.
    declared = ", ".join(f"long {word}" for word in words)
    code = "".join(
        f"int (*{name}_target)({declared});\n"
        f"int {name}({declared}) {{ return {name}_target({', '.join(words)}); }}\n"
        for name in names
    )
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "-xc", "-"]
    subprocess.run(command, input=code, text=True, check=True)

    def run(code):
        command = [sys.executable, "-c", PRELUDE + code, library]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


def test_host_code_launches_its_kernel(run):
    run("""
from benchmarks.gpu_cuda import check_host_code
check_host_code(), check_host_code()
assert stand_in.calls.count("cuLaunchKernel") == 2 and not stand_in.held, stand_in.held
""")


def test_a_launch_region_is_outlined(run):
    run("""
kernel = passloom.compile('''
  func.func @negate(%host: memref<16x16xf32>) {
    %z = arith.constant 0 : index
    %one = arith.constant 1 : index
    %warp = arith.constant 32 : index
    %x = gpu.alloc () : memref<16x16xf32>
    gpu.memcpy %x, %host : memref<16x16xf32>, memref<16x16xf32>
    gpu.launch blocks(%i, %j, %k) in (%l = %one, %m = %one, %n = %one)
               threads(%p, %q, %r) in (%s = %warp, %t = %one, %u = %one) {
      %old = gpu.subgroup_mma_load_matrix %x[%z, %z] {leadDimension = 16 : index}
          : memref<16x16xf32> -> !gpu.mma_matrix<16x16xf32, "COp">
      %new = arith.negf %old : !gpu.mma_matrix<16x16xf32, "COp">
      gpu.subgroup_mma_store_matrix %new, %x[%z, %z] {leadDimension = 16 : index}
          : !gpu.mma_matrix<16x16xf32, "COp">, memref<16x16xf32>
      gpu.terminator
    }
    gpu.memcpy %host, %x : memref<16x16xf32>, memref<16x16xf32>
    gpu.dealloc %x : memref<16x16xf32>
    return
  }''', target="cuda")
kernel(c)
assert (c == -1).all()
""")


def test_host_and_kernel_share_a_buffer_of_booleans(run):
    run("""
kernel = passloom.compile('''
  func.func @spread(%host: memref<4xi1>) {
    %z = arith.constant 0 : index
    %one = arith.constant 1 : index
    %three = arith.constant 3 : index
    %first = memref.load %host[%z] : memref<4xi1>
    %x = gpu.alloc () : memref<4xi1>
    gpu.memcpy %x, %host : memref<4xi1>, memref<4xi1>
    gpu.launch blocks(%i, %j, %k) in (%l = %one, %m = %one, %n = %one)
               threads(%p, %q, %r) in (%s = %three, %t = %one, %u = %one) {
      memref.store %first, %x[%p] : memref<4xi1>
      gpu.terminator
    }
    gpu.memcpy %host, %x : memref<4xi1>, memref<4xi1>
    gpu.dealloc %x : memref<4xi1>
    return
  }''', target="cuda")
kernel(flags := np.array([True, False, False, False]))
assert flags.tolist() == [True, True, True, False]
""")


def test_failures_are_raised(run):
    run("""
kernel = passloom.compile(source.replace("constant 32", "constant 2048"), target="cuda")
pytest.raises(passloom.PassloomError, kernel, a, a, c).match(r"INVALID_VALUE.*block .2048, 1, 1")
kernel = passloom.compile(source.replace("args(%device_a", "args(%a"), target="cuda")
pytest.raises(passloom.PassloomError, kernel, a, a, c).match("ILLEGAL_ADDRESS")
assert not stand_in.held, stand_in.held
""")


def test_compiling_needs_no_driver(tmp_path):
    kernel = passloom.compile(EXAMPLE, target="cuda")
    with pytest.raises(passloom.PassloomError, match="export each kernel that it launches"):
        kernel.export(tmp_path)


def test_tensors_are_refused():
    source = EXAMPLE.read_text().replace("    return", "%t = tensor.empty() : tensor<4xf32> return")
    with pytest.raises(passloom.CompileError, match=r":\d+:\d+: error: .* memrefs, not on tensors"):
        passloom.compile(source, target="cuda")
