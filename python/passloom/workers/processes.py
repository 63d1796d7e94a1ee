"""The parent's handles on a supervisor and on the worker that it has forked."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from typing import Any

from passloom.scratch import memory_file
from passloom.workers.messages import EXIT_CODE
from passloom_plugin.core.errors import PassloomError

_MOST_OUTPUT = 16 << 20


class Supervisor:
    def __init__(self, preload: Sequence[str]) -> None:
        self._log = memory_file()
        self._socket, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", f"{__package__}.supervisor"]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",  # A process that forks must have one thread.
        }
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), *preload],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C at a prompt must not reach it.
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork_worker(self) -> "Child":
        ours, theirs = socket.socketpair()
        (stdout, to_stdout), (stderr, to_stderr) = os.pipe(), os.pipe()
        with theirs, contextlib.suppress(ConnectionError):  # `end_worker` will say why.
            socket.send_fds(self._socket, [b"+"], [theirs.fileno(), to_stdout, to_stderr])
        os.close(to_stdout)
        os.close(to_stderr)
        return Child(Connection(ours.detach()), Output(stdout), Output(stderr))

    def end_worker(self) -> int:
        """Kills it, unless it has ended. Returns its exit code, or minus its signal."""
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(b"-")
            if answer := self._socket.recv(EXIT_CODE.size, socket.MSG_WAITALL):
                return int(EXIT_CODE.unpack(answer)[0])
        self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        raise PassloomError(f"cannot keep a worker process running\n{log}".rstrip())

    def stop(self) -> None:
        self._socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.1)  # Time to kill the worker's own children.
        self._process.kill()
        self._process.wait()
        self.release()

    def release(self) -> None:
        self._process.poll()  # After a fork, tells `Popen` that there is nothing to wait for.
        self._socket.close()
        self._log.close()


class Output:
    """The end of what comes out of a pipe."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.pipe = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        self._kept = bytearray()
        self.is_cut = False

    def read(self) -> bool:
        """Whether there was anything."""
        chunk = self.pipe.read(1 << 20) or b""
        self._kept += chunk
        self.is_cut |= len(self._kept) > _MOST_OUTPUT
        del self._kept[:-_MOST_OUTPUT]
        return bool(chunk)

    def take(self) -> str:
        self.read()
        text = self._kept.decode(errors="replace")
        self._kept, self.is_cut = bytearray(), False
        return text


class Child:
    def __init__(self, connection: Connection, stdout: Output, stderr: Output) -> None:
        self.connection, self.stdout, self.stderr = connection, stdout, stderr
        self.modules: dict[str, ModuleSpec] = {}
        """Those that its calls have named, as the parent had them then."""
        self.dialects: list[Any] = []

    def receive(self, seconds: float | None) -> Any:
        """The next message. Raises TimeoutError, or EOFError if the process has ended."""
        deadline = None if seconds is None else time.monotonic() + seconds
        outputs = {output.pipe.fileno(): output for output in (self.stdout, self.stderr)}
        waiting = select.poll()
        for descriptor in (self.connection.fileno(), *outputs):
            waiting.register(descriptor, select.POLLIN)
        while True:
            left = 3600 if deadline is None else min(deadline - time.monotonic(), 3600)
            ready = [descriptor for descriptor, _ in waiting.poll(max(left, 0) * 1000)]
            if self.connection.fileno() in ready:
                return self.connection.recv()
            if left <= 0:
                raise TimeoutError
            for descriptor in ready:
                if not outputs[descriptor].read():
                    waiting.unregister(descriptor)

    def release(self) -> None:
        self.connection.close()
        self.stdout.pipe.close()
        self.stderr.pipe.close()
