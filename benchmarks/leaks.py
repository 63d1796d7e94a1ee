"""Whether resident memory stays flat over many calls, failed calls and compiles."""

import contextlib
import gc
import itertools
import resource
from collections.abc import Callable
from pathlib import Path

import numpy as np

import passloom
from benchmarks import matrices
from benchmarks.measure import EXAMPLES, print_table

_CALLS, _COMPILES = 100_000, 1000
_CHECKPOINTS = (0.01, 0.1, 0.5, 1)

# It has allocated its result by the time it finds an index out of bounds.
_GATHER = """
func.func @gather(%x: tensor<?xf64>, %at: tensor<1000xindex>) -> tensor<1000xf64> {
  %empty = tensor.empty() : tensor<1000xf64>
  %y = linalg.map ins(%at : tensor<1000xindex>) outs(%empty : tensor<1000xf64>)
    (%i: index, %unused: f64) {
      %element = tensor.extract %x[%i] : tensor<?xf64>
      linalg.yield %element : f64
    }
  return %y : tensor<1000xf64>
}"""


def run(threads: int, scale: float) -> None:
    calls, compiles = (max(round(count * scale), 10) for count in (_CALLS, _COMPILES))
    rows = [_row(title, call, calls) for title, call in _calls(threads).items()]
    rows.append(_row("Compiling SpMV, each time a new text", _compiler(threads), compiles))
    header = ["", "times", *(f"after {share:.0%}" for share in _CHECKPOINTS)]
    print_table("Growth of resident memory since the first time, in MB", header, rows)


def _calls(threads: int) -> dict[str, Callable[[], object]]:
    A = matrices.poisson(8)
    x, too_far = np.ones(A.shape[1]), np.arange(1000)
    spmv, spgemm, gather = (
        passloom.compile(source, threads=threads)
        for source in (EXAMPLES / "spmv.mlir", EXAMPLES / "spgemm.mlir", _GATHER)
    )

    def fail() -> None:
        with contextlib.suppress(passloom.PassloomError):
            gather(x, too_far)
            raise AssertionError("the call did not fail")

    return {
        "SpMV": lambda: spmv(A, x),
        "SpGEMM": lambda: spgemm(A, A),
        "einsum with a sparse result": lambda: passloom.einsum("ij,ij->ij", A, A, format="csr"),
        "A call that fails a guard": fail,
    }


def _compiler(threads: int) -> Callable[[], object]:
    text, serial = (EXAMPLES / "spmv.mlir").read_text(), itertools.count()
    return lambda: passloom.compile(f"{text}// {next(serial)}", threads=threads)


def _row(title: str, work: Callable[[], object], count: int) -> list[str]:
    work()
    start, done, cells = _resident_bytes(), 0, []
    for share in _CHECKPOINTS:
        while done < share * count:
            work()
            done += 1
        cells.append(f"{(_resident_bytes() - start) / 1e6:.1f}")
    return [title, f"{count:,}", *cells]


def _resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
