"""How long `passloom.load` takes, beside the readers that it guards."""

import gzip
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import passloom
from benchmarks import matrices
from benchmarks.measure import print_table, race
from passloom.files import save_all


def run(rounds: int, scale: float, directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = sorted(directory.glob("*.mtx*")) if directory else []
        rows = [_row(path, rounds) for path in (*_written(Path(scratch), scale), *given)]
    header = ["file", "MB", "passloom", "peer", "ratio"]
    print_table("Loading, beside mmread and tocsr, loadtxt, or load_npz", header, rows)


def _written(directory: Path, scale: float) -> list[Path]:
    """About a million entries each, column by column as in the SuiteSparse collection."""
    matrix = matrices.power_law(int(60_000 * scale) + 1, int(10**6 * scale)).tocsc()
    side = int(1000 * scale**0.5)
    write = partial(scipy.io.mmwrite, symmetry="general")
    real = directory / "real.mtx"
    write(real, matrix)
    write(directory / "pattern.mtx", matrix, field="pattern")
    write(directory / "complex.mtx", matrix * (1 + 1j))
    write(directory / "symmetric.mtx", matrix + matrix.T, symmetry="symmetric")
    write(directory / "array.mtx", np.random.default_rng(0).random((side, side)))
    gappy = matrix.copy()
    gappy.data[::100], gappy.data[1::300] = np.nan, -np.inf
    write(directory / "real-nan.mtx", gappy)
    (directory / "real-fortran.mtx").write_bytes(real.read_bytes().replace(b"E", b"D"))
    (directory / "real-crlf.mtx").write_bytes(real.read_bytes().replace(b"\n", b"\r\n"))
    (directory / "real.mtx.gz").write_bytes(gzip.compress(real.read_bytes(), 1))
    save_all([directory / "real.tns"], [matrix])
    save_all([directory / "real.npz"], [matrix])
    return sorted(directory.iterdir())


def _row(path: Path, rounds: int) -> list[str]:
    _check_same(passloom.load(path), _peer(_with_plain_exponents(path)))
    seconds = race({"ours": partial(passloom.load, path), "peer": partial(_peer, path)}, rounds)
    return [
        path.name,
        f"{path.stat().st_size / 1e6:.2f}",
        *(f"{seconds[who] * 1e3:.1f} ms" for who in ("ours", "peer")),
        f"{seconds['ours'] / seconds['peer']:.2f}",
    ]


def _peer(path: Path) -> Any:
    if path.suffix == ".npz":
        return scipy.sparse.load_npz(path)
    if path.suffix == ".tns":
        *coordinates, values = np.loadtxt(path, ndmin=2).T
        return scipy.sparse.coo_array((values, tuple(np.array(coordinates, np.int64) - 1)))
    matrix = scipy.io.mmread(path, spmatrix=False)
    return matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix


def _with_plain_exponents(path: Path) -> Path:
    """SciPy misreads Fortran's."""
    return path.with_name("real.mtx") if path.name == "real-fortran.mtx" else path


def _check_same(ours: Any, theirs: Any) -> None:
    np.testing.assert_equal(ours.shape, theirs.shape)
    if scipy.sparse.issparse(ours):
        ours, theirs = (np.vstack([*m.coords, m.data]) for m in (ours.tocoo(), theirs.tocoo()))
    np.testing.assert_array_equal(ours, theirs)
