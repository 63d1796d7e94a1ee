"""The ways in which a call can end its worker."""

from passloom_plugin.core.errors import PassloomError


class WorkerFailedError(PassloomError):
    """The call never returned. The next one gets a new process."""

    def __init__(self, what: str, note: object = None, stderr: str = "") -> None:
        super().__init__(what, note, stderr)
        self.what = what
        """Such as "crashed (SIGSEGV)": it can follow the name of a culprit."""
        self.note = note
        """The last value that the call gave to `note`, or None."""
        self.stderr = stderr

    def __str__(self) -> str:
        during = "" if self.note is None else f" during {self.note}"
        return f"the worker process {self.what}{during}\n{self.stderr}".rstrip()


class WorkerCrashedError(WorkerFailedError):
    """A signal killed the process, or the call made it exit."""

    signal: int | None = None


class WorkerTimeoutError(WorkerFailedError):
    """The call passed its limit of time."""


class WorkerMemoryError(WorkerFailedError):
    """The call raised `MemoryError` under its limit. A native abort counts as a crash."""
