"""How long `passloom.load` takes, beside the readers that it guards."""

import gzip
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from benchmarks import matrices
from benchmarks.measure import print_table, race
from benchmarks.readers import readers
from passloom.runtime.files import save


def run(rounds: int, scale: float, directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = sorted(directory.glob("*.mtx*")) if directory else []
        # Small files come first, or they would gain from the check that a large one compiles.
        paths = sorted((*_written(Path(scratch), scale), *given), key=lambda p: p.stat().st_size)
        rows = [_row(path, rounds) for path in paths]
    header = ["file", "MB", "passloom", "peer", "ratio", "to mmread alone", "first", "first, warm"]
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
    write(directory / "real-fifth.mtx", matrix[:, : matrix.shape[1] // 5 + 1])
    write(directory / "array.mtx", array := np.random.default_rng(0).random((side, side)))
    write(directory / "array-fifth.mtx", array[: side // 5 + 1])
    gappy = matrix.copy()
    gappy.data[::100], gappy.data[1::300] = np.nan, -np.inf
    write(directory / "real-nan.mtx", gappy)
    (directory / "real-fortran.mtx").write_bytes(real.read_bytes().replace(b"E", b"D"))
    (directory / "real-crlf.mtx").write_bytes(real.read_bytes().replace(b"\n", b"\r\n"))
    (directory / "real.mtx.gz").write_bytes(gzip.compress(real.read_bytes(), 1))
    save(directory / "real.tns", matrix)
    save(directory / "real.npz", matrix)
    return sorted(directory.iterdir())


def _row(path: Path, rounds: int) -> list[str]:
    contenders = readers(path)
    _check_same(contenders["ours"](), readers(_with_plain_exponents(path))["peer"]())
    seconds = race(contenders, rounds)
    turns = [
        _seconds(path, "ours") + _seconds(path, "peer", "peer", "peer", "ours")
        for _ in range(rounds)
    ]
    our_first, their_first, _, their_warm, our_warm = map(min, zip(*turns, strict=True))
    return [
        path.name,
        f"{path.stat().st_size / 1e6:.2f}",
        *(f"{seconds[who] * 1e3:.1f} ms" for who in ("ours", "peer")),
        *(
            f"{seconds['ours'] / seconds[who]:.2f}" if who in seconds else ""
            for who in ("peer", "bare")
        ),
        f"{our_first / their_first:.2f}",
        f"{our_warm / their_warm:.2f}",
    ]


def _with_plain_exponents(path: Path) -> Path:
    """SciPy misreads Fortran's."""
    return path.with_name("real.mtx") if path.name == "real-fortran.mtx" else path


def _check_same(ours: Any, theirs: Any) -> None:
    np.testing.assert_equal(ours.shape, theirs.shape)
    if scipy.sparse.issparse(ours):
        ours, theirs = (np.vstack([*m.coords, m.data]) for m in (ours.tocoo(), theirs.tocoo()))
    np.testing.assert_array_equal(ours, theirs)


def _seconds(path: Path, *names: str) -> list[float]:
    """Of some readers in turn, in a new process, where our check of lines is not yet compiled."""
    command = [sys.executable, "-m", "benchmarks.readers", str(path.resolve()), *names]
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    return list(map(float, output.split()))
