"""The ways in which a run ends without an outcome."""

from typing import Self

from passloom_plugin.core.errors import PassloomError, Position


class InterpreterError(PassloomError):
    """Rules give the reason. The machine adds the op that was running and what had been printed."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.op_name: str | None = None
        self.position: Position | None = None
        self.printed = ""

    def locate(self, op_name: str, position: Position | None) -> Self:
        """The innermost op is told first, and keeps the blame."""
        if self.op_name is None:
            self.op_name, self.position = op_name, position
        return self

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        return place + (f"'{self.op_name}': " if self.op_name else "") + self.reason


class UndefinedBehaviourError(InterpreterError):
    """The program has no meaning on these arguments, so a pass may turn it into anything."""


class FalseFactError(UndefinedBehaviourError):
    """A parallel loop or a kernel has a race, or a loop is not the reduction that it claims."""


class AbortError(InterpreterError):
    """The program stopped itself, as a failed `cf.assert` does. That is part of its meaning."""

    @property
    def is_own(self) -> bool:
        """Whether an assertion or a guard failed, and not an index outgrew its width."""
        return self.op_name in ("cf.assert", "func.call")


class NotCoveredError(InterpreterError):
    """The program uses an op or a type for which there is no rule."""


class LimitError(InterpreterError):
    """The run took too many steps, too much memory or too deep a recursion."""
