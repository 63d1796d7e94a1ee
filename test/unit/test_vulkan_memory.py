"""Vulkan as a device: buffers that stay in the driver's process, and launches on them."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from mlir import ir
from numpy.testing import assert_array_equal

import passloom
from passloom.compiler.vulkan import plan_code
from passloom.devices.memory import DeviceArray
from passloom.runtime.vulkan import worker
from passloom.runtime.vulkan.process import call, the_device
from passloom.storage.residence import buffers_on
from passloom_plugin.loom import load_dialect

pytestmark = pytest.mark.vulkan

KERNELS = """
!x = memref<?xf64, strided<[?], offset: ?>>
gpu.module @kernels {
  gpu.func @first() kernel attributes {known_block_size = array<i32: 8, 1, 1>} { gpu.return }
  gpu.func @scale(%a: f64, %x: !x) kernel attributes {known_block_size = array<i32: 2, 1, 1>} {
    %i = gpu.global_id x
    %old = memref.load %x[%i] : !x
    %new = arith.mulf %a, %old : f64
    memref.store %new, %x[%i] : !x
    gpu.return
  }
}"""


@pytest.fixture(scope="module")
def code():
    with ir.Context() as context, ir.Location.unknown():
        load_dialect(context)
        module = ir.Module.parse(KERNELS)
        return plan_code(module.body.operations[0].operation, subgroup_size=8)


def scale(code, factor, array, offset=0, stride=1):
    """Four elements."""
    bits = np.float64(factor).view(np.int64)
    words = np.int64([bits, array.address, array.address, offset, 4, stride])
    code.load().launch(1, 2, words.ctypes.data)


def test_buffers_stay_between_launches_until_released(code):
    device, before = the_device(), call(worker.buffer_count)
    x = DeviceArray.upload(device, np.arange(9.0))
    scale(code, -0.1, x, offset=1, stride=2)
    scale(code, 10, x)
    device.copy(x.address + 64, x.address + 16, 8)
    assert_array_equal(x.copy().download(), [0, -1, 20, -0.1 * 3 * 10, 4, -0.5, 6, -0.1 * 7, 20])
    assert call(worker.buffer_count) == before + 1
    del x
    assert call(worker.buffer_count) == before


def test_no_room_leaves_the_other_buffers():
    device = the_device()
    x = DeviceArray.upload(device, np.arange(3))
    with pytest.raises(MemoryError, match=r"holds at most \d+ bytes, not 1099511627776"):
        device.allocate(2**40)
    assert_array_equal(x.download(), [0, 1, 2])


def test_a_tensor_outlives_the_child(code):
    tensor = passloom.tensor(np.arange(4.0))
    (lost,) = buffers_on(the_device(), tensor, None, tensor.dtype)
    with pytest.raises(passloom.PassloomError, match=r"driver crashed \(SIGKILL\)"):
        call(os.kill, call(os.getpid), signal.SIGKILL)
    (fresh,) = buffers_on(the_device(), tensor, None, tensor.dtype)
    with pytest.raises(passloom.PassloomError, match="has ended, and its buffers are lost"):
        scale(code, 2, lost)
    assert_array_equal(fresh.download(), [0, 1, 2, 3])


def test_what_the_device_cannot_run(code, monkeypatch):
    with pytest.raises(passloom.PassloomError, match="an index has 32 bits on Vulkan"):
        scale(code, 2, DeviceArray.upload(the_device(), np.zeros(4)), stride=2**31)
    device = the_device()
    for change, message in [
        ({"cuts_loops": True}, "may end loops after 65535 iterations"),
        ({"subgroup_size": 16}, "scheduled for subgroups of 8, but .* has 16"),
        ({"most_threads": 4}, "needs blocks of 8"),
        ({"pushed_bytes": 16}, "needs 20 bytes of scalars"),
        ({"most_buffers": 0}, "needs 1 buffers"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(passloom.PassloomError, match=message):
            patch.setattr(device, "traits", replace(device.traits, **change))
            code.load()
