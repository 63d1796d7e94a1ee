"""Reads and writes matrices and tensors."""

import bz2
import codecs
import gzip
import io
import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from passloom.replacing import replacing
from passloom.runtime.conversion import as_tensor
from passloom.runtime.tensors import Tensor
from passloom_plugin.core.errors import PassloomError

_NUMBER_BYTES = b"0123456789+-.eE \t\nnaNAifIFtyTY"
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
}
_READ_ERRORS = (ValueError, EOFError, KeyError, OverflowError, zipfile.BadZipFile, zlib.error)


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a .mtx, .mtx.gz, .mtx.bz2, .tns, .tns.gz, .npz or .npy file.

    A sparse file gives a SciPy sparse array, and a dense one an ndarray. Nothing is unpickled.
    """
    path = Path(path)
    read = _by_suffix(path, _READERS, "read")
    try:
        path.open("rb").close()
        return read(path)
    except OSError as error:
        raise PassloomError(f"cannot read '{path}': {error.strerror or error}") from None
    except (PassloomError, *_READ_ERRORS) as error:
        raise PassloomError(f"cannot read '{path}': {error}") from None


def check_writable(path: Path) -> None:
    _by_suffix(path, _WRITERS, "write")


def save(path: Path, result: Any) -> None:
    write = _by_suffix(path, _WRITERS, "write")
    with replacing(path) as file:
        try:
            write(file, _as_coo(result) if isinstance(result, Tensor) else result)
        except ValueError as error:
            raise PassloomError(f"cannot write '{path}': {error}") from None


def write_text(file: IO[str], result: Any) -> None:
    """A dense result, one row to a line; a sparse one, one entry to a line as in a .tns file."""
    if isinstance(result, np.ndarray):
        rows = (
            result.reshape(-1, result.shape[-1])
            if result.ndim > 1 and result.size
            else result.reshape(-1, 1)
        )
        file.writelines(" ".join(map(str, row)) + "\n" for row in rows)
    else:
        file.writelines(_entry_lines(result))


def _by_suffix(path: Path, table: dict[str, Callable[..., Any]], verb: str) -> Callable[..., Any]:
    for suffix, function in table.items():
        if path.name.lower().endswith(suffix):
            return function
    raise PassloomError(f"cannot {verb} '{path}': its name must end in one of {', '.join(table)}")


def _read_matrix_market(path: Path) -> Any:
    # SciPy's reader crashes on a NUL or an unfinished last line, and reads 1,5 or 1.5D3 in part.
    text = _DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes()).removeprefix(
        codecs.BOM_UTF8
    )
    text = (text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text) + b"\n"
    body = text.find(b"\n", max(text.rfind(b"%"), 0))
    if stray := (text[:body].count(0) * b"\0" + text[body:].translate(None, _NUMBER_BYTES))[:1]:
        line = text.count(b"\n", 0, text.index(stray, 0 if stray == b"\0" else body)) + 1
        raise ValueError(
            f"line {line} has {stray.decode('latin-1')!r}, which is no part of a number"
        )
    matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    return matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix


def _read_frostt(path: Path) -> Any:
    """Each line has an entry's coordinates, counted from 1, and then its value."""
    with warnings.catch_warnings(action="ignore"):  # An empty file is an error below.
        table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    if not len(table) or table.shape[1] < 2:
        raise ValueError("expected lines of coordinates and a value")
    coordinates = table[:, :-1]
    is_valid = (coordinates >= 1) & (coordinates < 2**53) & (coordinates == np.floor(coordinates))
    if not is_valid.all():
        entry = int(np.argmin(is_valid.all(axis=1))) + 1
        raise ValueError(f"the coordinates of entry {entry} are not whole numbers from 1 up")
    return scipy.sparse.coo_array((table[:, -1].copy(), tuple(coordinates.T.astype(np.int64) - 1)))


def _read_npz(path: Path) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if "format" in archive:
            as_tensor(matrix := scipy.sparse.load_npz(path))
            return matrix
        if len(archive.files) != 1:
            raise ValueError(f"expected a sparse matrix or one array, found {archive.files}")
        return archive[archive.files[0]]


def _read_npy(path: Path) -> Any:
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _write_matrix_market(file: IO[bytes], result: Any) -> None:
    if result.ndim > 2:
        raise ValueError(f"Matrix Market holds at most two dimensions, not {result.ndim}")
    matrix = result if result.ndim == 2 else result.reshape(-1, 1)
    matrix = matrix.astype(np.result_type(matrix.dtype, np.int64))  # It has three kinds of number.
    scipy.io.mmwrite(file, matrix, symmetry="general")


def _write_gzipped_matrix_market(file: IO[bytes], result: Any) -> None:
    with gzip.open(file, "wb") as compressed:
        _write_matrix_market(compressed, result)  # type: ignore[arg-type]


def _write_frostt(file: IO[bytes], result: Any) -> None:
    if result.dtype.kind == "c" or result.ndim == 0:
        raise ValueError("a .tns file holds a tensor of real numbers")
    file.writelines(line.encode() for line in _entry_lines(result))


def _write_npz(file: IO[bytes], result: Any) -> None:
    if scipy.sparse.issparse(result):
        scipy.sparse.save_npz(file, result)
    else:
        np.savez(file, result)


def _write_npy(file: IO[bytes], result: Any) -> None:
    np.save(file, result.toarray() if scipy.sparse.issparse(result) else result)


def _entry_lines(result: Any) -> Iterator[str]:
    coordinates, values = as_tensor(result)._entries()
    values = values.astype(np.int8) if values.dtype == bool else values
    entries = zip(*(each + 1 for each in coordinates), values, strict=True)
    return (" ".join(map(str, entry)) + "\n" for entry in entries)


def _as_coo(tensor: Tensor) -> Any:
    coordinates, values = tensor._entries()
    return scipy.sparse.coo_array((values, tuple(coordinates)), shape=tensor.shape)


_READERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([".mtx", ".mtx.gz", ".mtx.bz2"], _read_matrix_market),
    **dict.fromkeys([".tns", ".tns.gz"], _read_frostt),
    ".npz": _read_npz,
    ".npy": _read_npy,
}
_WRITERS: dict[str, Callable[..., Any]] = {
    ".mtx": _write_matrix_market,
    ".mtx.gz": _write_gzipped_matrix_market,
    ".tns": _write_frostt,
    ".npz": _write_npz,
    ".npy": _write_npy,
}
