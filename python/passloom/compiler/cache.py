"""Keeps what compiles have made on disk. Whatever goes wrong there only costs a compile."""

import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TypeVar

import passloom_plugin
from passloom.replacing import replacing
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")

MOST_BYTES = 256 << 20

_DIGEST_BYTES = hashlib.sha256().digest_size
_PROCESSOR_TRAITS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")


def cached(key: str, make: Callable[[], T], is_worth_keeping: Callable[[T], bool]) -> T:
    path = None
    with suppress(OSError, RuntimeError):  # The latter, if there is no home directory.
        path = _path_for(key)
    if path is not None:
        with suppress(OSError, ImportError, pickle.UnpicklingError):
            return pickle.loads(_read(path))  # type: ignore[no-any-return]
    made = make()
    if path is not None and is_worth_keeping(made):
        with suppress(OSError, PassloomError):
            _write(path, pickle.dumps(made))
    return made


def _path_for(key: str) -> Path | None:
    """None if the cache is off, or if someone else could put code into it."""
    import platformdirs  # A machine that only loads builds may lack it.

    if (named := os.environ.get("PASSLOOM_CACHE_DIR")) == "":
        return None
    root = Path(named).expanduser() if named else platformdirs.user_cache_path("passloom")
    folder = root / "kernels"  # One of our own, as it is pruned.
    for each in root, folder:
        each.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        return None
    return folder / f"{hashlib.sha256(_environment() + key.encode()).hexdigest()}.kernel"


def _read(path: Path) -> bytes:
    entry = path.read_bytes()
    if entry[:_DIGEST_BYTES] != _seal(path, content := entry[_DIGEST_BYTES:]):
        raise pickle.UnpicklingError("the entry is damaged")
    with suppress(OSError):  # A read-only cache still serves.
        os.utime(path)
    return content


def _write(path: Path, content: bytes) -> None:
    if len(content) <= MOST_BYTES // 8:
        with replacing(path) as file:
            file.write(_seal(path, content) + content)
        _prune(path.parent)


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _prune(folder: Path) -> None:
    """Drops the entries that were used longest ago, and drafts that a killed writer has left."""
    entries = []
    for path in (*folder.glob("*.kernel"), *folder.glob(".passloom-*.tmp")):
        with suppress(FileNotFoundError):  # Others may be pruning too.
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > MOST_BYTES:
            path.unlink(missing_ok=True)


@functools.cache
def _environment() -> bytes:
    """A digest of all that decides a build besides its request."""
    digest = hashlib.sha256(repr([sys.version, *_processor(), *_mlir_files()]).encode())
    digest.update(str(os.confstr("CS_GNU_LIBC_VERSION")).encode())
    for package in Path(__file__).parents[1], Path(passloom_plugin.__file__).parent:
        for folder, subfolders, names in os.walk(package):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(names):
                digest.update(name.encode() + Path(folder, name).read_bytes())
    return digest.digest()


def _processor() -> Iterator[str]:
    with Path("/proc/cpuinfo").open() as file:
        while line := file.readline().strip():  # The first core stands for all.
            if line.startswith(_PROCESSOR_TRAITS):
                yield line


def _mlir_files() -> Iterator[tuple[str, int, int]]:
    """They tell builds of one version apart too. Code may refer to their paths."""
    package = PathFinder.find_spec("mlir")
    for folder in (package and package.submodule_search_locations) or ():
        for path in sorted(Path(folder).glob("*lib*/lib*.so")):
            status = path.stat()
            yield str(path), status.st_size, status.st_mtime_ns
