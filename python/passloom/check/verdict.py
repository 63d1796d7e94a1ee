"""What a check concludes."""

import enum
import textwrap
from dataclasses import dataclass, field

from passloom.check.values import Value


class Kind(enum.Enum):
    PROVED = "proved"
    SAME = "same"
    DIFFERENT = "different"
    CRASHED = "crashed"
    HUNG = "hung"
    INVALID = "invalid IR"
    UNKNOWN = "cannot tell"

    @property
    def exit_code(self) -> int:
        return {Kind.PROVED: 0, Kind.SAME: 0, Kind.UNKNOWN: 2}.get(self, 1)


@dataclass(frozen=True)
class Verdict:
    """`str` gives the report that `passloom-check` prints."""

    kind: Kind
    summary: str
    details: tuple[str, ...] = ()
    cause: str = ""
    """What went wrong, without names, numbers or places, so that like failures can be grouped."""
    guilty_pass: str | None = None
    """The name of the first pass that fails. None also if it could be one of several."""
    entry: str | None = None
    """The function that shows the failure, on `arguments`."""
    arguments: tuple[Value, ...] | None = field(default=None, compare=False)
    changed: bool = False
    """Whether the passes changed the IR at all."""
    ran_natively: bool = False

    @property
    def is_failure(self) -> bool:
        """Whether a pass is at fault."""
        return self.kind.exit_code == 1

    def __str__(self) -> str:
        details = (textwrap.indent(each, "  ") for each in self.details)
        return "\n".join([f"{self.kind.value}: {self.summary}", *details])

    def __bool__(self) -> bool:
        return self.kind.exit_code == 0
