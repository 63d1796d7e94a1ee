"""What `format="auto"` chooses for each matrix, what that costs, and what other formulas gain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import passloom
from benchmarks import matrices, workloads
from benchmarks.checks import check
from benchmarks.contest import ByThreads, Entrant, Settings, cell, legend, quotients, summary, times
from benchmarks.measure import EXAMPLES, Contender, print_table, race

_TOLERANCE = 1e4
_SHARE_OF_ROUNDS = 0.4

Formula = Callable[[Any, int], Contender]
"""Given a tensor and a number of threads."""


def _product(*columns: int) -> Formula:
    def prepare(A: Any, threads: int) -> Contender:
        x = np.random.default_rng(0).random((A.shape[1], *columns)).astype(A.dtype)
        return partial(passloom.einsum, "ij,j...->i...", A, x, threads=threads)

    return prepare


def _min_plus(A: Any, threads: int) -> Contender:
    x, y = (np.random.default_rng(0).random(size) for size in A.shape[::-1])
    return partial(passloom.compile(EXAMPLES / "min_plus.mlir", threads=threads), A, x, y)


_FORMULAS: dict[str, tuple[Formula, type]] = {
    "SpMV": (_product(), np.float64),
    "f32": (_product(), np.float32),
    "complex": (_product(), np.complex128),
    "min-plus": (_min_plus, np.float64),
    "2 columns": (_product(2), np.float64),
    "3 columns": (_product(3), np.float64),
    "4 columns": (_product(4), np.float64),
}


def run(settings: Settings) -> None:
    choices, gains = [], {}
    others = matrices.others(settings.workloads.scale) if settings.workloads.are_all else {}
    for name, A in (*settings.workloads.of(workloads.FOR_AUTO), *others.items()):
        choices.append([name, *_choice(A, settings.rounds)])
        gains[name] = [_gain(A.astype(of), formula, settings) for formula, of in _FORMULAS.values()]
    if not gains:
        return
    header = ["", "chosen", "bytes an entry", "making the tensor, in SciPy's products"]
    print_table('format="auto"', header, choices)
    gains["geometric mean"] = [summary(column) for column in zip(*gains.values(), strict=True)]
    rows = [[name, *map(cell, row)] for name, row in gains.items()]
    print_table(f"Its speed-up over CSR, {legend(settings.threads)}", ["", *_FORMULAS], rows)


def _choice(A: Any, rounds: int) -> list[str]:
    make, x = partial(passloom.tensor, A, "auto"), np.ones(A.shape[1])
    name, _, size = repr(make()).partition("auto chose ")[2].rpartition(", ")
    seconds = race({"make": make, "product": lambda: A @ x}, 1 + rounds // 3)
    return [name, size.split()[0], f"{seconds['make'] / seconds['product']:.0f}"]


def _gain(A: Any, formula: Formula, settings: Settings) -> ByThreads:
    tensors = {format: passloom.tensor(A, format) for format in ("csr", "auto")}
    entrants = [
        Entrant(format, count, formula(tensor, count))
        for format, tensor in tensors.items()
        for count in settings.threads
    ]
    expected = entrants[0].run()
    for each in entrants[1:]:
        check(f"format={each.name!r}", each.run(), expected, tolerance=_TOLERANCE, is_sorted=True)
    seconds = times(entrants, 1 + int(settings.rounds * _SHARE_OF_ROUNDS))
    return quotients(seconds["csr"], seconds["auto"])
