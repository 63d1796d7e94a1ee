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
    ops_in,
    ops_of,
    symbol_name,
    values_defined_by,
)
from passloom_plugin.handles.conditions import assuming, truth, without_idle_conditions
from passloom_plugin.handles.lifetimes import Lifetimes, is_relevant
from passloom_plugin.handles.state import KnownSize, State, is_resource

_MOST_STATES = 4096
_LOOPS = ("scf.for", "scf.while", "affine.for", "affine.parallel", "scf.parallel", "scf.forall")

Exit = tuple[ir.Operation, State]
"""A terminator that leaves a region, and the state in which it does."""


class Paths:
    def __init__(self, functions: dict[str, ir.Operation], lifetimes: Lifetimes) -> None:
        self._functions, self._lifetimes = functions, lifetimes
        self._calling: list[str] = []
        self._arguments: dict[Value, Value] = {}
        self._locals: dict[ir.Operation, set[Value]] = {}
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
                        self._assuming(terminator.operands[0], number == 0, each)
                        if is_conditional
                        else each.copy()
                    )
                    if taken is not None:
                        self._bind(list(target.arguments), values, taken)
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
        results = self._loop(op, state) if op.name in _LOOPS else self._choice(op, state)
        for values, each in results:
            if len(values) == len(op.results):
                self._bind(list(op.results), values, each)
        return [self._leave(op, op, each) for _, each in results]

    def _call(self, op: ir.Operation, callee: str, state: State) -> list[State]:
        function, outer = self._functions[callee], self._arguments
        parameters: Values = list(body_of(function).arguments)
        self._pass(parameters, list(op.operands), state)
        self._arguments = outer | dict(zip(parameters, op.operands, strict=True))
        self._lifetimes.calls += (op,)
        exits = self._function(callee, state)
        for end, each in exits:
            self._pass(list(op.results), list(end.operands), each)
        self._arguments, self._lifetimes.calls = outer, self._lifetimes.calls[:-1]
        return [self._leave(op, function, each) for _, each in exits]

    def _pass(self, targets: Values, sources: Values, state: State) -> None:
        """Across a call, sizes are followed too. In a loop they would multiply the states."""
        self._bind(targets, sources, state)
        for target, source in zip(targets, sources, strict=True):
            if (size := state.size(source)) is not None:
                state.meanings[target] = KnownSize(size)

    def _bind(self, targets: Values, sources: Values, state: State) -> None:
        flag = ir.IntegerType.get_signless(1)
        truths = [truth(v, state, self._arguments) if v.type == flag else None for v in sources]
        state.bind(targets, sources)
        state.meanings |= {v: t for v, t in zip(targets, truths, strict=True) if t is not None}

    def _assuming(self, condition: Value, holds: bool, state: State) -> State | None:
        return assuming(condition, holds, state, self._arguments)

    def _select(self, op: ir.Operation, state: State) -> list[State]:
        states = []
        for holds, choice in zip((True, False), list(op.operands)[1:], strict=True):
            if (taken := self._assuming(op.operands[0], holds, state)) is not None:
                self._bind([op.result], [choice], taken)
                states.append(taken)
        return states

    def _choice(self, op: ir.Operation, state: State) -> list[tuple[Values, State]]:
        """One of the regions runs once. That is all that can be assumed of an unknown op too."""
        results: list[tuple[Values, State]] = []
        for number, region in enumerate(op.regions):
            taken = (
                self._assuming(op.operands[0], number == 0, state)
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
        self._bind(carried, list(op.operands)[len(op.operands) - len(carried) :], start)
        results = [(carried, start.copy())] if is_for and not _surely_runs(op) else []
        pending, seen = [start], set[Hashable]()
        while pending:
            exits = self._region(first, pending.pop())
            for body in second:
                tested, exits = exits, []
                for test, state in tested:
                    condition, *values = test.operands
                    if (stopped := self._assuming(condition, False, state)) is not None:
                        results.append((list(values), stopped))
                    if (continued := self._assuming(condition, True, state)) is not None:
                        self._bind(list(body.arguments), list(values), continued)
                        exits += self._region(body, continued)
            for end, state in exits:
                self._bind(carried, list(end.operands)[: len(carried)], state)
                state.forget_finished()
                if _is_new(op, state.key(), seen):
                    pending.append(state)
                    if is_for:
                        results.append((carried, state.copy()))
        return results

    def _leave(self, op: ir.Operation, scope: ir.Operation, state: State) -> State:
        """Forgets the values of `scope`: the op itself, or the function that it calls."""
        if scope not in self._locals:
            defined = {value for each in ops_in(scope) for value in values_defined_by(each)}
            self._locals[scope] = defined.difference(scope.results)
        local = self._locals[scope]
        state.meanings = {v: known for v, known in state.meanings.items() if v not in local}
        self._lifetimes.forget_unreachable(op, state)
        state.forget_finished()
        return state


def _surely_runs(loop: ir.Operation) -> bool:
    if loop.name != "scf.for":
        return False
    start, stop = ix.known(loop.operands[0]), ix.known(loop.operands[1])
    return start is not None and stop is not None and start < stop


def _distinct(op: ir.Operation, states: Iterable[State]) -> list[State]:
    states = list(states)
    seen: set[Hashable] = set()
    if len(states) < 2:
        return states
    states = [each for each in states if _is_new(op, each.key(), seen)]
    may_branch = len(op.regions) or op.name == "func.call"
    return without_idle_conditions(states) if may_branch else states


def _is_new(op: ir.Operation, key: Hashable, seen: set[Hashable]) -> bool:
    if key in seen:
        return False
    seen.add(key)
    if len(seen) > _MOST_STATES:
        raise PassError(
            op, f"cannot check the handles: over {_MOST_STATES} different paths meet here"
        )
    return True
