"""A module that is read once, and run on any number of arguments."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from mlir import ir
from numpy.typing import NDArray

import passloom.check.interpreter.dialects  # noqa: F401 (Importing it declares the rules.)
from passloom.check.interpreter.boundary import give_out, take_in
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.func import invoke
from passloom.check.interpreter.dialects.gpu import declared_sizes, launch_kernel
from passloom.check.interpreter.dialects.memref import global_view
from passloom.check.interpreter.dialects.specifier import holds_specifiers, specifier_of
from passloom.check.interpreter.errors import InterpreterError, LimitError
from passloom.check.interpreter.literals import Literal
from passloom.check.interpreter.machine import SUBGROUP_SIZE, Frame, RunState
from passloom.check.interpreter.memory import View, overlay
from passloom.check.interpreter.reading import Reader
from passloom.check.interpreter.types import MemRef, Type
from passloom.check.values import Home, Value, overlapping
from passloom_plugin.core.errors import PassloomError

STEP_LIMIT = 2_000_000

Sizes = int | Sequence[int] | None


@dataclass(frozen=True)
class Outcome:
    """All that a caller can observe of a run."""

    results: tuple[Value, ...]
    buffers: dict[int, NDArray[Any]]
    """What each memref argument holds afterwards, by its number."""
    printed: str
    globals: dict[str, NDArray[Any]]
    """What each mutable `memref.global` with an initial value holds afterwards, by its name."""
    steps: int = field(default=0, compare=False)
    homes: dict[int, Home] = field(default_factory=dict)
    """Where each memref result lies, by its number."""
    unordered_lines: frozenset[int] = frozenset()
    """The numbers of the printed lines that could have come in another order."""


class Program:
    """It keeps nothing of `module`, so passes may go on to change that."""

    def __init__(self, module: ir.Module | ir.Operation | ir.OpView) -> None:
        copy = module.operation.clone(ip=False).operation  # An `interpret` method reads its op.
        self.root = (reader := Reader(copy)).op(copy, {})
        self._functions = list(_functions_in(self.root))
        self._subgroup_size = self.root.attributes.get("loom.subgroup_size", SUBGROUP_SIZE)
        self.uncovered = sorted(reader.uncovered)
        """The names of the ops that have no rule. Only a run that reaches one fails."""

    def run(
        self,
        entry: str = "main",
        arguments: Sequence[Any] = (),
        *,
        step_limit: int = STEP_LIMIT,
        grid: Sizes = None,
        block: Sizes = None,
    ) -> Outcome:
        """Calls a function, or launches a kernel with `grid` and `block`. Changes no argument."""
        function, machine = self.function(entry), RunState(step_limit, self._subgroup_size)
        with _completing_errors(machine, function):
            return _outcome(machine, function, *_run(machine, function, arguments, grid, block))

    def probe(
        self,
        entry: str,
        arguments: Sequence[Any],
        *,
        step_limit: int = STEP_LIMIT,
        grid: Sizes = None,
        block: Sizes = None,
    ) -> InterpreterError | None:
        """Like `run`, but only says how that fails. So the results may be of any type."""
        function, machine = self.function(entry), RunState(step_limit, self._subgroup_size)
        try:
            with _completing_errors(machine, function):
                _run(machine, function, arguments, grid, block)
        except InterpreterError as error:
            return error
        return None

    def function(self, entry: str) -> Op:
        """With no module in `entry`, a host function comes before a kernel."""
        found = [op for path, op in self._functions if path == entry]
        found = found or [op for path, op in self._functions if path.endswith(f"::{entry}")]
        if len(found) > 1:
            raise PassloomError(f"several modules define @{entry}: write 'module::{entry}'")
        if not found:
            raise PassloomError(f"the module defines no function @{entry}")
        return found[0]


def interpret(
    module: ir.Module | ir.Operation | ir.OpView,
    entry: str = "main",
    arguments: Sequence[Any] = (),
    *,
    step_limit: int = STEP_LIMIT,
    grid: Sizes = None,
    block: Sizes = None,
) -> Outcome:
    """Reads `module` and runs it once."""
    return Program(module).run(entry, arguments, step_limit=step_limit, grid=grid, block=block)


def _functions_in(op: Op, prefix: str | None = None) -> Iterator[tuple[str, Op]]:
    """Those with a body, each with its name and those of the inner modules around it."""
    path = (prefix or "") + op.attributes.get("sym_name", "")
    if op.name in ("func.func", "gpu.func") and op.regions[0]:
        yield path, op
    elif op.name.endswith(".module"):
        for inner in op.regions[0][0].ops:
            yield from _functions_in(inner, "" if prefix is None else f"{path}::")


@contextmanager
def _completing_errors(machine: RunState, function: Op) -> Iterator[None]:
    try:
        yield
        return
    except RecursionError:
        error: InterpreterError = LimitError("the calls nest too deeply")
    except MemoryError:
        error = LimitError("the run takes more memory than there is")
    except InterpreterError as raised:
        error = raised
    error.position = error.position or function.position
    error.printed = "".join(machine.printed)
    raise error


def _run(
    machine: RunState, function: Op, arguments: Sequence[Any], grid: Sizes, block: Sizes
) -> tuple[list[Any], list[Any]]:
    """The values of the arguments, and those of the results."""
    name, signature = function.attributes["sym_name"], function.attributes["function_type"]
    if len(arguments) != len(signature.inputs):
        raise PassloomError(
            f"@{name} takes {len(signature.inputs)} arguments, not {len(arguments)}"
        )
    values = _take_in(machine, signature.inputs, arguments)
    if "gpu.kernel" in function.attributes:
        blocks = _sizes(function, "grid", grid, 1)
        threads = _sizes(function, "block", block, machine.subgroup_size)
        launch_kernel(machine, function, blocks, threads, values)
        results = []
    elif grid is None and block is None:
        results = invoke(Frame(machine), function, values)
    else:
        raise PassloomError(f"@{name} is no kernel, so it has no grid and no block")
    return values, results


def _outcome(machine: RunState, function: Op, values: list[Any], results: list[Any]) -> Outcome:
    signature = function.attributes["function_type"]
    buffers: dict[int, Any] = {
        number: give_out(of, values[number], f"argument {number}")
        for number, of in enumerate(signature.inputs)
        if isinstance(of, MemRef)
    }
    returned = enumerate(zip(signature.results, results, strict=True))
    given = tuple(give_out(of, value, f"result {number}") for number, (of, value) in returned)
    variables = dict(_variables(machine, function))
    homes, printed = dict(_homes(machine, values, results)), "".join(machine.printed)
    return Outcome(given, buffers, printed, variables, machine.steps, homes, _unordered(machine))


def _homes(machine: RunState, values: list[Any], results: list[Any]) -> Iterator[tuple[int, Home]]:
    """Not of one that has no elements, or that `to_buffer` may or may not have copied."""
    holders: list[tuple[str | int, Any]] = [(f"argument {n}", v) for n, v in enumerate(values)]
    holders += [(f"@{op.attributes['sym_name']}", each) for op, each in machine.globals.items()]
    holders += enumerate(results)
    for number, view in enumerate(results):
        if isinstance(view, View) and all(view.shape) and view.buffer.owner != "tensor":
            first = next(
                name
                for name, each in holders
                if isinstance(each, View) and each.memory is view.memory
            )
            steps = (step for size, step in zip(view.shape, view.strides, strict=True) if size > 1)
            yield number, Home(first, (view.buffer.cell(view.offset)[1], *steps))


def _unordered(machine: RunState) -> frozenset[int]:
    lines = [*itertools.accumulate((each.count("\n") for each in machine.printed), initial=1)]
    return frozenset(lines[each] for each in machine.unordered)


def _variables(machine: RunState, function: Op) -> Iterator[tuple[str, Any]]:
    for name, op in function.scope.items():
        is_variable = op.name == "memref.global" and "constant" not in op.attributes
        if is_variable and isinstance(op.attributes.get("initial_value"), Literal):
            view = global_view(Frame(machine), op)
            yield name, give_out(op.attributes["type"], view, f"@{name}")


def _sizes(kernel: Op, of: str, given: Sizes, default: int) -> tuple[int, ...]:
    if given is None:
        given = declared_sizes(kernel, of) or default
    sizes = list(given) if isinstance(given, Sequence) else [given]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(each, Integral) for each in sizes):
        raise PassloomError(f"the {of} must be one to three integers, not {given!r}")
    return (*map(int, sizes), 1, 1)[:3]


def _take_in(machine: RunState, types: Sequence[Type], arguments: Sequence[Any]) -> list[Any]:
    values: list[Any] = []
    for number, (of, argument) in enumerate(zip(types, arguments, strict=True)):
        try:
            is_specifier = isinstance(argument, list) and holds_specifiers(of)
            values.append(
                specifier_of(argument) if is_specifier else take_in(machine, of, argument)
            )
        except InterpreterError as error:
            error.reason = f"argument {number}: {error.reason}"
            raise
        except PassloomError as error:
            raise PassloomError(f"argument {number}: {error}") from None
    for starts in overlapping(arguments):
        overlay([(values[number], start) for number, start in starts.items()])
    return values
