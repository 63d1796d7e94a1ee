"""Runs blocks of ops, by looking up one rule for each.

A rule takes the frame, the op and the values of its operands. It returns the result, a list of
results, or None. A terminator's rule returns the list that its region yields, or a `Jump`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from passloom.check.interpreter.code import Block, Name, Op, Region
from passloom.check.interpreter.errors import InterpreterError, LimitError, NotCoveredError
from passloom.check.interpreter.poison import Poison

Rule = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

SUBGROUP_SIZE = 32

# Touching an element in bulk costs far less than running an op.
_ELEMENTS_PER_STEP = 8


class Jump(NamedTuple):
    block: Block
    arguments: Sequence[Any]


Step = Callable[["Frame", Op, dict[Name, Any]], Any]
"""Runs an op: it takes the operands from a frame's values, and adds the results."""

RULES: dict[str, Callable[[Op], Step]] = {}


def rule(*names: str, takes_poison: bool = False) -> Callable[[_Rule], _Rule]:
    """Declares what ops mean. Unless they take poison, it is undefined behaviour as an operand."""

    def register(function: _Rule) -> _Rule:
        step = step_of(function, takes_poison)
        RULES.update(dict.fromkeys(names, lambda _: step))
        return function

    return register


def step_of(function: Rule, takes_poison: bool) -> Step:
    def step(frame: "Frame", op: Op, values: dict[Name, Any]) -> Any:
        operands = []
        for name in op.operands:
            operands.append(operand := values[name])
            if type(operand) is Poison and not takes_poison:
                operand.report()
        outcome = function(frame, op, *operands)
        if results := op.results:
            if type(outcome) is list:
                values.update(zip(results, outcome, strict=False))
            else:
                values[results[0]] = outcome
        return outcome

    return step


def not_covered(reason: str) -> Callable[..., None]:
    """It serves as a rule, or as a step."""

    def refuse(*_: object) -> None:
        raise NotCoveredError(reason)

    return refuse


@dataclass(slots=True)
class RunState:
    """What all the calls of one run share."""

    step_limit: int
    subgroup_size: int = SUBGROUP_SIZE
    steps: int = 0
    printed: list[str] = field(default_factory=list)
    unordered: set[int] = field(default_factory=set)
    """The numbers of the pieces in `printed` that could have come in another order."""
    globals: dict[Op, Any] = field(default_factory=dict)
    addresses: dict[Any, int] = field(default_factory=dict)
    """Of the buffers whose address the program has asked for."""
    op: Op | None = None
    """The one whose rule is running."""

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.step_limit:
            raise LimitError(f"the run takes more than {self.step_limit:,} steps")

    def spend_on(self, shape: Iterable[int]) -> None:
        """Pays for an array before it is made, which bounds memory as well as time."""
        self.spend(math.prod(shape) // _ELEMENTS_PER_STEP)

    @contextmanager
    def printing_in_any_order(self) -> Iterator[None]:
        first = len(self.printed)
        yield
        self.unordered.update(range(first, len(self.printed)))


@dataclass(slots=True)
class Frame:
    """One call of a function."""

    machine: RunState
    thread: Any = None
    """In a kernel, the thread that made the call."""
    values: dict[Name, Any] = field(default_factory=dict)
    stack: list[Any] = field(default_factory=list)
    """The allocations that end with the call."""
    point: Sequence[int] = ()
    """In the body of a linalg op, the indices of its loops."""

    def run(self, region: Region, *arguments: Any) -> list[Any]:
        """Gives what the region yields."""
        block = region[0]
        while True:
            self.machine.spend(len(block.ops))
            if arguments:
                self.values.update(zip(block.arguments, arguments, strict=False))
            outcome: list[Any] = self.execute(block.ops)
            if type(outcome) is list:
                return outcome
            block, arguments = outcome

    def execute(self, ops: Iterable[Op]) -> Any:
        """Gives what the rule of the last op returned."""
        values, machine, outer, outcome = self.values, self.machine, self.machine.op, None
        try:
            for op in ops:
                machine.op = op
                outcome = op.step(self, op, values)
        except InterpreterError as error:
            error.locate(op.name, op.position)
            raise
        except (RecursionError, MemoryError):
            raise
        except Exception as error:  # MLIR's verifier admits more than the rules foresee.
            failure = NotCoveredError(f"its rule failed with {error!r}")
            raise failure.locate(op.name, op.position) from error
        machine.op = outer
        return outcome

    def release_stack(self, keep: int = 0) -> None:
        while len(self.stack) > keep:
            self.stack.pop().end("the end of its scope")
