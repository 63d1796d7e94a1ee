"""How long `passloom.load` takes, beside the readers that it guards."""

import gzip
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from benchmarks import matrices
from benchmarks.measure import print_table, race
from benchmarks.readers import readers
from passloom.runtime.files import save


def run(rounds: int, scale: float, directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = sorted(directory.glob("*.mtx*")) if directory else []
        rows = [_row(path, rounds) for path in (*_written(Path(scratch), scale), *given)]
    header = ["file", "MB", "passloom", "peer", "ratio", "to mmread alone", "on a first load"]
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
    contenders = readers(path)
    if (contenders["ours"]() != contenders["peer"]()).sum():
        raise AssertionError(f"passloom reads {path} differently")
    seconds = race(contenders, rounds)
    turns = [[_first_seconds(path, who) for who in ("ours", "peer")] for _ in range(rounds)]
    our_first, their_first = map(min, zip(*turns, strict=True))
    return [
        path.name,
        f"{path.stat().st_size / 1e6:.2f}",
        *(f"{seconds[who] * 1e3:.1f} ms" for who in ("ours", "peer")),
        *(
            f"{seconds['ours'] / seconds[who]:.2f}" if who in seconds else ""
            for who in ("peer", "bare")
        ),
        f"{our_first / their_first:.2f}",
    ]


def _first_seconds(path: Path, who: str) -> float:
    """In a new process, where our check of the lines is not yet compiled."""
    command = [sys.executable, "-m", "benchmarks.readers", str(path.resolve()), who]
    return float(subprocess.check_output(command, cwd=Path(__file__).parent.parent))
