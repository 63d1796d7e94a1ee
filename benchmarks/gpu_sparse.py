"""The part of `scripts/gpu-check` that runs sparse products on cuSPARSE."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import passloom
from benchmarks import matrices
from benchmarks.measure import EXAMPLES, Contender, print_table, race
from passloom.runtime.library.library import LibraryKernel
from support import library_cases, products

_FILES = {"spmv": "spmv", "spmm": "spmm", "sddmm": "sparse_results", "spgemm": "sparse_results"}
_MOST_RATIO = 1.1


class _Case(NamedTuple):
    subscripts: str
    formats: list[str | None]
    element: str
    width: int

    @property
    def name(self) -> str:
        words = [self.subscripts.replace("->", "="), *filter(None, self.formats), self.element]
        return "-".join([*words, str(self.width or "index")]).replace("<", "").replace(">", "")

    def problem(self) -> tuple[str, list[Any]]:
        source, types, arrays = products.problem(*self)
        return products.into_empty(source, types) if self.formats[-1] else source, arrays


def _cases() -> Iterator[_Case]:
    for number, (layout, form) in enumerate(product(products.LAYOUTS, products.INTO_DENSE)):
        yield _Case(form[0], [layout, None, None], form[1], 0 if number % 5 == 0 else 32)
    for form, types in product(products.INTO_SPARSE, [("f64", 0), ("complex<f32>", 32)]):
        yield _Case(*form, *types)


def build(directory: Path, library: str) -> None:
    for name, file in _FILES.items():
        passloom.compile(EXAMPLES / f"{file}.mlir", name, library=library).export(directory / name)
    passloom.compile(EXAMPLES / "conjugate_gradient.mlir", library=library).export(directory / "cg")
    for case in _cases():
        passloom.compile(case.problem()[0], library=library).export(directory / case.name)


def checks(directory: Path) -> dict[str, Callable[[], object]]:
    small = {case.name: partial(_check_case, directory / case.name, case) for case in _cases()}
    requests = {
        f"requests-{name}": partial(_check_requests, directory, each)
        for name, each in library_cases.cases().items()
    }
    large = {"many-terms": partial(_check_many_terms, directory), "time": partial(_time, directory)}
    # The solver comes first, as the check that finds out whether there is a device.
    return {"device": partial(_solve, directory), **small, **requests, **large}


def _check_requests(directory: Path, requests: list[Any]) -> None:
    kernel = passloom.load_kernel(directory / "spmv")  # For the library that it was built with.
    assert isinstance(kernel, LibraryKernel)
    library_cases.check_all(requests, kernel.library._calls)


def _check_many_terms(directory: Path) -> None:
    """An SpGEMM of more than 2**31 terms, which cuSPARSE's default algorithm refuses."""
    A = np.random.default_rng(0).integers(1, 4, (1400, 1400)).astype(float)
    np.testing.assert_array_equal(passloom.load_kernel(directory / "spgemm")(A, A).toarray(), A @ A)


def _check_case(bundle: Path, case: _Case) -> None:
    kernel, (first, *others, output) = passloom.load_kernel(bundle), case.problem()[1]
    for given in products.with_empty_rows(first):
        found, expected = kernel(given, *others, output), np.einsum(case.subscripts, given, *others)
        if case.formats[-1]:
            np.testing.assert_array_equal(found.toarray(), expected)
        else:
            np.testing.assert_array_equal(found, output + expected)


def _solve(directory: Path) -> None:
    A = matrices.poisson(30)
    x = passloom.load_kernel(directory / "cg")(A, np.ones(900), 60)
    np.testing.assert_allclose(A @ x, 1, atol=1e-6)


def _time(directory: Path) -> None:
    rows, ratios = [], []
    workloads: dict[str, Callable[[], Any]] = {
        "poisson": matrices.poisson,
        "power-law": matrices.power_law,
        "fem": matrices.fem,
        "small fem": partial(matrices.fem, 12),
    }
    for label, make in workloads.items():
        A, random = make(), np.random.default_rng(0)
        x, B = random.random(A.shape[1]), random.random((A.shape[1], 32))
        cases = {"spmv": ([x], A @ x), "spmm": ([B], A @ B)}
        if label != "power-law":  # Its square is nearly dense.
            cases["spgemm"] = [A], A @ A
        if label == "small fem":
            cases["sddmm"] = [B, B.T], A.multiply(B @ B.T)
        for name, (operands, expected) in cases.items():
            kernel = passloom.load_kernel(directory / name)
            ours = partial(kernel, *map(passloom.tensor, [A, *operands]))
            if not abs(ours() - expected).max() <= 1e-12 * abs(expected).max():
                raise passloom.PassloomError(f"{name} on {label} differs from SciPy")
            peer = _cupy(A, operands[0]) if name in ("spmv", "spmm") else {}
            seconds = race({"passloom": ours, **peer}, 5)
            ratios += [seconds["passloom"] / seconds[each] for each in peer]
            ratio = f"{ratios[-1]:.2f}" if peer else ""
            rows.append([f"{name} on {label}", f"{seconds['passloom'] * 1e3:.3f} ms", ratio])
    print_table("Each result matches SciPy", ["", "passloom", "time over CuPy's"], rows)
    if max(ratios, default=0) > _MOST_RATIO:
        raise passloom.PassloomError(f"a product should take at most {_MOST_RATIO} of CuPy's time")


def _cupy(matrix: Any, operand: Any) -> dict[str, Contender]:
    """With resident operands and the result brought to the host, as passloom's is."""
    if importlib.util.find_spec("cupy") is None:
        return {}
    resident = importlib.import_module("cupyx.scipy.sparse").csr_matrix(matrix)
    dense = importlib.import_module("cupy").asarray(operand)
    return {"cupy": lambda: (resident @ dense).get()}
