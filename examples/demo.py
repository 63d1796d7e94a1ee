"""Follows y = A x from linalg to machine code, then checks and times it beside SciPy."""

import argparse
import functools
import os
import sys
import textwrap
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import passloom

HERE = Path(__file__).parent


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("matrix", nargs="?", help="a .mtx file (default: a generated matrix)")
    path = parser.parse_args().matrix
    try:
        A = read_matrix(path) if path else stencil_matrix()
    except passloom.PassloomError as error:
        print(f"demo: error: {error}", file=sys.stderr)
        return 1

    source = (HERE / "spmv.mlir").read_text()
    show("The kernel", source)
    for step in ("loom-sparsify", "loom-space-collapse,loom-iteration-to-scf"):
        source = str(passloom.Pipeline(step, "canonicalize").run(source))
        show(f"After {step}", source)

    name = path or "a 27-point stencil"
    print(f"The schedule and LLVM follow. A is {name}: {A.shape[0]:,} x {A.shape[1]:,},")
    print(f"with {A.nnz:,} entries of {A.dtype}.\n")
    random = np.random.default_rng(0)
    x, B = random.random(A.shape[1]), random.random((A.shape[1], 32))
    csr, chosen = passloom.tensor(A), passloom.tensor(A, format="auto")
    is_right = compare("spmv.mlir", "A @ x in CSR", A, csr, x)
    is_right &= compare("spmv.mlir", f'A @ x with format="auto", for\n{chosen!r}', A, chosen, x)
    is_right &= compare("spmm.mlir", "A @ B, 32 columns", A, csr, B)
    return 0 if is_right else 1


def read_matrix(path: str) -> Any:
    matrix = passloom.load(path)
    if matrix.ndim != 2:
        raise passloom.PassloomError(f"'{path}' does not hold a matrix")
    return scipy.sparse.csr_array(matrix, dtype=np.result_type(matrix.dtype, np.float64))


def stencil_matrix(side: int = 40) -> Any:
    line = scipy.sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kron(line, scipy.sparse.kron(line, line, format="csr"), format="csr")


def show(title: str, text: str) -> None:
    print(f"{title}:\n\n{textwrap.indent(text.strip(), '    ')}\n")


def compare(file: str, title: str, A: Any, snapshot: passloom.Tensor, operand: Any) -> bool:
    source = (HERE / file).read_text()
    if A.dtype.kind == "c":
        source = source.replace("arith.constant 0.0", "complex.constant [0.0, 0.0]")
        source = source.replace("f64", "complex<f64>")
    operand = operand.astype(A.dtype)
    expected, scale = A @ operand, abs(A) @ abs(operand)
    print(title)
    is_right = True
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        start = time.perf_counter()
        kernel = passloom.compile(source, threads=threads, fallback=False)
        result = kernel(snapshot, operand)  # A chosen format is compiled for in the first call.
        compiling = time.perf_counter() - start
        agrees = bool(np.isclose(result, expected, 0, 1e-12 * scale, equal_nan=True).all())
        ours, theirs = best_times(functools.partial(kernel, snapshot, operand), lambda: A @ operand)
        print(
            f"  {threads} thread(s): {'matches' if agrees else 'DIFFERS FROM'} SciPy;"
            f" {ours * 1e6:,.0f} us against {theirs * 1e6:,.0f} us, {theirs / ours:.2f}x its speed"
            f" (compiled in {compiling * 1e3:.0f} ms)"
        )
        is_right &= agrees
    return is_right


def best_times(*contenders: Callable[[], object]) -> list[float]:
    """They take turns, so that a busy moment of the machine does not favour one."""
    calls = max(1, round(0.02 / timeit.timeit(contenders[-1], number=1)))
    rounds = [[timeit.timeit(run, number=calls) for run in contenders] for _ in range(9)]
    return [min(times) / calls for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    sys.exit(main())
