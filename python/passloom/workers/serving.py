"""The worker's side: it runs each call that its parent sends."""

import contextlib
import ctypes
import os
import resource
import sys
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from passloom.workers import pickling
from passloom.workers.messages import Event, Request
from passloom_plugin.core.errors import PassloomError

_LIBC = ctypes.CDLL(None)
_parent: Connection | None = None


def note(progress: object) -> None:
    """Tells the parent what the call does next, and restarts its clock.

    If the call never returns, the error holds the last note. Outside a worker this does nothing.
    """
    if _parent is not None:
        _send(Event.NOTED, progress)


def serve(parent: Connection) -> None:
    global _parent
    _parent = parent
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            event, value = _run(parent.recv())
            _flush_output()
            try:
                _send(event, value)
            except Exception as error:
                _send(Event.RAISED, PassloomError(f"cannot send {value!r:.200} back: {error}"))


def _run(request: Request) -> tuple[Event, object]:
    try:
        sys.path[:] = request.search_path
        if request.directory is not None:
            os.chdir(request.directory)
        function, arguments = pickling.load(request.call, request.module_files)
        _send(Event.STARTED, None)
        with _memory_limit(request.memory):
            return Event.RETURNED, function(*arguments)
    except BaseException as error:
        if isinstance(error, MemoryError) and request.memory is not None:
            return Event.OUT_OF_MEMORY, None
        if not isinstance(error, PassloomError):
            frames = "".join(traceback.format_tb(error.__traceback__))
            error.add_note(f"Raised in a worker process:\n{frames.rstrip()}")
        return Event.RAISED, error


@contextlib.contextmanager
def _memory_limit(budget: int | None) -> Iterator[None]:
    """Limits writable memory. Address space would count LLVM's libraries and malloc's reserves."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if budget is not None:
        held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        most = sys.maxsize if soft == resource.RLIM_INFINITY else soft
        resource.setrlimit(resource.RLIMIT_DATA, (min(held + budget, most), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(ValueError):  # The call has closed it.
            stream.flush()
    _LIBC.fflush(None)


def _send(event: Event, value: object) -> None:
    assert _parent is not None
    _parent.send_bytes(pickling.dump((event, value))[0])
