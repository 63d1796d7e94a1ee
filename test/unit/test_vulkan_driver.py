"""The child process that holds the Vulkan driver, and the errors about the device."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import passloom
from passloom.runtime.vulkan.process import call
from support import tiles
from support.gpu_source import kernel_source
from support.tile_kernels import STORE, tile

pytestmark = pytest.mark.vulkan

INCREMENT = kernel_source(
    "%x: memref<index>",
    """%old = memref.load %x[] : memref<index>
    %new = arith.addi %old, %c1 : index
    memref.store %new, %x[] : memref<index>""",
)
# On the huge grid it makes a trillion additions.
ENDLESS = kernel_source(
    "%x: memref<i32>",
    """%one = arith.constant 1 : i32
    %old = memref.atomic_rmw addi %one, %x[] : (i32, memref<i32>) -> i32""",
)
HUGE = {"grid": (65535, 65535, 1), "block": 256}
PREAMBLE = f"""
import os, threading, time, numpy as np, passloom
from passloom.runtime.vulkan.process import call
compile = lambda source={INCREMENT!r}: passloom.compile(source, target="vulkan")
"""


def compiled(source):
    return passloom.compile(source, target="vulkan")


def incremented(kernel, number):
    x = np.array(number)
    kernel(x, block=1)
    return x.item()


def child():
    return call(os.getpid)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def run_python(code, **environment):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", PREAMBLE + code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_kernels_and_threads_share_one_child():
    first, pid, second = compiled(INCREMENT), child(), compiled(INCREMENT)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(incremented, [first, second] * 8, range(16))) == list(range(1, 17))
    assert child() == pid


def test_a_crash_is_an_error_and_the_next_launch_works():
    kernel, endless, x = compiled(INCREMENT), compiled(ENDLESS), np.zeros((), np.int32)
    threading.Timer(0.5, os.kill, [child(), signal.SIGKILL]).start()
    with pytest.raises(passloom.PassloomError, match=r"the Vulkan driver crashed \(SIGKILL\)"):
        endless(x, **HUGE)
    assert x == 0
    assert incremented(kernel, 4) == 5


def test_an_interrupt_stops_the_launch():
    done = run_python(f"""
import signal
kernel, x = compile({ENDLESS!r}), np.array(1)
pid = call(os.getpid)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
try:
    kernel(np.zeros((), np.int32), **{HUGE})
except KeyboardInterrupt:
    compile()(x, block=1)
    print(x, os.path.exists(f"/proc/{{pid}}"))""")
    assert (done.stdout, done.stderr) == ("2 False\n", "")


def test_a_busy_child_ends_with_its_parent():
    done = run_python(f"""
kernel = compile({ENDLESS!r})
print(call(os.getpid), flush=True)
threading.Timer(0.5, os._exit, [0]).start()
kernel(np.zeros((), np.int32), **{HUGE})""")
    assert (done.returncode, done.stderr) == (0, "")
    deadline = time.monotonic() + 20
    while is_running(int(done.stdout)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_forked_process_starts_its_own_child():
    done = run_python("""
kernel, x = compile(), np.array(0)
pid = call(os.getpid)
if os.fork():
    os.wait()
kernel(x, block=1)
print(x, call(os.getpid) == pid)""")
    assert done.stdout == "1 False\n1 True\n"
    assert "ResourceWarning" not in done.stderr


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("PASSLOOM_VULKAN_PREFIX", "cannot load Vulkan"),
        ("VK_DRIVER_FILES", "no driver offers a Vulkan 1.3 device: install"),
        ("PASSLOOM_VULKAN_DEVICE", "but the devices are: "),
    ],
)
def test_what_is_missing_is_explained(variable, message, tmp_path):
    assert message in run_python("compile()", **{variable: str(tmp_path)}).stderr


def test_a_missing_package_is_explained(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['vulkan'] = None")
    done = run_python(f"import sys; sys.path.insert(0, {str(tmp_path)!r}); compile()")
    assert "needs `pip install 'passloom[vulkan]'`" in done.stderr


def test_a_shape_that_the_device_lacks():
    with pytest.raises(passloom.PassloomError) as error:
        tiles.products("f16", "f16", "f32", 16, 16, 16).check_on("vulkan")
    assert ":5:11: error: llvmpipe" in str(error.value)
    assert 'has no 16x16xf32 "COp" tile; its shapes (MxNxK) are:' in str(error.value)
    assert "\n  8x8x8: f16 * f16 + f32\n" in str(error.value)
    with pytest.raises(passloom.PassloomError, match=r"no product 8x8x8: si8 \* ui8 \+ i32"):
        tiles.products("si8", "ui8", "i32", 8, 8, 8).check_on("vulkan")


def test_the_limits_of_the_device():
    shared = "workgroup(%w: memref<1000000xf32, 3>)"
    with pytest.raises(passloom.PassloomError, match="needs 4000000 bytes of workgroup memory"):
        compiled(kernel_source("", "", attributions=shared))
    kernel = compiled(kernel_source("%n: index", ""))
    with pytest.raises(passloom.PassloomError, match=r"argument 0 \(%n\): an index has 32 bits"):
        kernel(2**31)
    with pytest.raises(passloom.PassloomError, match=r"grid \(1, 1000000, 1\) exceeds"):
        kernel(0, grid=(1, 1000000))
    fill = f"%t = gpu.subgroup_mma_constant_matrix %x : {tile(8, 8, 'f32')}"
    fill += f"\n{STORE} %t, %y[%c0] {{leadDimension = 8 : index}}"
    fill += f" : {tile(8, 8, 'f32')}, memref<64xf32>"
    kernel = compiled(kernel_source("%x: f32, %y: memref<64xf32>", fill))
    with pytest.raises(passloom.PassloomError, match="tiles need whole subgroups of 8 threads"):
        kernel(1.0, np.zeros(64, np.float32), block=12)


def test_there_is_no_bundle(tmp_path):
    with pytest.raises(passloom.PassloomError, match="a Vulkan kernel has no bundle"):
        compiled(INCREMENT).export(tmp_path / "bundle")
