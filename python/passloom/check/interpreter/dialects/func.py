"""The func dialect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.printing import call_runner_function
from passloom.check.interpreter.errors import AbortError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import defined
from passloom.check.interpreter.races import NoAliasWatch, Watch, watching
from passloom.check.interpreter.scalars import TRUE


def invoke(caller: Frame, function: Op, arguments: Sequence[Any]) -> list[Any]:
    if not function.regions[0]:
        return _call_external(caller, function, arguments)
    if "loom.threads" not in function.attributes:
        return _run(caller, function, arguments)
    first, end, *others = arguments  # A task, whose chunks threads may run one by one.
    with watching(Watch(caller.machine)) as watch:
        for chunk in watch.in_turn("chunk", range(first, end)):
            _run(caller, function, [chunk, chunk + 1, *others])
    return []


def _call_external(caller: Frame, function: Op, arguments: Sequence[Any]) -> list[Any]:
    match function.attributes["sym_name"]:
        case "loom_number":
            return [_number(caller, arguments[0])]
        case "loom_stack_has_room":
            return [TRUE]
    call_runner_function(caller, function, arguments)
    return []


def _run(caller: Frame, function: Op, arguments: Sequence[Any]) -> list[Any]:
    frame = Frame(caller.machine, caller.thread)
    if numbers := _doubtful_noalias(function, arguments):
        arguments = [_renamed(each) if n in numbers else each for n, each in enumerate(arguments)]
        with watching(NoAliasWatch(frame.machine, {arguments[n].buffer: n for n in numbers})):
            results = frame.run(function.regions[0], *arguments)
    else:
        results = frame.run(function.regions[0], *arguments)
    frame.release_stack()
    return results


def _doubtful_noalias(function: Op, arguments: Sequence[Any]) -> list[int]:
    """The arguments with `llvm.noalias` whose memory the function can reach otherwise too."""
    if "arg_attrs" not in function.attributes:
        return []
    memories = {n: each.memory for n, each in enumerate(arguments) if isinstance(each, View)}
    return [
        number
        for number, memory in memories.items()
        if "llvm.noalias" in function.attributes["arg_attrs"][number]
        and (memory.owner == "global" or [*memories.values()].count(memory) > 1)
    ]


def _renamed(view: View) -> View:
    """The same elements, in a buffer that a watch can tell from the others."""
    return replace(view, buffer=replace(view.buffer, within=view.buffer.cell(0)))


def _number(frame: Frame, table: View) -> int:
    """What the runtime does for numbering.mlir."""
    frame.machine.spend_on(table.shape)
    keys = [defined(table[0, at]) for at in range(table.shape[1])]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    for at, key in enumerate(keys):
        table[0, numbers[key]], table[1, at] = key, numbers[key]
    return len(numbers)


@rule("func.call", takes_poison=True)
def call(frame: Frame, op: Op, *arguments: Any) -> list[Any]:
    if message := op.attributes.get("loom.message"):  # A guard.
        raise AbortError(message.format(*arguments[1:]))
    return invoke(frame, op.symbol("callee"), arguments)


@rule("func.constant")
def constant(frame: Frame, op: Op) -> Op:
    return op.symbol("value")


@rule("func.call_indirect")
def call_indirect(frame: Frame, op: Op, function: Op, *arguments: Any) -> list[Any]:
    return invoke(frame, function, arguments)
