"""Finds a fact about each value, from a rule for one op. The solver follows scf and cf itself."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control_flow import reachable_blocks, receivers
from passloom_plugin.core.diagnostics import PassBugError
from passloom_plugin.core.pure_ops import TERMINATORS
from passloom_plugin.core.traversal import AnyOp, ops_of, values_defined_by

Fact = TypeVar("Fact")
Rule = Callable[[Any, Mapping[Value, Fact]], Mapping[Value, Fact] | None]
"""Takes an op, as an instance of its class, and the facts so far."""
Join = Callable[[Fact, Fact], Fact]

_SPARE_CHANGES = 1000


def solve_forward(
    root: AnyOp, rule: Rule[Fact], *, default: Fact, join: Join[Fact] | None = None
) -> dict[Value, Fact]:
    """The fact of each value in `root`, which follows from those that it is computed from.

    Args:
        root: The op to analyse, with all that it holds.
        rule: Given an op and the facts so far, returns those of values that the op defines.
        default: The fact of a value that neither the rule nor control flow describes.
        join: Merges two facts of one value. Without it, two that differ give `default`.
    """
    ops = list(_in_running_order(root.operation))
    solver = _Solver(ops, rule, join or (lambda a, b: a if _are_same(a, b) else default), default)
    received: set[Value] = set()
    for source, target in _flows(ops):
        solver.followers[source].append(target)
        received.add(target)
    for op in ops:
        if not op.name.startswith("cf."):  # Any other branch may pass anything.
            received.difference_update(each for to in op.successors for each in to.arguments)
    for outer in solver.followers.keys() - set(solver):
        solver.learn(outer, default)

    def visit(op: ir.Operation) -> dict[Value, Fact]:
        others = (value for value in values_defined_by(op) if value not in received)
        return dict.fromkeys(others, default) | solver.ask_rule(op)

    return solver.solve(visit)


def solve_backward(
    root: AnyOp, rule: Rule[Fact], *, default: Fact, unused: Fact, join: Join[Fact]
) -> dict[Value, Fact]:
    """The fact of each value in `root`, which follows from its uses.

    Args:
        root: The op to analyse, with all that it holds.
        rule: Given an op and the facts so far, returns what it asks of its operands. It does not
            see terminators and the ops of scf.
        default: What any other use asks, such as a return, a condition or a loop's bound.
        unused: The fact of a value with no use. Joining it to another must give the other.
        join: Merges what two uses ask of one value.
    """
    ops = list(_in_running_order(root.operation))[::-1]
    solver = _Solver(ops, rule, join, unused)
    for source, target in _flows(ops):
        solver.followers[target].append(source)
    for outer in [*root.results, *(solver.followers.keys() - set(solver))]:
        solver.learn(outer, default)

    def visit(op: ir.Operation) -> dict[Value, Fact]:
        others = (each for at, each in enumerate(op.operands) if receivers(op, at) is None)
        is_control_flow = op.name in TERMINATORS or op.name.startswith("scf.")
        return dict.fromkeys(others, default) | ({} if is_control_flow else solver.ask_rule(op))

    return solver.solve(visit)


def _are_same(a: object, b: object) -> bool:
    """The bindings raise when an op, a type or an attribute is compared with None."""
    return a is b or (a is not None and b is not None and a == b)


def _in_running_order(op: ir.Operation) -> Iterator[ir.Operation]:
    """Each op after those that define its operands, however the blocks are written down."""
    yield op
    for region in op.regions:
        for block in dict.fromkeys([*reachable_blocks(region), *region.blocks]):
            for nested in ops_of(block):
                yield from _in_running_order(nested)


def _flows(ops: list[ir.Operation]) -> Iterator[tuple[Value, Value]]:
    for op in ops:
        for number, operand in enumerate(op.operands):
            yield from ((operand, target) for target in receivers(op, number) or ())


class _Solver(Mapping[Value, Fact]):
    """The facts so far. It notes which op reads which, and visits that op again after a change."""

    def __init__(
        self, ops: list[ir.Operation], rule: Rule[Fact], join: Join[Fact], missing: Fact
    ) -> None:
        self._ops, self._rule, self._join, self._missing = ops, rule, join, missing
        self._all = [value for op in ops for value in values_defined_by(op)]
        self.followers: defaultdict[Value, Values] = defaultdict(list)
        """For each value, those to which control flow hands its fact."""
        self._facts: dict[Value, Fact] = {}
        self._changes: Counter[Value] = Counter()
        self._readers: defaultdict[Value, set[int]] = defaultdict(set)
        self._pending = list(range(len(ops)))  # A heap, so that a loop settles before later ops.
        self._is_pending = [True] * len(ops)
        self._current = 0

    def __getitem__(self, value: Value) -> Fact:
        if not isinstance(value, ir.Value):
            raise TypeError(f"facts belong to values, not to {type(value).__name__} objects")
        self._readers[value].add(self._current)
        return self._facts.get(value, self._missing)

    def __iter__(self) -> Iterator[Value]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def solve(self, visit: Callable[[ir.Operation], dict[Value, Fact]]) -> dict[Value, Fact]:
        while self._pending:
            self._current = heapq.heappop(self._pending)
            self._is_pending[self._current] = False
            for value, fact in visit(self._ops[self._current]).items():
                self.learn(value, fact)
        return {value: self._facts.get(value, self._missing) for value in self}

    def ask_rule(self, op: ir.Operation) -> dict[Value, Fact]:
        found = self._rule(op.opview, self)
        if found is None:
            return {}
        if not (isinstance(found, Mapping) and all(isinstance(key, ir.Value) for key in found)):
            expected = "None or a dict from values to facts"
            raise PassBugError(op, f"for '{op.name}', a rule returned {found!r}, not {expected}")
        return dict(found)

    def learn(self, value: Value, fact: Fact) -> None:
        news = [(value, fact)]
        while news:
            value, fact = news.pop()
            if value in self._facts:
                fact = self._join(self._facts[value], fact)
                if _are_same(fact, self._facts[value]):
                    continue
                self._count_change(value)
            self._facts[value] = fact
            news += [(follower, fact) for follower in self.followers.get(value, ())]
            for reader in self._readers.pop(value, ()):
                if not self._is_pending[reader]:
                    self._is_pending[reader] = True
                    heapq.heappush(self._pending, reader)

    def _count_change(self, value: Value) -> None:
        self._changes[value] += 1
        if self._changes[value] > len(self._all) + _SPARE_CHANGES:
            raise PassBugError(
                value.location,
                f"the fact of {value.get_name()} keeps changing, and is now "
                f"{self._facts[value]!r}: repeated joins must reach a limit",
            )
