"""The sparse operands of the benchmark: f64 values and 32-bit indices, matrices in CSR."""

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


def with_random_values(matrix: Any) -> Any:
    values = np.random.default_rng(0).random(matrix.nnz)
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def others(scale: float) -> dict[str, Any]:
    """Further kinds of matrix, on which a choice of format must hold too."""
    random, grid = np.random.default_rng(0), poisson(round(700 * scale**0.5))
    kept = np.flatnonzero(random.random(grid.shape[0]) > 0.1)
    nodes, rows = round(20_000 * scale), round(200_000 * scale)
    patterns = {
        "grid with holes": grid[kept][:, kept],
        "3x3 blocks": scipy.sparse.kron(power_law(nodes, 10 * nodes), np.ones((3, 3))),
        "uniform": scipy.sparse.random_array((rows, rows), density=10 / rows, rng=random),
        "documents": scipy.sparse.random_array((rows // 4, 30_000), density=0.003, rng=random),
    }
    return {name: with_random_values(_canonical(each)) for name, each in patterns.items()}


def fibres(slices: int = 10_000) -> Any:
    """A COO tensor of rank 3. On average a slice has 20 fibres, and a fibre 10 entries."""
    random, side = np.random.default_rng(0), 10_000
    chosen = random.choice(slices * side, 20 * slices, replace=False)
    i, j = np.divmod(random.choice(chosen, 200 * slices), side)
    coordinates = tuple(c.astype(np.int32) for c in (i, j, random.integers(side, size=len(i))))
    tensor = scipy.sparse.coo_array((random.random(len(i)), coordinates), (slices, side, side))
    tensor.sum_duplicates()
    return tensor


def partly_moved(matrix: Any) -> Any:
    """`matrix` with a random half of its entries moved one column to the right, cyclically."""
    row, column = matrix.tocoo().coords
    column = column + np.random.default_rng(0).integers(2, size=matrix.nnz, dtype=column.dtype)
    moved = scipy.sparse.coo_array((matrix.data, (row, column % matrix.shape[1])), matrix.shape)
    return moved.tocsr().asformat(matrix.format)


def read_all(directory: Path) -> dict[str, Any]:
    """The real matrices in `directory` that are large enough, by name."""
    matrices = {}
    for path in sorted([*directory.glob("*.mtx*"), *directory.glob("*.npz")]):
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
