"""Other formats, element types and column counts, each beside SciPy on the same data."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import passloom
from benchmarks.measure import EXAMPLES, print_ratios, race

_CSR = "(i : dense, j : compressed)"
_LEVELS = {
    "csr": _CSR,
    "csc": "(j : dense, i : compressed)",
    "coo": "(i : compressed(nonunique), j : singleton(soa))",
    "bsr": "(i floordiv 2 : dense, j floordiv 2 : compressed, i mod 2 : dense, j mod 2 : dense)",
}
_ELEMENTS = {"f64": np.float64, "f32": np.float32, "complex<f64>": np.complex128}

# Format, element type, and dense columns (0 for a vector).
_VARIANTS = [
    *((layout, "f64", columns) for layout in ("csc", "coo", "bsr") for columns in (0, 32)),
    *(("csr", element, columns) for element in ("f32", "complex<f64>") for columns in (0, 32)),
    *(("csr", "f64", columns) for columns in (3, 17, 100)),
]


def run(matrices: Mapping[str, Any], threads: int, rounds: int) -> None:
    rows = {}
    for layout, element, columns in _VARIANTS:
        text = _source(layout, element, columns)
        kernels = {
            n: passloom.compile(text, threads=n, fallback=False) for n in sorted({1, threads})
        }
        ratios: dict[int, list[float]] = {count: [] for count in kernels}
        for csr in matrices.values():
            matrix = _converted(csr.astype(_ELEMENTS[element]), layout)
            shape = (matrix.shape[1], columns) if columns else (matrix.shape[1],)
            operand = np.random.default_rng(0).random(shape).astype(matrix.dtype)
            wrapped = passloom.tensor(matrix)
            contenders = {
                str(n): partial(kernel, wrapped, operand) for n, kernel in kernels.items()
            }
            contenders["scipy"] = partial(matrix.__matmul__, operand)
            seconds = race(contenders, rounds, matrix @ operand)
            for count in kernels:
                ratios[count].append(seconds["scipy"] / seconds[str(count)])
        kind = f"SpMM, {columns} columns" if columns else "SpMV"
        rows[f"{layout.upper()} {element} {kind}"] = {
            **{f"passloom {n}": float(np.exp(np.log(each).mean())) for n, each in ratios.items()},
            "worst matrix, 1 thread": min(ratios[1]),
        }
    print_ratios("Other kernels: speed-up over SciPy, geometric mean over the matrices", rows)


def _source(layout: str, element: str, columns: int) -> str:
    text = (EXAMPLES / ("spmm.mlir" if columns else "spmv.mlir")).read_text()
    if element.startswith("complex"):
        text = text.replace("arith.constant 0.0", "complex.constant [0.0, 0.0]")
    return text.replace(_CSR, _LEVELS[layout]).replace("f64", element)


def _converted(csr: Any, layout: str) -> Any:
    if layout != "bsr":
        return csr.asformat(layout)
    rows, columns = (size - size % 2 for size in csr.shape)
    return csr[:rows, :columns].tobsr((2, 2))
