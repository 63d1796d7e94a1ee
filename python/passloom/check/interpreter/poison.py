"""Values that a program may hold and pass on, but not depend on."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import UndefinedBehaviourError


@dataclass(frozen=True, slots=True)
class Poison:
    """The result of an overflow that an op rules out, say, or what uninitialised memory holds.

    Arithmetic on it gives poison again. To branch on it, index with it, divide by it, print it
    or return it is undefined behaviour.
    """

    origin: Op
    what: str
    reader: Op | None = None
    """The op that first took it out of a buffer or a tensor."""

    @classmethod
    def uninitialised(cls, origin: Op) -> Self:
        return cls(origin, "uninitialised contents")

    def report(self, use: str = "it depends on") -> NoReturn:
        read = f", read by {_describe(self.reader)}" if self.reader else ""
        raise UndefinedBehaviourError(f"{use} {self.what} from {_describe(self.origin)}{read}")

    def _use(self, *_: object) -> NoReturn:
        self.report()

    # So a rule that tests, compares or counts with an operand need not ask whether it is poison.
    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _use


def defined(value: Any) -> Any:
    if type(value) is Poison:
        value.report()
    return value


def read_by(op: Op, element: Any) -> Any:
    is_news = type(element) is Poison and element.reader is None
    return replace(element, reader=op) if is_news else element


def _describe(op: Op) -> str:
    return f"'{op.name}' at {op.position}" if op.position else f"'{op.name}'"
