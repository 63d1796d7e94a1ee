"""Runs what may crash MLIR or LLVM in a child process, which stays for the next call."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from passloom.interrupts import allowing_interrupts
from passloom.pipeline.crashes import CrashLog
from passloom.pipeline.progress import supervised
from passloom.pipeline.source import CompileError
from passloom.scratch import memory_file
from passloom.workers import Limits, Reply, Worker, WorkerCrashedError, WorkerFailedError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LIMITS = Limits(seconds=600, memory=8 << 30)

_LINES_OF_STDERR = 10

_worker = Worker(knows_dialects=True)


def in_child(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """A crash is a CompileError."""
    with memory_file() as file:
        path = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        try:
            # Saving each pass's input takes a fifth of the time, so only a second try does it.
            try:
                reply = _call(path, False, function, arguments)
            except WorkerCrashedError:
                reply = _call(path, True, function, arguments)
        except WorkerFailedError as failure:
            headline, _, reproducer = CrashLog(file.fileno()).report(failure.what).partition("\n")
            last_words = failure.stderr.splitlines()[:_LINES_OF_STDERR]
            raise CompileError("\n".join([headline, *last_words, reproducer]).strip()) from None
    for stream, text in ((sys.stdout, reply.stdout), (sys.stderr, reply.stderr)):
        print(text, end="", file=stream)
    return reply.value  # type: ignore[no-any-return]


@allowing_interrupts()
def _call(*call: Any) -> Reply[Any]:
    return _worker.call(_logged, *call, limits=LIMITS)


def _logged(path: Path, saves_inputs: bool, function: Callable[..., T], arguments: Any) -> T:
    # A process that has changed its user hides its files. A crash then names no culprit.
    log = path if os.access(path, os.W_OK) else Path(os.devnull)
    with log.open("wb") as file, supervised(CrashLog(file.fileno(), saves_inputs)):
        return function(*arguments)
