"""SpMV and SpMM beside SciPy, upstream's sparsifier and MKL."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import passloom
from benchmarks import mkl, upstream
from benchmarks.measure import EXAMPLES, Contender, check, print_ratios, race
from passloom.runtime.snapshot import aligned_copy

COLUMNS = 32

_SUM = """
    !words = tensor<?xi64, #sparse_tensor.encoding<{map = (i) -> (i : dense)}>>
    func.func @sum(%words: !words) -> tensor<i64> {
      %zero = arith.constant dense<0> : tensor<i64>
      %sum = linalg.reduce { arith.addi } ins(%words : !words) outs(%zero : tensor<i64>)
          dimensions = [0]
      return %sum : tensor<i64>
    }"""


def run(name: str, matrices: Mapping[str, Any], threads: int, rounds: int) -> None:
    counts = sorted({1, threads})
    over_scipy, over_mkl = {}, {}
    for label, matrix in matrices.items():
        shape = (matrix.shape[1], COLUMNS) if name == "spmm" else (matrix.shape[1],)
        operand = np.random.default_rng(0).random(shape)
        over_scipy[label] = _beside_scipy(name, matrix, operand, counts, rounds)
        if mkl.library():
            over_mkl[label] = _beside_mkl(name, matrix, operand, counts, rounds)
    print_ratios(
        f"{name}: speed-up over SciPy, by threads; each call allocates its result", over_scipy
    )
    if over_mkl:
        print_ratios(f"{name}: speed-up over MKL, by threads; both reuse the output", over_mkl)
    else:
        print(
            "\nMKL is not installed: scripts/bench --mkl adds it, and upstream's threads with it."
        )


def _beside_scipy(
    name: str, matrix: Any, operand: Any, counts: list[int], rounds: int
) -> dict[str, float]:
    text, wrapped = (EXAMPLES / f"{name}.mlir").read_text(), passloom.tensor(matrix)
    dense = passloom.tensor(operand)
    contenders: dict[str, Contender] = {"scipy": lambda: matrix @ operand}
    for count in counts:
        kernel = passloom.compile(text, threads=count, fallback=False)
        contenders[f"passloom {count}"] = partial(kernel, wrapped, dense)
    contenders["passloom 1, raw array"] = partial(
        passloom.compile(text, threads=1), matrix, operand
    )
    for count in counts if mkl.openmp() else [1]:
        for length in upstream.VECTOR_LENGTHS:
            kernel = upstream.compile_tuned(text, count, length)
            contenders[f"upstream {count}/{length}"] = partial(kernel, wrapped, dense)
    expected = matrix @ operand
    for contender in contenders.values():
        check(contender, expected)
    if name == "spmv":
        arrays = (matrix.indptr, matrix.indices, matrix.data, operand, expected)
        contenders[f"reading the bytes {counts[-1]}"] = _reader(
            sum(a.nbytes for a in arrays), counts[-1]
        )
    seconds = race(contenders, rounds)
    baseline = seconds.pop("scipy")
    ratios: dict[str, float] = {}
    for label, took in seconds.items():
        column = label.partition("/")[0]
        ratios[column] = max(ratios.get(column, 0), baseline / took)
    return ratios


def _beside_mkl(
    name: str, matrix: Any, operand: Any, counts: list[int], rounds: int
) -> dict[str, float]:
    expected, wrapped = matrix @ operand, passloom.tensor(matrix)
    # Both sides get the same arrays, which start on cache lines.
    operand, out = aligned_copy(operand), aligned_copy(expected)

    def ours(kernel: passloom.Kernel) -> Any:
        kernel(wrapped, operand, out)
        return out

    contenders: dict[str, Contender] = {}
    for count in counts:
        kernel = passloom.compile(EXAMPLES / f"{name}_into.mlir", threads=count, fallback=False)
        contenders[f"passloom {count}"] = partial(ours, kernel)
        contenders[f"mkl {count}"] = mkl.Product(matrix, operand, out, count)
    for contender in contenders.values():
        out.fill(np.nan)  # Or one contender's result would vouch for the next.
        check(contender, expected)
    seconds = race(contenders, rounds)
    return {f"passloom {n}": seconds[f"mkl {n}"] / seconds[f"passloom {n}"] for n in counts}


def _reader(size: int, threads: int) -> Contender:
    """Only reads `size` bytes in order: no product on that much data can be faster."""
    words = passloom.tensor(np.ones(size // 8, np.int64))
    return partial(passloom.compile(_SUM, threads=threads), words)
