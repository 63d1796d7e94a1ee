"""The cf dialect."""

from typing import Any

from passloom.check.interpreter.code import Op, split
from passloom.check.interpreter.errors import AbortError
from passloom.check.interpreter.machine import Frame, Jump, rule
from passloom.check.interpreter.poison import defined


@rule("cf.br", takes_poison=True)
def br(frame: Frame, op: Op, *arguments: Any) -> Jump:
    return Jump(op.successors[0], arguments)


@rule("cf.cond_br", takes_poison=True)
def cond_br(frame: Frame, op: Op, condition: int, *arguments: Any) -> Jump:
    return _to_successor(op, 0 if condition else 1, arguments)


@rule("cf.switch", takes_poison=True)
def switch(frame: Frame, op: Op, flag: int, *arguments: Any) -> Jump:
    """The first successor is the default."""
    count, of = len(op.successors) - 1, op.operands[0].type
    cases = list(op.attributes["case_values"].array([count], of)) if count else []
    return _to_successor(op, cases.index(flag) + 1 if defined(flag) in cases else 0, arguments)


@rule("cf.assert")
def assert_(frame: Frame, op: Op, condition: int) -> None:
    if not condition:
        raise AbortError(op.attributes["msg"])


def _to_successor(op: Op, number: int, arguments: tuple[Any, ...]) -> Jump:
    lists = split(arguments, [len(block.arguments) for block in op.successors])
    return Jump(op.successors[number], lists[number])
