"""Temporary files in memory, which need no writable disk and leave nothing behind."""

import ctypes
import os
from typing import IO

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1


def memory_file(content: bytes = b"") -> IO[bytes]:
    descriptor = _LIBC.memfd_create(b"passloom", _CLOSE_ON_EXEC)  # Not every `os` has it.
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    file = os.fdopen(descriptor, "w+b")
    try:
        file.write(content)
        file.seek(0)
    except OSError:
        file.close()
        raise
    return file


def path_of(file: IO[bytes]) -> str:
    """It holds in this process, and in a child that inherits the descriptor."""
    return f"/proc/self/fd/{file.fileno()}"
