"""Runs LLVM's programs and the system's linker."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from passloom.scratch import memory_file, path_of
from passloom_plugin.core.errors import PassloomError

# LLVM calls it for some conversions and powers.
_COMPILER_RUNTIME = "-l:libgcc_s.so.1"


def link_library(compiled: bytes, *flags: str, needed: bytes = b"") -> bytes:
    """A shared library from an object file. `needed` is one that it is always to load."""
    if (linker := shutil.which("ld")) is None:
        raise PassloomError("exporting needs the system's linker, ld: install binutils")
    with memory_file(compiled) as source, memory_file(needed) as other, memory_file() as result:
        inputs = [path_of(source), *([path_of(other)] if needed else [])]
        command = [linker, "-shared", "-Bsymbolic", "-o", path_of(result), *inputs]
        command += ["--as-needed", *flags, _COMPILER_RUNTIME]
        pipe(command, b"", [each.fileno() for each in (source, other, result)])
        return result.read()


def pipe(command: Sequence[str | Path], data: bytes, descriptors: Sequence[int] = ()) -> bytes:
    run = subprocess.run(command, input=data, capture_output=True, pass_fds=descriptors)
    if run.returncode:
        raise PassloomError(f"{Path(command[0]).name} failed: {run.stderr.decode().strip()}")
    return run.stdout
