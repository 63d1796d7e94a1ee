"""Makes threads share even the checker's small inputs."""

import ctypes
import threading
from dataclasses import replace
from typing import Any, TypeVar

from passloom_plugin.dialects.tasks import GRAIN
from passloom_plugin.schedule.cpu.parallelize import Parallelize
from passloom_plugin.sparse.sparsify.sparsify import Sparsify

T = TypeVar("T")

THREADS = 3
"""An odd number, so that shares are uneven."""

_Runner = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def in_small_chunks(step: T) -> T:
    """With the usual grain, all the work of a small input would stay on one thread."""
    if isinstance(step, Sparsify | Parallelize) and step.threads > 1 and step.grain == GRAIN:
        smaller: Any = replace(step, grain=1)
        return smaller  # type: ignore[no-any-return]
    return step


class Launcher:
    """It stands in for the pool, whose caller would finish small chunks before a worker woke."""

    def __init__(self) -> None:
        self.most_threads = 1
        """That a task has had."""

    def __call__(self, runner: int, context: int, chunks: int, threads: int) -> None:
        count = max(min(threads, chunks), 1)
        run, start = _Runner(runner), threading.Barrier(count)
        self.most_threads = max(self.most_threads, count)

        def work(number: int) -> None:
            start.wait()
            for chunk in reversed(range(number, chunks, count)):  # No order is promised.
                run(context, chunk)

        others = [threading.Thread(target=work, args=(number,)) for number in range(count - 1)]
        for each in others:
            each.start()
        work(count - 1)
        for each in others:
            each.join()
