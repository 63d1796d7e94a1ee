"""Picks a file's format by its name, and puts that name into every error."""

import bz2
import gzip
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from passloom.files import frostt, matrix_market, numpy_files
from passloom.replacing import replacing
from passloom_plugin.core.errors import PassloomError


class FileFormat(NamedTuple):
    read: Callable[[IO[bytes]], Any]
    write: Callable[[IO[bytes], Any], None]
    is_text: bool = False


def _compressed(plain: FileFormat, compressor: Callable[..., Any]) -> FileFormat:
    """Only the writer differs: a reader tells compressed text by its first bytes."""

    def write(file: IO[bytes], result: Any) -> None:
        with compressor(file, "wb", compresslevel=6) as compressed:
            plain.write(compressed, result)

    return plain._replace(write=write)


_MATRIX_MARKET = FileFormat(matrix_market.read, matrix_market.write, is_text=True)
_FROSTT = FileFormat(frostt.read, frostt.write, is_text=True)
_FORMATS = {
    ".mtx": _MATRIX_MARKET,
    ".mtx.gz": _compressed(_MATRIX_MARKET, gzip.open),
    ".mtx.bz2": _compressed(_MATRIX_MARKET, bz2.open),
    ".tns": _FROSTT,
    ".tns.gz": _compressed(_FROSTT, gzip.open),
    ".tns.bz2": _compressed(_FROSTT, bz2.open),
    ".npz": FileFormat(numpy_files.read_npz, numpy_files.write_npz),
    ".npy": FileFormat(numpy_files.read_npy, numpy_files.write_npy),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a .tns, .npz or .npy file, or Matrix Market under any other name.

    Text may be compressed by gzip or bzip2, and Matrix Market may be in a SuiteSparse .tar.gz.
    A sparse file gives a SciPy sparse array, and a dense one an ndarray. Nothing is unpickled.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise PassloomError(f"load takes the path of a file, not {type(path).__name__}")
    path = Path(os.fsdecode(path))
    with _naming(path, "read"), path.open("rb") as file:
        if not file.seekable():
            raise PassloomError("it is a pipe: save it to a file first")
        if not file.peek(1):
            raise PassloomError("the file is empty")
        return _format_to_read(path).read(file)


def check_writable(path: Path) -> None:
    with _naming(path, "write"):
        _format_to_write(path)
        if not path.parent.is_dir():
            raise PassloomError(f"there is no directory '{path.parent}'")


def save_all(paths: Sequence[Path], results: Sequence[Any]) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as drafts:
        for number, (path, result) in enumerate(zip(paths, results, strict=True)):
            file = drafts.enter_context(replacing(path))
            with _naming(path, "write"):
                if path.resolve() in map(Path.resolve, paths[:number]):
                    raise PassloomError("it is named for two results")
                _format_to_write(path).write(file, result)
                file.flush()


def is_text(path: Path) -> bool:
    return _format_to_read(path).is_text


def _format_to_read(path: Path) -> FileFormat:
    return _named_format(path) or _MATRIX_MARKET


def _format_to_write(path: Path) -> FileFormat:
    if (found := _named_format(path)) is None:
        raise PassloomError(f"its name must end in one of {', '.join(_FORMATS)}")
    return found


def _named_format(path: Path) -> FileFormat | None:
    name = path.name.lower()
    return next((found for suffix, found in _FORMATS.items() if name.endswith(suffix)), None)


@contextmanager
def _naming(path: Path, verb: str) -> Iterator[None]:
    cause: object
    try:
        yield
        return
    except OSError as error:
        cause = error.strerror or error
    except MemoryError as error:
        cause = f"there is not enough memory. {error}".strip()
    except EOFError:
        cause = "the file is truncated: its compressed data ends too soon"
    except (zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        cause = f"the file is damaged or truncated: {error}"
    except (PassloomError, ValueError, OverflowError) as error:
        cause = error
    raise PassloomError(f"cannot {verb} '{path}': {cause}") from None
