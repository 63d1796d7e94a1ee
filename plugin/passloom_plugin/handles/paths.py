"""Follows every path through a function and its callees, with a set of states."""

from collections.abc import Hashable, Iterable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control_flow import branches
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import (
    blocks_of,
    body_of,
    defining_op,
    ops_in,
    ops_of,
    symbol_name,
)
from passloom_plugin.handles.lifetimes import Lifetimes, State, is_relevant, is_resource

MOST_STATES = 4096
_LOOPS = ("scf.for", "scf.while", "affine.for", "affine.parallel", "scf.parallel", "scf.forall")

Exit = tuple[ir.Operation, State]
"""A terminator that leaves a region, and the state in which it does."""


class Paths:
    def __init__(self, functions: dict[str, ir.Operation], lifetimes: Lifetimes) -> None:
        self._functions, self._lifetimes = functions, lifetimes
        self._calling: list[str] = []
        self.visited: set[str] = set()

    def check(self, name: str) -> None:
        for end, state in self._function(name, State()):
            self._lifetimes.check_leaks(end, state)

    def _function(self, name: str, state: State) -> list[Exit]:
        self.visited.add(name)
        self._calling.append(name)
        exits = self._region(body_of(self._functions[name]), state)
        self._calling.pop()
        return exits

    def _region(self, entry: ir.Block, start: State) -> list[Exit]:
        exits: list[Exit] = []
        pending, seen = [(entry, start)], set[Hashable]()
        while pending:
            block, state = pending.pop()
            *ops, terminator = ops_of(block)
            states = [state]
            for op in ops:
                states = _distinct(op, (after for each in states for after in self._op(op, each)))
            if not terminator.name.startswith("cf."):
                exits += [(terminator, each) for each in states]
                continue
            for number, (target, values) in enumerate(branches(terminator)):
                is_conditional = terminator.name == "cf.cond_br"
                for each in states:
                    taken = (
                        _assuming(terminator.operands[0], number == 0, each)
                        if is_conditional
                        else each.copy()
                    )
                    if taken is not None:
                        taken.bind(list(target.arguments), values)
                        if _is_new(terminator, (target, taken.key()), seen):
                            pending.append((target, taken))
        return exits

    def _op(self, op: ir.Operation, state: State) -> list[State]:
        for result in op.results:
            if not is_resource(result):
                state.meanings.pop(result, None)  # What was known in the last iteration.
        callee = symbol_name(op, "callee") if op.name == "func.call" else None
        if callee in self._functions and callee not in self._calling:
            return self._call(op, callee or "", state)
        if op.name == "arith.select" and (is_relevant(op) or is_resource(op.result)):
            return self._select(op, state)
        if not len(op.regions) or op.name == "gpu.launch":
            if is_relevant(op) or any(map(is_resource, op.results)):
                self._lifetimes.apply(op, state)
            if callee is not None:
                self._lifetimes.hand_on(list(op.operands), state)
            return [state]
        if not any(is_relevant(each) or each.name == "func.call" for each in ops_in(op)):
            self._lifetimes.apply(op, state)
            return [state]
        outside = set(state.meanings)
        results = self._loop(op, state) if op.name in _LOOPS else self._choice(op, state)
        return [self._leave(op, values, each, outside) for values, each in results]

    def _call(self, op: ir.Operation, callee: str, state: State) -> list[State]:
        outside = set(state.meanings)
        state.bind(list(body_of(self._functions[callee]).arguments), list(op.operands))
        self._lifetimes.calls += (op,)
        exits = self._function(callee, state)
        self._lifetimes.calls = self._lifetimes.calls[:-1]
        return [self._leave(op, list(end.operands), each, outside) for end, each in exits]

    def _select(self, op: ir.Operation, state: State) -> list[State]:
        states = []
        for holds, choice in zip((True, False), list(op.operands)[1:], strict=True):
            if (taken := _assuming(op.operands[0], holds, state)) is not None:
                taken.bind([op.result], [choice])
                states.append(taken)
        return states

    def _choice(self, op: ir.Operation, state: State) -> list[tuple[Values, State]]:
        """One of the regions runs once. That is all that can be assumed of an unknown op too."""
        results: list[tuple[Values, State]] = []
        for number, region in enumerate(op.regions):
            taken = (
                _assuming(op.operands[0], number == 0, state)
                if op.name == "scf.if"
                else state.copy()
            )
            if taken is not None and len(region.blocks):
                results += [
                    (list(end.operands), each)
                    for end, each in self._region(region.blocks[0], taken)
                ]
            elif taken is not None:
                results.append(([], taken))
        return results

    def _loop(self, op: ir.Operation, start: State) -> list[tuple[Values, State]]:
        first, *second = blocks_of(op)
        is_for = op.name != "scf.while"
        carries = op.name.endswith((".for", ".while"))
        carried: Values = list(first.arguments)[is_for:] if carries else []
        start.bind(carried, list(op.operands)[len(op.operands) - len(carried) :])
        results = [(carried, start.copy())] if is_for and not _surely_runs(op) else []
        pending, seen = [start], set[Hashable]()
        while pending:
            exits = self._region(first, pending.pop())
            for body in second:
                tested, exits = exits, []
                for test, state in tested:
                    condition, *values = test.operands
                    if (stopped := _assuming(condition, False, state)) is not None:
                        results.append((list(values), stopped))
                    if (continued := _assuming(condition, True, state)) is not None:
                        continued.bind(list(body.arguments), list(values))
                        exits += self._region(body, continued)
            for end, state in exits:
                state.bind(carried, list(end.operands)[: len(carried)])
                state.forget_finished()
                if _is_new(op, state.key(), seen):
                    pending.append(state)
                    results += [(carried, state.copy())] * is_for
        return results

    def _leave(self, op: ir.Operation, values: Values, state: State, outside: set[Value]) -> State:
        results: Values = list(op.results)
        if len(values) == len(results):
            state.bind(results, values)
        kept = outside.union(results, op.operands)
        state.meanings = {value: known for value, known in state.meanings.items() if value in kept}
        self._lifetimes.forget_unreachable(op, state)
        state.forget_finished()
        return state


def _assuming(condition: Value, holds: bool, state: State) -> State | None:
    """A copy of `state` in which the condition is as given; None if it is known not to be."""
    while (negation := defining_op(condition, "arith.xori")) and ix.known(negation.operands[1]):
        condition, holds = negation.operands[0], not holds
    literal = ix.known(condition)
    if state.meanings.get(condition, holds if literal is None else bool(literal)) != holds:
        return None
    assumed = state.copy()
    if len(list(condition.uses)) > 1:  # Remembering any other would only multiply the states.
        assumed.meanings[condition] = holds
    return assumed


def _surely_runs(loop: ir.Operation) -> bool:
    if loop.name != "scf.for":
        return False
    start, stop = ix.known(loop.operands[0]), ix.known(loop.operands[1])
    return start is not None and stop is not None and start < stop


def _distinct(op: ir.Operation, states: Iterable[State]) -> list[State]:
    states = list(states)
    seen: set[Hashable] = set()
    return states if len(states) < 2 else [each for each in states if _is_new(op, each.key(), seen)]


def _is_new(op: ir.Operation, key: Hashable, seen: set[Hashable]) -> bool:
    if key in seen:
        return False
    seen.add(key)
    if len(seen) > MOST_STATES:
        raise PassError(
            op, f"cannot check the handles: over {MOST_STATES} different paths meet here"
        )
    return True
