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
from benchmarks.measure import Contender, print_table, race
from passloom.runtime.files import save


def run(rounds: int, scale: float, directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = sorted(directory.glob("*.mtx*")) if directory else []
        rows = [_row(path, rounds) for path in (*_written(Path(scratch), scale), *given)]
    header = ["file", "MB", "passloom", "peer", "ratio", "ratio to mmread alone"]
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
    (directory / "real-crlf.mtx").write_bytes(real.read_bytes().replace(b"\n", b"\r\n"))
    (directory / "real.mtx.gz").write_bytes(gzip.compress(real.read_bytes(), 1))
    save(directory / "real.tns", matrix)
    save(directory / "real.npz", matrix)
    return sorted(directory.iterdir())


def _row(path: Path, rounds: int) -> list[str]:
    mmread = partial(scipy.io.mmread, path, spmatrix=False)
    peers: dict[str, Contender] = {
        ".tns": lambda: _from_table(np.loadtxt(path, ndmin=2)),
        ".npz": lambda: scipy.sparse.load_npz(path),
    }
    contenders: dict[str, Contender] = {
        "ours": partial(passloom.load, path),
        "peer": peers.get(path.suffix, lambda: _as_csr(mmread())),
    }
    if (contenders["ours"]() != contenders["peer"]()).sum():
        raise AssertionError(f"passloom reads {path} differently")
    seconds = race(contenders if path.suffix in peers else contenders | {"bare": mmread}, rounds)
    return [
        path.name,
        f"{path.stat().st_size / 1e6:.2f}",
        *(f"{seconds[who] * 1e3:.1f} ms" for who in ("ours", "peer")),
        *(
            f"{seconds['ours'] / seconds[who]:.2f}" if who in seconds else ""
            for who in ("peer", "bare")
        ),
    ]


def _as_csr(matrix: Any) -> Any:
    return matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix


def _from_table(table: Any) -> Any:
    return scipy.sparse.coo_array((table[:, -1], tuple(table[:, :-1].T.astype(np.int64) - 1)))
