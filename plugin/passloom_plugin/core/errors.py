"""The base error and diagnostics, apart from the rest because they need no MLIR."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Fault = Literal["bug", "memory"]


class PassloomError(Exception):
    """Base of every error that passloom raises on purpose."""


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    """A message about a place in the source. `severity` is error, warning, remark or note."""

    severity: str
    message: str
    position: Position | None = None
    notes: tuple["Diagnostic", ...] = ()
    fault: Fault | None = None
    """Why a Python pass broke down, if it did not choose to fail."""

    @property
    def headline(self) -> str:
        return f"{self.position or '<unknown>:0'}: {self.severity}: {self.message}"

    def __str__(self) -> str:
        return "\n".join([self.headline, *map(str, self.notes)])
