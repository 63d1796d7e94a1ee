"""What a compressed file or a tar archive holds, as a stream. Nothing is written to disk."""

import bz2
import gzip
import os
import tarfile
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import IO, Any, cast

from passloom.files import limits
from passloom_plugin.core.errors import PassloomError

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open}
_TAR_MARK, _TAR_MARK_OFFSET = b"ustar", 257
_MOST_NAMES_SHOWN = 10


def decompressed(file: IO[bytes]) -> tuple[IO[bytes], int]:
    """The content of `file`, which need not be compressed, and its size."""
    decompress = _DECOMPRESSORS.get(file.read(2))
    file.seek(0)
    if decompress is None:
        return file, os.fstat(file.fileno()).st_size
    # A dry run finds a bomb or damage far sooner than parsing would, and in no memory.
    content, size = decompress(file), 0
    while chunk := content.read(limits.MIB):
        size += len(chunk)
        limits.check_expansion(file.tell(), size, limits.TEXT_ALLOWANCE)
    content.seek(0)
    return content, size


def matrix_in(file: IO[bytes]) -> tuple[IO[bytes], str | None]:
    """The Matrix Market file in a tar archive, and its name. Any other `file` is its own matrix."""
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if not start.startswith((_TAR_MARK + b"\0", _TAR_MARK + b"  \0"), _TAR_MARK_OFFSET):
        return file, None
    archive = tarfile.TarFile(fileobj=file)
    members = _members(archive)
    file.seek(archive.offset)
    if any(file.read(tarfile.BLOCKSIZE)):  # Python takes a damaged header for the end.
        raise tarfile.ReadError("a file in it has an invalid header")
    member = _the_matrix([each for each in members if not each.isdir()])
    if not member.isfile():
        raise PassloomError(f"{member.name!r} in the archive is a link or a device, not a file")
    return cast(IO[bytes], archive.extractfile(member)), member.name


def _members(archive: tarfile.TarFile) -> list[tarfile.TarInfo]:
    members: list[tarfile.TarInfo] = []
    for member in archive:
        if members and member.offset <= members[-1].offset:  # Python would go round for ever.
            raise tarfile.ReadError("a file in it has a negative size")
        members.append(member)
    return members


def _the_matrix(members: Sequence[tarfile.TarInfo]) -> tarfile.TarInfo:
    """SuiteSparse stores NAME/NAME.mtx, beside such extras as a right-hand side in NAME_b.mtx."""
    named_as_folder, others = [], []
    for member in members:
        path = PurePosixPath(member.name.lower())
        # macOS adds a ._ file of attributes for each file.
        if path.suffix in (".mtx", ".mm") and not path.name.startswith("._"):
            if path.stem == path.parent.name:
                named_as_folder.append(member)
            elif not path.stem.startswith(f"{path.parent.name}_"):
                others.append(member)
    match named_as_folder or others:
        case [only]:
            return only
        case []:
            raise PassloomError(
                f"the archive has no matrix such as NAME/NAME.mtx, only {_names(members)}; "
                "get its Matrix Market form, or unpack it and load one file"
            )
        case several:
            raise PassloomError(
                f"the archive has {len(several):,} matrices, {_names(several)}; "
                "unpack it and load one of them"
            )


def _names(members: Sequence[tarfile.TarInfo]) -> str:
    shown = ", ".join(repr(member.name) for member in members[:_MOST_NAMES_SHOWN]) or "folders"
    return f"{shown} and more" if len(members) > _MOST_NAMES_SHOWN else shown
