"""The func dialect."""

from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.printing import call_runner_function
from passloom.check.interpreter.machine import Frame, rule


def invoke(caller: Frame, function: Op, arguments: Sequence[Any]) -> list[Any]:
    if not function.regions[0]:
        call_runner_function(caller, function, arguments)
        return []
    frame = Frame(caller.machine, caller.thread)
    results = frame.run(function.regions[0], *arguments)
    frame.release_stack()
    return results


@rule("func.call", takes_poison=True)
def call(frame: Frame, op: Op, *arguments: Any) -> list[Any]:
    return invoke(frame, op.symbol("callee"), arguments)


@rule("func.constant")
def constant(frame: Frame, op: Op) -> Op:
    return op.symbol("value")


@rule("func.call_indirect")
def call_indirect(frame: Frame, op: Op, function: Op, *arguments: Any) -> list[Any]:
    return invoke(frame, function, arguments)
