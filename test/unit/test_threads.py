"""The thread pool: under concurrent callers, after a fork, and at rest."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.runtime.threads import default_threads
from support.formats import tensor_type
from support.kernels import generic, sum_of_products

SPMV = Path(__file__).parents[2] / "examples" / "spmv.mlir"


@pytest.fixture(scope="module")
def problem():
    matrix = scipy.sparse.random_array((5000, 5000), density=0.01, format="csr", rng=0)
    matrix.data = np.ceil(9 * matrix.data)
    x = np.arange(5000.0)
    return passloom.tensor(matrix), x, matrix @ x


def test_concurrent_callers(problem):
    matrix, x, expected = problem
    kernels = [passloom.compile(SPMV, threads=count) for count in (2, 3, 5)]

    def call_often(scale):
        return all(
            (kernels[n % 3](matrix, scale * x) == scale * expected).all() for n in range(100)
        )

    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(call_often, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_child_of_a_fork_gets_workers_of_its_own(problem):
    matrix, x, expected = problem
    kernel = passloom.compile(SPMV, threads=3)
    kernel(matrix, x)
    if (child := os.fork()) == 0:
        try:
            is_right = (kernel(matrix, x) == expected).all()
            os._exit(0 if is_right and len(list(Path("/proc/self/task").iterdir())) == 3 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("setting", "count"),
    [("3", 3), (" 5,2", 5), ("9999", 1024), ("", 7), ("0", 7), ("-1", 7), ("many", 7)],
)
def test_the_default_count(monkeypatch, setting, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(7)))
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert default_threads() == count


def run_counting_workers(program, omp_num_threads, directory=None):
    """In a new process, where `workers(kernel)` calls SpMV and gives the size of the pool."""
    prelude = f"""
import os, pathlib, numpy, passloom, scipy.sparse, threadpoolctl
SPMV = pathlib.Path({str(SPMV)!r})
A = scipy.sparse.random_array((5000, 5000), density=0.02, format="csr", rng=0)
others = len(os.listdir("/proc/self/task"))
def workers(kernel):
    assert numpy.allclose(kernel(A, numpy.ones(5000)), A.sum(axis=1))
    return len(os.listdir("/proc/self/task")) - others
"""
    environment = os.environ | {"OMP_NUM_THREADS": omp_num_threads, "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, "-c", prelude + program], env=environment, cwd=directory, check=True
    )


def test_the_environment_sets_the_default_and_threadpoolctl_a_limit():
    program = """
with threadpoolctl.threadpool_limits(1):
    five = passloom.compile(SPMV, threads=5)
    assert workers(five) == 0
assert workers(lambda A, x: passloom.einsum("ij,j", A, x)) == workers(passloom.compile(SPMV)) == 1
with threadpoolctl.threadpool_limits(3, user_api="passloom"):
    assert workers(five) == 2
assert workers(five) == 4
infos = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "passloom"]
assert [each["num_threads"] for each in infos] == [2]
"""
    run_counting_workers(program, "2")


@pytest.mark.skipif(not shutil.which("ld"), reason="exporting needs binutils' ld")
@pytest.mark.parametrize(
    "first", ['passloom.load_kernel("2")', "passloom.compile(SPMV, threads=2)"]
)
def test_bundles_and_compiled_kernels_share_one_pool(tmp_path, first):
    for count in (2, 3, 8):
        passloom.compile(SPMV, threads=count).export(tmp_path / str(count))
    program = f"""
assert workers({first}) == 1
with threadpoolctl.threadpool_limits(2, user_api="passloom"):
    assert workers(passloom.load_kernel("3")) == 1
assert workers(passloom.load_kernel("3")) == workers(passloom.compile(SPMV, threads=3)) == 2
assert workers(passloom.load_kernel("8")) == 3
if os.fork() == 0:
    os._exit(workers(passloom.load_kernel("3")))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
"""
    run_counting_workers(program, "4", tmp_path)


def test_idle_workers_go_to_sleep(problem):
    passloom.compile(SPMV, threads=4)(*problem[:2])

    def running():
        others = [
            task
            for task in Path("/proc/self/task").iterdir()
            if int(task.name) != threading.get_native_id()
        ]
        return [
            task
            for task in others
            if (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
        ]

    deadline = time.monotonic() + 30
    while running() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not running()


def test_python_runs_while_a_kernel_does():
    # The kernel raises one flag and waits for another, which only Python can raise.
    program = '''
import threading, numpy, passloom
kernel = passloom.compile("""
  func.func @f(%flags: memref<2xi64>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    memref.store %one, %flags[%c0] : memref<2xi64>
    scf.while : () -> () {
      %seen = memref.atomic_rmw maxs %zero, %flags[%c1] : (i64, memref<2xi64>) -> i64
      %waits = arith.cmpi eq, %seen, %zero : i64
      scf.condition(%waits)
    } do {
      scf.yield
    }
    return
  }""")
flags = numpy.zeros(2, numpy.int64)
threading.Thread(target=kernel, args=[flags]).start()
while not flags[0]:
    pass
flags[1] = 1
'''
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_a_coo_row_may_span_the_pieces_that_threads_share():
    dense = np.zeros((6, 9000))
    dense[0, :2048], dense[1, :3], dense[3], dense[5, ::2] = 1, 2, 3, 4
    types = [tensor_type([None] * 2, "f64", "coo"), "tensor<?xf64>", "tensor<?xf64>"]
    kernel = passloom.compile(
        generic("ij,j->i", types, "f64", sum_of_products(2, "f64")), threads=3
    )
    x = np.arange(9000.0)
    assert kernel(dense, x, np.ones(6)).tolist() == (1 + dense @ x).tolist()


def test_racing_first_compiles_share_their_support_code():
    program = """
from concurrent.futures import ThreadPoolExecutor
import passloom, pytest
text = 'func.func @f{}(%ok: i1) {{ cf.assert %ok, "no" return }}'
for kernel in list(ThreadPoolExecutor(4).map(passloom.compile, map(text.format, range(4)))):
    pytest.raises(passloom.PassloomError, kernel, False)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0
