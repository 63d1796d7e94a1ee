"""The parent's side: it sends a call, and watches it."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any, Generic, TypeVar, TypeVarTuple

from passloom.workers import pickling
from passloom.workers.failures import (
    WorkerCrashedError,
    WorkerFailedError,
    WorkerMemoryError,
    WorkerTimeoutError,
)
from passloom.workers.messages import Event, Limits, Request
from passloom.workers.processes import Child, Supervisor
from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_NO_LIMITS = Limits()


@dataclass(frozen=True)
class Reply(Generic[T]):
    value: T
    stdout: str
    """What the call wrote, from Python or from native code."""
    stderr: str
    is_stdout_cut: bool
    """Whether it wrote more than 16 MiB, of which only the end is kept."""


class Worker(contextlib.AbstractContextManager["Worker"]):
    """A child process that serves one call after another, and is replaced when it dies.

    It starts with the first call, after importing the modules in `preload`, and ends with `close`
    or with this process. Threads take turns. A forked process gets a worker of its own. With
    `knows_dialects`, it has the dialects and formats that users have declared here.
    """

    def __init__(self, preload: Sequence[str] = (), *, knows_dialects: bool = False) -> None:
        self._knows_dialects = knows_dialects
        self._supervisor: Supervisor | None = None
        self._child: Child | None = None
        self._preload, self._lock = tuple(preload), threading.RLock()
        _workers.add(self)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def start(self) -> None:
        """Lets the process do its imports while the caller does something else."""
        with self._lock:
            if self._supervisor is None or not self._supervisor.is_alive:
                self.close()
                self._supervisor = Supervisor(self._preload)

    def call(
        self,
        function: Callable[[*Arguments], T],
        *arguments: *Arguments,
        limits: Limits = _NO_LIMITS,
    ) -> Reply[T]:
        """Raises what the function raises, or a `WorkerFailedError` if it never returns."""
        request, modules = _request("a call", function, arguments, limits)
        dialects = registry.declarations() if self._knows_dialects else []
        with self._lock:
            try:
                child = self._child_for(modules, dialects)
                event, value = self._teach(child, dialects) or self._watch(child, request, limits)
            except WorkerFailedError:
                raise
            except BaseException:
                self.close()  # After Ctrl-C, say, the call may still be running.
                raise
            child.stdout.read()
            is_cut = child.stdout.is_cut
            reply = Reply(value, child.stdout.take(), child.stderr.take(), is_cut)
        if event is Event.RAISED:
            assert isinstance(value, BaseException)
            raise value
        return reply  # type: ignore[return-value]

    def restart(self) -> None:
        """Gives the next call a new process, for when the last may have corrupted this one."""
        with self._lock:
            if self._child is not None:
                self._end_child()

    def close(self) -> None:
        """Ends the processes. Another call would start new ones."""
        with self._lock:
            if self._supervisor is not None:
                self._supervisor.stop()
            self._forget()

    def _child_for(self, modules: dict[str, ModuleSpec], dialects: list[Any]) -> Child:
        self.start()
        assert self._supervisor is not None
        if (child := self._child) is not None:
            # A module that the parent has loaded again may have changed.
            is_stale = any(child.modules.get(name, new) is not new for name, new in modules.items())
            is_stale |= child.dialects != dialects[: len(child.dialects)]
            if is_stale or child.connection.poll():  # An idle worker speaks only by dying.
                self._end_child()
        self._child = self._child or self._supervisor.fork_worker()
        self._child.modules |= modules
        return self._child

    def _teach(self, child: Child, dialects: list[Any]) -> tuple[Event, object] | None:
        """Sends those that the child lacks. Returns what it raised, if anything."""
        for each in dialects[len(child.dialects) :]:
            what = f"the {'format' if each[1] is None else 'dialect'} '{each[0].name}'"
            request, _ = _request(what, registry.restore, each, _NO_LIMITS)
            if (reply := self._watch(child, request, _NO_LIMITS))[0] is Event.RAISED:
                return reply
            child.dialects.append(each)
        return None

    def _watch(self, child: Child, request: Request, limits: Limits) -> tuple[Event, object]:
        last_note, seconds = None, None  # The time for imports does not count.
        try:
            child.connection.send(request)
            while (message := child.receive(seconds))[0] in (Event.STARTED, Event.NOTED):
                last_note, seconds = message[1], limits.seconds
        except TimeoutError:
            what = f"did not finish in {seconds:g} s"
            raise WorkerTimeoutError(what, last_note, self._end_child()[1]) from None
        except (EOFError, OSError):
            raise _death(*self._end_child(), last_note) from None
        if message[0] is Event.OUT_OF_MEMORY:
            assert limits.memory is not None
            what = f"ran out of its {limits.memory >> 20} MiB of memory"
            raise WorkerMemoryError(what, last_note, self._end_child()[1])
        return message  # type: ignore[no-any-return]

    def _end_child(self) -> tuple[int, str]:
        """Its exit code and its stderr."""
        child, self._child = self._child, None
        assert child is not None and self._supervisor is not None
        try:
            return self._supervisor.end_worker(), child.stderr.take()
        finally:
            child.release()

    def _forget(self) -> None:
        for process in (self._child, self._supervisor):
            if process is not None:
                process.release()
        self._child = self._supervisor = None


def _request(
    what: str, function: Callable[..., object], arguments: Sequence[object], limits: Limits
) -> tuple[Request, dict[str, ModuleSpec]]:
    try:
        call, modules = pickling.dump((function, arguments))
    except Exception as error:
        raise PassloomError(f"cannot send {what} to a worker process: {error}") from error
    files = {name: str(spec.origin) for name, spec in modules.items()}
    return Request(call, files, list(sys.path), _current_directory(), limits.memory), modules


def _current_directory() -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return os.getcwd()  # noqa: PTH109
    return None


def _death(code: int, stderr: str, note: object) -> WorkerCrashedError:
    if code >= 0:
        return WorkerCrashedError(f"exited with status {code}", note, stderr)
    names = {each.value: each.name for each in signal.Signals}
    error = WorkerCrashedError(f"crashed ({names.get(-code, f'signal {-code}')})", note, stderr)
    error.signal = -code
    return error


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for worker in list(_workers):
        worker._lock = threading.RLock()  # A daemon thread may be in a call.
        worker.close()


def _disown_all() -> None:
    """A forked process leaves its parent's workers alone."""
    for worker in _workers:
        worker._lock = threading.RLock()
        worker._forget()


os.register_at_fork(after_in_child=_disown_all)
