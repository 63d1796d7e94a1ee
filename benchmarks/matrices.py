"""The matrices of the benchmark: f64 values and 32-bit indices, in CSR."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import passloom

# Below this, a call's fixed cost is what is measured, and that has a table of its own.
_FEWEST_ENTRIES = 50_000


def poisson(side: int = 1000) -> Any:
    """The five-point Laplacian on a square grid."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return _canonical(scipy.sparse.kronsum(line, line))


def power_law(rows: int = 250_000, entries: int = 4_000_000) -> Any:
    """Row and column weights fall as (rank + 10)^-0.75; the columns are shuffled."""
    random = np.random.default_rng(0)
    weights = (np.arange(rows) + 10.0) ** -0.75
    row, column = random.choice(rows, (2, entries), p=weights / weights.sum())
    coordinates = row, random.permutation(rows)[column]
    return _canonical(scipy.sparse.coo_array((random.random(entries), coordinates), (rows, rows)))


def fem(side: int = 35) -> Any:
    """A 27-point stencil on a cube of nodes, with a 2 x 2 block for each pair."""
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    pattern: Any = np.ones((2, 2))
    for _ in range(3):
        pattern = scipy.sparse.kron(line, pattern, format="csr")
    pattern.data = np.random.default_rng(0).random(pattern.nnz)
    return _canonical(pattern)


def workloads(directory: Path | None) -> dict[str, Any]:
    """The three generated matrices, and the real ones in `directory` that are large enough."""
    matrices = {"poisson": poisson(), "power-law": power_law(), "fem": fem()}
    for path in sorted(directory.glob("*.mtx*")) if directory else ():
        matrix = passloom.load(path)
        is_real = scipy.sparse.issparse(matrix) and matrix.dtype.kind != "c"
        if is_real and matrix.nnz >= _FEWEST_ENTRIES:
            matrices[path.name.partition(".")[0]] = _canonical(matrix)
    return matrices


def _canonical(matrix: Any) -> Any:
    csr = scipy.sparse.csr_array(matrix, dtype=np.float64)
    csr.sum_duplicates()
    csr.indices, csr.indptr = csr.indices.astype(np.int32), csr.indptr.astype(np.int32)
    return csr
