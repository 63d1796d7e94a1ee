"""What a call and a compile cost, beyond the kernel's own work."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

import passloom
from benchmarks import matrices, upstream
from benchmarks.checks import check
from benchmarks.measure import EXAMPLES, peak_memory, print_table, race

_SPMV = str(EXAMPLES / "spmv.mlir")
_SCRIPT = """
import numpy as np, scipy.sparse
A, x = scipy.sparse.random_array((1000, 1000), density=0.01, format="csr"), np.ones(1000)
"""


def run(threads: int, rounds: int) -> None:
    rows = [_call(threads, rounds), *_scripts(rounds)]
    for name in ("spmv", "spmm", "sddmm", "add", "mttkrp"):
        rows += _compile(name, threads, rounds)
    rows += [_memory(name, threads) for name in ("spmv", "spmm")]
    print_table("Fixed costs", ["", "passloom", "peer", "ratio"], rows)


def _call(threads: int, rounds: int) -> list[str]:
    matrix = matrices.poisson(3)
    x, wrapped = np.ones(matrix.shape[1]), passloom.tensor(matrix)
    kernel = passloom.compile(EXAMPLES / "spmv.mlir", threads=threads)
    contenders = {"ours": lambda: kernel(wrapped, x), "peer": lambda: matrix @ x}
    check("passloom", kernel(wrapped, x), matrix @ x)
    return _row("SpMV on a 9 x 9 matrix, beside SciPy", race(contenders, 3 * rounds), "us")


def _scripts(rounds: int) -> list[list[str]]:
    """Whole processes, each with one product."""

    def script(product: str, cache: str) -> Callable[[], object]:
        command = [sys.executable, "-c", _SCRIPT + product]
        environment = os.environ | {"PASSLOOM_CACHE_DIR": cache}
        return partial(subprocess.run, command, env=environment, check=True)

    einsum = "import passloom; passloom.einsum('ij,j->i', A, x)"
    compiled = f"import passloom, pathlib; passloom.compile(pathlib.Path({_SPMV!r}))(A, x)"
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "einsum, cached": script(einsum, folder),
            "einsum, with no cache": script(einsum, ""),
            "compile, cached": script(compiled, folder),
            "compile, with no cache": script(compiled, ""),
        }
        seconds = race(contenders | {"peer": script("A @ x", "")}, max(rounds, 2))
    return [
        _row(f"A script with one {name}, beside SciPy", seconds | {"ours": seconds[name]}, "ms")
        for name in contenders
    ]


def _compile(name: str, threads: int, rounds: int) -> list[list[str]]:
    text, serial = (EXAMPLES / f"{name}.mlir").read_text(), itertools.count()
    seconds = race(
        {
            "ours": lambda: passloom.compile(f"{text}// {next(serial)}", threads=threads),
            "again": partial(passloom.compile, text, threads=threads),
            "peer": partial(upstream.compile_plainly, text, name),
        },
        rounds,
    )
    repeat = seconds | {"ours": seconds["again"]}
    return [
        _row(f"Compiling {name}, beside upstream", seconds, "ms"),
        _row(f"Compiling {name} again", repeat, "ms"),
    ]


def _row(title: str, seconds: dict[str, float], unit: str) -> list[str]:
    scale = {"us": 1e6, "ms": 1e3}[unit]
    times = (f"{seconds[who] * scale:.2f} {unit}" for who in ("ours", "peer"))
    return [title, *times, f"{seconds['ours'] / seconds['peer']:.2f}"]


def _memory(name: str, threads: int) -> list[str]:
    matrix = passloom.tensor(matrices.poisson())
    operand = np.ones((matrix.shape[1], 32) if name == "spmm" else matrix.shape[1])
    kernel = passloom.compile(EXAMPLES / f"{name}.mlir", threads=threads)
    size = kernel(matrix, operand).nbytes
    growth = peak_memory(partial(kernel, matrix, operand))
    title = f"Peak memory of {name} on poisson, beside its result"
    return [title, f"{growth / 1e6:.1f} MB", f"{size / 1e6:.1f} MB", f"{growth / size:.2f}"]
