"""Runs what may crash MLIR or LLVM in a child process, which stays for the next call."""

import contextlib
import functools
import logging
import os
import queue
import sys
from collections.abc import Callable
from logging.handlers import QueueHandler
from typing import TypeVar, TypeVarTuple

from passloom.interrupts import allowing_interrupts
from passloom.pipeline.crashes import CrashLog
from passloom.pipeline.progress import supervised
from passloom.pipeline.source import CompileError
from passloom.scratch import scratch_folder
from passloom.workers import Limits, Worker, WorkerFailedError
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LIMITS = Limits(seconds=600, memory=8 << 30)

_LINES_OF_STDERR = 10


def in_child(function: Callable[[*Arguments], T], *arguments: *Arguments) -> tuple[T, list[str]]:
    """Its result, and the remarks that it logged. A crash is a CompileError."""
    worker = _worker_with(function.__module__)
    with scratch_folder() as scratch, (scratch / "trail").open("w+b") as file:
        try:
            with allowing_interrupts():
                reply = worker.call(_leaving_trail, file.name, function, arguments, limits=LIMITS)
        except WorkerFailedError as failure:
            headline, _, reproducer = CrashLog(file.fileno()).report(failure.what).partition("\n")
            last_words = failure.stderr.splitlines()[:_LINES_OF_STDERR]
            raise CompileError("\n".join([headline, *last_words, reproducer]).strip()) from None
    for stream, text in ((sys.stdout, reply.stdout), (sys.stderr, reply.stderr)):
        print(text, end="", file=stream)
    outcome, remarks = reply.value
    if isinstance(outcome, PassloomError):
        log_remarks(remarks)
        raise outcome
    return outcome, remarks


@functools.cache
def _worker_with(module: str) -> Worker:
    """One for each module, so that a pipeline's child starts without the compiler and SciPy."""
    return Worker(preload=[module])


def log_remarks(remarks: list[str]) -> None:
    for remark in remarks:
        logging.getLogger("passloom").warning("%s", remark)


def _leaving_trail(
    path: str, function: Callable[..., T], arguments: tuple[object, ...]
) -> tuple[T | PassloomError, list[str]]:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logger, handler = logging.getLogger("passloom"), QueueHandler(records)
    outcome: T | PassloomError
    with contextlib.ExitStack() as stack:
        descriptor = os.open(path, os.O_WRONLY)
        stack.callback(os.close, descriptor)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        stack.enter_context(supervised(CrashLog(descriptor)))
        try:
            outcome = function(*arguments)
        except PassloomError as error:
            outcome = error
    return outcome, [records.get().getMessage() for _ in range(records.qsize())]
