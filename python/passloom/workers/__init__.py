"""Runs calls in a child process, so that a crash, a hang or a leak cannot take the caller along."""

from passloom.workers.failures import (
    WorkerCrashedError,
    WorkerFailedError,
    WorkerMemoryError,
    WorkerTimeoutError,
)
from passloom.workers.messages import Limits
from passloom.workers.serving import note
from passloom.workers.worker import Reply, Worker

__all__ = [
    "Limits",
    "Reply",
    "Worker",
    "WorkerCrashedError",
    "WorkerFailedError",
    "WorkerMemoryError",
    "WorkerTimeoutError",
    "note",
]
