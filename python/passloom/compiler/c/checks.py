"""The checks of a call from C. They fail as the kernel's guards do, with the next free codes."""

from collections.abc import Sequence

from passloom.compiler.c.memory import word
from passloom_plugin.core import llvm
from passloom_plugin.core.control import Condition, negate, when
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.runtime import FAIL


class CallChecks:
    def __init__(self, failures: Sequence[str]) -> None:
        self.messages = list(failures)

    def require(self, condition: Condition, message: str, a: Index = 0, b: Index = 0) -> None:
        self.messages.append(message)
        when(negate(condition), lambda: llvm.call(FAIL, [*map(word, (len(self.messages), a, b))]))
