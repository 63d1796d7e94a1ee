"""What a worker and its parent tell each other."""

import enum
import struct
from dataclasses import dataclass

EXIT_CODE = struct.Struct("i")
"""How the supervisor reports the end of a worker."""


@dataclass(frozen=True)
class Limits:
    """None stands for no limit."""

    seconds: float | None = None
    """Of wall time, from the start of the call or from its last `note`."""
    memory: int | None = None
    """In bytes, on top of what the process held when the call began."""


@dataclass(frozen=True)
class Request:
    call: bytes
    """The pickled function and arguments. The other fields are needed to load them."""
    module_files: dict[str, str]
    search_path: list[str]
    directory: str | None
    memory: int | None


class Event(enum.Enum):
    """The worker sends pairs of an event and a value."""

    STARTED = enum.auto()
    NOTED = enum.auto()
    RETURNED = enum.auto()
    RAISED = enum.auto()
    OUT_OF_MEMORY = enum.auto()
