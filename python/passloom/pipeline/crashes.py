"""What a process leaves for its supervisor in case it crashes, and the report that is made of it.

A supervisor that has seen no crash imports no MLIR.
"""

import contextlib
import os
import pickle
import shlex
import subprocess
import tempfile
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from passloom.pipeline.progress import Watcher

if TYPE_CHECKING:
    from mlir import ir

_ACTIVITY_BYTES = 512
_RUNNING, _FINISHED = b">", b"."


class CrashLog(Watcher):
    """A file that both processes have open. It holds the last activity, then the last step."""

    def __init__(self, descriptor: int, saves_inputs: bool = True) -> None:
        self._descriptor, self._saves_inputs = descriptor, saves_inputs

    def activity(self, description: str | None) -> None:
        if description is None:
            self._write(_FINISHED, 0)
        else:
            line = _RUNNING + description.encode()
            self._write(line[:_ACTIVITY_BYTES].ljust(_ACTIVITY_BYTES), 0)

    def step(self, pipeline: str, module: "ir.Operation") -> None:
        from passloom_plugin.core.registry import plugin_files

        if not self._saves_inputs:
            return
        flags = [f"{flag}={path}" for flag, path in plugin_files()]
        flags += ["--allow-unregistered-dialect"] * module.context.allow_unregistered_dialects
        flags += [f"--pass-pipeline=builtin.module({pipeline})"]
        bytecode = BytesIO()
        module.write_bytecode(bytecode)
        self._write(pickle.dumps((flags, bytecode.getvalue())), _ACTIVITY_BYTES)

    @property
    def is_unfinished(self) -> bool:
        """Whether the process ended in the middle of an activity."""
        return os.pread(self._descriptor, 1, 0) == _RUNNING

    def report(self, fate: str) -> str:
        """Names the culprit. `fate` is such as "crashed (SIGSEGV)". A pass gets a reproducer."""
        with open(self._descriptor, "rb", closefd=False) as file:
            activity = file.read(_ACTIVITY_BYTES)[1:].decode(errors="replace").rstrip("\0 ")
            step = file.read()
        if self.is_unfinished:
            headline = f"{activity} {fate}"
        else:
            headline = f"the process {fate}" + (f" after {activity}" if activity else "")
        if not (step and activity.startswith("the pass ")):
            return headline
        try:
            flags, bytecode = pickle.loads(step)
            path = _leave(bytecode)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            return f"{headline}\nIts input could not be saved: {error}"
        command = shlex.join(["passloom-opt", str(path), *flags])
        return f"{headline}\nIts input is in {path}. To repeat it, run:\n{command}"

    def _write(self, data: bytes, offset: int) -> None:
        with contextlib.suppress(OSError):  # A full disk must not fail work that does not crash.
            os.pwrite(self._descriptor, data, offset)


def _leave(bytecode: bytes) -> Path:
    """As text if MLIR can print it. Only the generic form shows every attribute."""
    from passloom.pipeline.toolchain import program
    from passloom_plugin.dialects.loom import IRDL_FILE

    flags = ["--allow-unregistered-dialect", "--mlir-print-op-generic", f"--irdl-file={IRDL_FILE}"]
    printed = subprocess.run([program("mlir-opt"), *flags], input=bytecode, capture_output=True)
    content, suffix = (bytecode, ".mlirbc") if printed.returncode else (printed.stdout, ".mlir")
    descriptor, name = tempfile.mkstemp(suffix, "passloom-crash-")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
    return Path(name)
