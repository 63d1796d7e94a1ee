"""Calls of ordinary functions on the target `vulkan`."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import passloom
from benchmarks.matrices import poisson
from passloom.runtime.vulkan import worker
from passloom.runtime.vulkan.process import VulkanDevice, call
from support.formats import tensor_type
from support.kernels import generic, sum_of_products
from support.spirv import validate

pytestmark = pytest.mark.vulkan

EXAMPLES = Path(__file__).parents[2] / "examples"
NEGATE = """
!x = memref<?xf64, strided<[?], offset: OFFSET>>
func.func @negate(%x: !x) {
  linalg.negf ins(%x : !x) outs(%x : !x)
  return
}"""


def compiled(source):
    return passloom.compile(source, target="vulkan")


@pytest.fixture(autouse=True)
def _nothing_leaks():
    before = call(worker.buffer_count)
    yield
    assert call(worker.buffer_count) <= before


def test_a_step_of_conjugate_gradient_copies_no_vector(monkeypatch):
    solve, A, sizes = compiled(EXAMPLES / "conjugate_gradient.mlir"), poisson(4), []
    validate(solve.code.listing)
    copy = VulkanDevice.copy

    def noting(device, target, source, size):
        sizes.extend([size] * (min(target, source) < 2**56 and size > 8))
        copy(device, target, source, size)

    monkeypatch.setattr(VulkanDevice, "copy", noting)
    assert_allclose(A @ solve(A, np.ones(16), 8), 1)
    assert sizes == [A.indptr.nbytes, A.indices.nbytes, A.data.nbytes, 8 * 16, 8 * 16]


def test_a_row_too_long_for_older_lavapipes():
    schedule = {"loops": "loom-map-to-gpu{subgroup-size=8 share=0}"}
    spmv = passloom.compile(EXAMPLES / "spmv.mlir", target="vulkan", passes=schedule)
    x = np.arange(10.0**6)
    assert_array_equal(spmv(scipy.sparse.csr_array(np.ones((1, len(x)))), x), [x.sum()])


def test_a_crash_during_a_call_and_between_two(monkeypatch):
    spmv, A, x = compiled(EXAMPLES / "spmv.mlir"), poisson(3), np.arange(9.0)
    kept = passloom.tensor(A)
    assert_array_equal(spmv(kept, x), A @ x)
    with monkeypatch.context() as patch, pytest.raises(passloom.PassloomError, match="crashed"):
        patch.setattr(worker, "run", lambda _: os.kill(os.getpid(), signal.SIGKILL))
        spmv(kept, x)
    assert_array_equal(spmv(kept, x), A @ x)
    with pytest.raises(passloom.PassloomError, match="crashed"):
        call(os.kill, call(os.getpid), signal.SIGKILL)
    assert_array_equal(spmv(kept, x), A @ x)


def test_a_result_that_no_buffer_holds():
    spmm = compiled(EXAMPLES / "spmm.mlir")
    with pytest.raises(MemoryError, match="holds at most"):
        spmm(scipy.sparse.csr_array((2**15, 1)), np.ones((1, 2**15)))


def test_a_size_beyond_32_bits():
    """In 32 bits, the two entries would have the same coordinate."""
    types = [tensor_type([None], "f32", "vector")] * 2 + ["tensor<f32>"]
    dot = compiled(generic("j,j->", types, "f32", sum_of_products(2, "f32")))
    a, b = (scipy.sparse.coo_array(([1], ([at],)), (2**33,), np.float32) for at in (5, 2**32 + 5))
    assert dot(a, b, np.float32(0)) == 0 and dot(b, b, np.float32(0)) == 1


def test_an_index_has_64_bits():
    kernel = compiled("""
    !x = tensor<?xindex>
    func.func @f(%x: !x, %at: !x, %scale: index) -> !x {
      %r = linalg.map ins(%at : !x) outs(%at : !x) (%j: index, %_: index) {
        %i = linalg.index 0 : index
        %large = arith.constant 8589934592 : index
        %found = tensor.extract %x[%j] : !x
        %product = arith.muli %i, %scale : index
        %sum = arith.addi %found, %product : index
        %total = arith.subi %sum, %large : index
        linalg.yield %total : index
      }
      return %r : !x
    }""")
    validate(kernel.code.listing)
    x, at = np.array([2**40 + 1, -5]), np.array([1, 0, 0])
    assert_array_equal(kernel(x, at, 2**35), x[at] + np.arange(3) * 2**35 - 2**33)
    with pytest.raises(passloom.PassloomError, match="but they are 4294967297 and 2"):
        kernel(x, [2**32 + 1], 1)


def test_a_memref_that_begins_within_its_buffer():
    x = np.arange(7.0)
    compiled(NEGATE.replace("OFFSET", "?"))(x[5::-2])
    assert_array_equal(x, [0, -1, 2, -3, 4, -5, 6])
    with pytest.raises(passloom.PassloomError, match=r"needs 'offset: \?'"):
        compiled(NEGATE.replace("OFFSET", "3"))(x)
