"""Runs an op of a Python dialect through its `interpret` method."""

import functools
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from passloom.check.interpreter.boundary import give_out
from passloom.check.interpreter.code import Name, Op, Region
from passloom.check.interpreter.errors import InterpreterError, NotCoveredError
from passloom.check.interpreter.live_buffers import LiveBuffer, wrapped
from passloom.check.interpreter.machine import Frame, Step
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.types import MemRef, Opaque, Type, element_of
from passloom_plugin.core.effects import is_speculatable
from passloom_plugin.core.errors import PassloomError


@dataclass(frozen=True)
class Foreign:
    """A value of a user's type. Other rules pass it on, and would unpack a bare list or tuple."""

    value: Any


def declared_step(view: Any, op: Op, owner: ir.Operation) -> Step:
    """`owner` holds the IR of `view`, and so must live as long as the step."""
    layout = view.definition
    sizes = {
        name: len(items)
        for kind in ("operand", "result", "region")
        for name, items in layout.contents(view.operation, kind).items()
    }
    passes_poison = is_speculatable(view)

    def step(frame: Frame, _: Op, values: dict[Name, Any]) -> None:
        operands = [values[name] for name in op.operands]
        if passes_poison and (poison := [each for each in operands if type(each) is Poison]):
            values.update(dict.fromkeys(op.results, poison[0]))
            return
        given = _all_to_python(frame, op.operands, operands)
        regions = [(each and functools.partial(_run, frame, each)) or None for each in op.regions]
        items = {"operand": iter(given), "region": iter(regions)}
        arguments = []
        for field in layout.of_kind("operand", "region"):
            listed = [next(items[field.kind]) for _ in range(sizes[field.name])]
            arguments.append(listed if field.count == "variadic" else next(iter(listed), None))
        with owner.context:
            answer = _call(view.interpret, arguments)
        answers = _flat(layout.of_kind("result"), answer)
        values.update(zip(op.results, _from_python(frame, op.results, answers), strict=True))

    return step


def _call(method: Callable[..., Any], arguments: list[Any]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return method(*arguments)
    except (InterpreterError, RecursionError, MemoryError):
        raise
    except Exception as error:
        file = method.__code__.co_filename
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = frames[-1].lineno if frames else method.__code__.co_firstlineno
        reason = f"'interpret' raised {type(error).__name__} at {file}:{line}: {error}"
        raise NotCoveredError(reason) from error


def _flat(fields: list[Any], answer: Any) -> list[Any]:
    """One answer for one field, and else a tuple. That of a variadic field is a list."""
    answers = [answer] if len(fields) == 1 else list(answer or ())
    if len(answers) != len(fields):
        raise NotCoveredError(f"'interpret' gave {len(answers)} result(s), not {len(fields)}")
    flat: list[Any] = []
    for field, each in zip(fields, answers, strict=True):
        is_absent = field.count == "optional" and each is None
        flat += each if field.count == "variadic" else [] if is_absent else [each]
    return flat


def _run(frame: Frame, region: Region, *arguments: Any) -> list[Any]:
    if len(arguments) != (count := len(region[0].arguments)):
        raise TypeError(f"the region takes {count} argument(s), not {len(arguments)}")
    yielded = frame.run(region, *_from_python(frame, region[0].arguments, arguments))
    last = next(block.ops[-1] for block in region if not block.ops[-1].successors)
    return _all_to_python(frame, last.operands, yielded)


def _all_to_python(frame: Frame, names: list[Name], values: list[Any]) -> list[Any]:
    return [
        LiveBuffer(frame.machine, name.type, defined(value))
        if isinstance(name.type, MemRef)
        else _to_python(name.type, value)
        for name, value in zip(names, values, strict=True)
    ]


def _to_python(of: Type, value: Any) -> Any:
    if isinstance(of, Opaque):
        return value.value if isinstance(defined(value), Foreign) else value
    if isinstance(element_of(of), Opaque):
        return np.frompyfunc(functools.partial(_to_python, of.element), 1, 1)(value)
    return give_out(of, value, "an operand")


def _from_python(frame: Frame, names: list[Name], given: Iterable[Any]) -> list[Any]:
    if len(listed := list(given)) != len(names):
        raise NotCoveredError(f"'interpret' gave {len(listed)} value(s), not {len(names)}")
    try:
        return [_value(frame, name.type, each) for name, each in zip(names, listed, strict=True)]
    except InterpreterError:
        raise
    except PassloomError as error:
        raise NotCoveredError(f"'interpret' gave a wrong value: {error}") from None


def _value(frame: Frame, of: Type, given: Any) -> Any:
    if isinstance(of, Opaque):
        return Foreign(given)
    if isinstance(element_of(of), Opaque):
        return np.frompyfunc(Foreign, 1, 1)(given)
    if isinstance(of, MemRef) and isinstance(given, LiveBuffer):
        of.require(given.shape)
        return given.view
    value = wrapped(frame.machine, of, given)
    if isinstance(of, MemRef):
        value.buffer.owner = "heap"
    return value
