"""Runs LLVM's programs and the system's linker."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from passloom.scratch import memory_file, path_of
from passloom_plugin.core.errors import PassloomError

# LLVM calls it for some conversions and powers.
_COMPILER_RUNTIME = "-l:libgcc_s.so.1"


def link_library(compiled: bytes, *libraries: str) -> bytes:
    """A shared library from an object file."""
    if (linker := shutil.which("ld")) is None:
        raise PassloomError("exporting needs the system's linker, ld: install binutils")
    with memory_file(compiled) as source, memory_file() as result:
        command = [linker, "-shared", "-Bsymbolic", "-o", path_of(result), path_of(source)]
        command += ["--as-needed", _COMPILER_RUNTIME, *libraries]
        pipe(command, b"", [source.fileno(), result.fileno()])
        return result.read()


def pipe(command: Sequence[str | Path], data: bytes, descriptors: Sequence[int] = ()) -> bytes:
    run = subprocess.run(command, input=data, capture_output=True, pass_fds=descriptors)
    if run.returncode:
        raise PassloomError(f"{Path(command[0]).name} failed: {run.stderr.decode().strip()}")
    return run.stdout
