"""The process between a parent and its worker. It imports the slow modules once and forks each
worker, so a crash costs milliseconds. It runs no call, so it is always free to kill the worker when
the parent ends, even one that hangs with the GIL held.
"""

import contextlib
import ctypes
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from passloom.preloading import preloading
from passloom.workers.messages import EXIT_CODE
from passloom.workers.serving import serve

_SET_PARENT_DEATH_SIGNAL = 1


def main(descriptor: int, preload: list[str]) -> None:
    """The parent sends a worker's three descriptors to start it, and then any byte to end it."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with preloading():
        for name in preload:
            importlib.import_module(name)
    with socket.socket(fileno=descriptor) as parent, contextlib.suppress(ConnectionError):
        while descriptors := socket.recv_fds(parent, 1, 3)[1]:
            worker = os.fork()
            if worker == 0:
                parent.close()
                _become_worker(*descriptors)
            try:
                os.setpgid(worker, worker)  # So that what it starts can be killed with it.
                for each in descriptors:
                    os.close(each)
                parent.recv(1)
            finally:
                os.killpg(worker, signal.SIGKILL)
                status = os.waitpid(worker, 0)[1]
            parent.sendall(EXIT_CODE.pack(os.waitstatus_to_exitcode(status)))


def _become_worker(connection: int, stdout: int, stderr: int) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        os.setpgid(0, 0)
        os.set_inheritable(connection, False)
        for stream, pipe in ((sys.stdout, stdout), (sys.stderr, stderr)):
            os.dup2(pipe, stream.fileno())
            os.close(pipe)
        serve(Connection(connection))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
    os._exit(0)
