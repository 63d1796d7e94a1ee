"""`compile` keeps what could crash MLIR or LLVM out of the caller's process."""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.pipeline import isolation
from passloom.pipeline.isolation import in_child
from passloom.workers import Limits
from support.formats import tensor_type
from support.kernels import READS_MEMORY

EXAMPLES = Path(__file__).parents[2] / "examples"
CSR = tensor_type([None] * 2, "f64", "csr")

BAD_DIMENSION = f"""
func.func @f(%A: {CSR}) -> index {{
  %too_far = arith.constant 7 : index
  %size = tensor.dim %A, %too_far : {CSR}
  return %size : index
}}"""


def through(middle, widen="arith.extui"):
    return f"""
        func.func @f(%x: i64) -> i64 {{
          %narrow = arith.trunci %x : i64 to {middle}
          %twice = arith.addi %narrow, %narrow : {middle}
          %wide = {widen} %twice : {middle} to i64
          return %wide : i64
        }}"""


@pytest.fixture
def children(monkeypatch):
    """The calls that go to a child process."""
    calls = []

    def counted(*call):
        calls.append(call)
        return in_child(*call)

    monkeypatch.setattr(isolation, "in_child", counted)
    return calls


def test_einsum_needs_no_child(children):
    A = scipy.sparse.random_array((6, 6), density=0.5, rng=0, dtype=np.complex64)
    B, x = A.real.tobsr((2, 2)), np.ones(6, np.float16)
    total = passloom.einsum("ii,ij,j->", A, B, x)
    assert np.isclose(total, np.einsum("ii,ij,j->", A.toarray(), B.toarray(), x))
    assert not children


def test_the_fallback_compiles_in_a_child_and_remarks_once(children, caplog):
    kernel = passloom.compile(READS_MEMORY + "// No other test has compiled this text.")
    assert kernel(np.array([1.0, 0, 2]), np.array([10.0]), np.ones(3)).tolist() == [11, 1, 21]
    assert children
    assert caplog.text.count("goes to upstream's sparsifier") == 1


def test_a_pass_that_aborts_is_an_error_with_a_reproducer(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(passloom.CompileError, match=r"^the pass '.*' crashed \(SIG") as caught:
        passloom.compile(BAD_DIMENSION, passes={"tensors": "lower-sparse-ops-to-foreach"})
    headline, *_, repeat = str(caught.value).splitlines()
    script = "import sys; from passloom.cli.main import opt; sys.exit(opt())"
    again = subprocess.run(
        [sys.executable, "-c", script, *shlex.split(repeat)[1:]],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert headline in again.stderr
    assert passloom.compile(through("i5"))(17) == 2  # The next one gets a new child.


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (through("i0"), "LLVM's code generator crashed .*\n.*bitwidth too small"),
        (
            """func.func @f() -> i32 {
                 %x = llvm.call_intrinsic "llvm.nvvm.read.ptx.sreg.tid.x"() : () -> i32
                 return %x : i32
               }""",
            "LLVM's code generator crashed .*\n.*Cannot select",
        ),
        (f"#deep = affine_map<(d) -> ({'-' * 1_000_000}d)>", "MLIR's parser crashed"),
    ],
    ids=["i0", "foreign intrinsic", "deep expression"],
)
def test_a_crash_outside_the_passes_is_an_error(source, complaint):
    with pytest.raises(passloom.CompileError, match=complaint):
        passloom.compile(source)


def test_folds_that_upstream_aborts_on():
    kernel = passloom.compile("""
        !T = tensor<?xi32>
        func.func @f(%x: !T) -> (!T, !T, tensor<?xi1>) {
          %odd = arith.xori %x, %x : !T
          %none = arith.subi %x, %x : !T
          %all = arith.cmpi eq, %x, %x : !T
          return %odd, %none, %all : !T, !T, tensor<?xi1>
        }""")
    assert [each.tolist() for each in kernel([4, 7])] == [[0, 0], [0, 0], [True, True]]


def test_an_error_in_the_child_keeps_its_diagnostics():
    with pytest.raises(passloom.CompileError) as caught:
        passloom.compile("""
            func.func @f(%x: f32) -> f32 {
              %small = arith.truncf %x : f32 to f8E4M3FN
              %sum = arith.addf %small, %small : f8E4M3FN
              %y = arith.extf %sum : f8E4M3FN to f32
              return %y : f32
            }""")
    assert caught.value.diagnostics[0].position.line == 3


def test_the_child_has_a_limit_of_time(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(isolation, "LIMITS", Limits(seconds=0.5))
    with pytest.raises(passloom.CompileError, match=r"did not finish in 0\.5 s"):
        passloom.compile("""
            func.func @f(%x: memref<16384xf32>, %at: index) {
              %v = vector.load %x[%at] : memref<16384xf32>, vector<16384xf32>
              %w = math.erf %v : vector<16384xf32>
              vector.store %w, %x[%at] : memref<16384xf32>, vector<16384xf32>
              return
            }""")


def test_threads_share_the_child():
    with ThreadPoolExecutor(8) as threads:
        kernels = list(threads.map(passloom.compile, (through(f"i{n}") for n in range(17, 25))))
    assert [kernel(-1) for kernel in kernels] == [2**n - 2 for n in range(17, 25)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_gets_a_child_of_its_own():
    assert passloom.compile(through("i3"))(3) == 6
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if passloom.compile(through("i4"))(9) == 2 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert passloom.compile(through("i6"))(33) == 2


@pytest.mark.parametrize(
    "size",
    [
        "arith.constant 4294967296 : index",
        "arith.muli %half, %half : index",
        "arith.index_castui %all : i32 to index",
        "tensor.dim %empty, %c0 : tensor<?xf64>",
        "tensor.dim %x, %c0 : tensor<4294967296xf64>",
    ],
)
def test_constant_sizes_whose_product_overflows(tmp_path, monkeypatch, size):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(passloom.CompileError, match="integer overflow in size computation"):
        passloom.compile(f"""
            func.func private @square(%n: index) -> memref<?x?xf64> {{
              %m = memref.alloc(%n, %n) : memref<?x?xf64>
              return %m : memref<?x?xf64>
            }}
            func.func @f(%x: tensor<4294967296xf64>) -> memref<?x?xf64> {{
              %c0 = arith.constant 0 : index
              %half = arith.constant 65536 : index
              %all = arith.constant -1 : i32
              %wide = arith.constant 4294967296 : index
              %empty = tensor.empty(%wide) : tensor<?xf64>
              %n = {size}
              %m = call @square(%n) : (index) -> memref<?x?xf64>
              return %m : memref<?x?xf64>
            }}""")


@pytest.mark.parametrize("has_linker", [True, False])
def test_llvm_stays_hidden_from_other_packages(has_linker):
    """Triton, which PyTorch imports late, has its own LLVM, and aborts if it meets ours."""
    code = """
import ctypes, passloom
kernel = passloom.compile('''func.func @f(%x: f64, %n: i32) -> f32 {
  %power = math.fpowi %x, %n : f64, i32
  %rounded = arith.truncf %power : f64 to bf16
  %wide = arith.extf %rounded : bf16 to f32
  vector.print %n : i32
  return %wide : f32
}''')
assert kernel(3.0, 7) == 2192
assert not hasattr(ctypes.CDLL(None), "LLVMContextCreate")
"""
    environment = os.environ | {"PASSLOOM_CACHE_DIR": ""} | ({} if has_linker else {"PATH": ""})
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"7\n"), done.stderr
