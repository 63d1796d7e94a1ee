"""The readers of a file. As a program, this prints the time of each one named, in turn."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import passloom


def readers(path: Path) -> dict[str, Callable[[], Any]]:
    """Ours, the peer that gives the same result, and for Matrix Market `mmread` alone."""
    ours, mmread = partial(passloom.load, path), partial(scipy.io.mmread, path, spmatrix=False)
    if path.suffix == ".tns":
        return {"ours": ours, "peer": lambda: _from_table(np.loadtxt(path, ndmin=2))}
    if path.suffix == ".npz":
        return {"ours": ours, "peer": partial(scipy.sparse.load_npz, path)}
    return {"ours": ours, "peer": lambda: _as_csr(mmread()), "bare": mmread}


def _as_csr(matrix: Any) -> Any:
    return matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix


def _from_table(table: Any) -> Any:
    return scipy.sparse.coo_array((table[:, -1], tuple(table[:, :-1].T.astype(np.int64) - 1)))


if __name__ == "__main__":
    for read in map(readers(Path(sys.argv[1])).__getitem__, sys.argv[2:]):
        start = time.perf_counter()
        read()
        print(time.perf_counter() - start)
