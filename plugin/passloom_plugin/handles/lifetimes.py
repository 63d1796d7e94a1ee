"""What each op does to the handles, buffers and tokens of one path."""

from collections.abc import Hashable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.findings import Findings
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.dialects.handle_types import HandleType, is_token
from passloom_plugin.dialects.loom import AsyncOp, is_on_handles, named_operands
from passloom_plugin.handles.operands import Described, check_capacity, check_shapes
from passloom_plugin.handles.state import VIEWS, Events, Resource, State, Status, is_resource

_PRODUCTS = ("loom.spmv", "loom.spmm", "loom.sddmm", "loom.spgemm")
_RELEASES = ("gpu.dealloc", "memref.dealloc")


class Lifetimes:
    """The effect of each op without regions on a state."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._bits: dict[tuple[ir.Operation, Hashable, bool], Events] = {}
        self.calls: tuple[ir.Operation, ...] = ()
        """The calls that lead to the op at hand."""

    def apply(self, op: ir.Operation, state: State) -> None:
        view = AsyncOp(op)
        before = state.events(view.dependencies)
        event = self._start_event(op, state) if view.token is not None else 0
        before &= ~event
        if op.name.startswith("loom.destroy_") or op.name in _RELEASES:
            self._end(op, view.operands[0], before, state)
        elif is_on_handles(op):
            self._use_operands(op, event, state)
        elif op.name.startswith(("gpu.", "func.")):
            for number, value in enumerate(view.operands):
                if is_resource(value):
                    self._use(op, str(number), state.resource(value), event, state)
        else:
            self.hand_on(view.operands, state)
        if op.name not in VIEWS:
            for result in filter(is_resource, view.results):
                self._begin(op, result, event, state)
        if view.token is not None:
            state.meanings[view.token] = before | event
        else:
            state.finished = before

    def hand_on(self, values: Values, state: State) -> None:
        """Code that cannot be seen may destroy these, so they are no longer ours to leak."""
        for resource in (state.resource(value) for value in values if HandleType.of(value.type)):
            state.statuses[resource] = replace(state.status(resource), creator=None)

    def check_leaks(self, end: ir.Operation, state: State) -> None:
        for number, value in enumerate(end.operands):
            if HandleType.of(value.type):
                self._use(end, str(number), state.resource(value), 0, state)
        self.hand_on(list(end.operands), state)
        for status in state.statuses.values():
            self._check_leak(status, end, "still alive here")

    def forget_unreachable(self, at: ir.Operation, state: State) -> None:
        """Drops what no value can reach any more, so that paths that differ only in it merge."""
        reachable = {each for each in state.meanings.values() if isinstance(each, Resource)}
        reachable |= {buffer for each in reachable for buffer in state.status(each).buffers}
        for resource in [each for each in state.statuses if each not in reachable]:
            if resource.generation:
                self._check_leak(state.statuses.pop(resource), at, "still alive after this")

    def _check_leak(self, status: Status, at: ir.Operation, note: str) -> None:
        if status.creator is not None and status.ended_by is None:
            message = f"the handle that '{status.creator.name}' creates leaks: it is not destroyed"
            self._findings.add(status.creator, message, (at, note))

    def _start_event(self, op: ir.Operation, state: State) -> Events:
        """An op's first run has one bit and its later runs share another, which each renews."""
        key = (op, self.calls, False)
        if any(status.uses & self._bits.get(key, 0) for status in state.statuses.values()):
            key = (op, self.calls, True)
        if key in self._bits:
            state.unorder(self._bits[key])
        return self._bits.setdefault(key, 1 << len(self._bits))

    def _begin(self, op: ir.Operation, result: Value, event: Events, state: State) -> None:
        if state.meanings.pop(result, None) is not None:
            self.forget_unreachable(op, state)
        generation = 1
        while Resource(result, generation) in state.statuses:
            generation += 1
        resource = state.meanings[result] = Resource(result, generation)
        state.statuses[resource] = Status()
        if is_on_handles(op):
            named = named_operands(op)
            shape = tuple(state.size(named[n]) for n in ("size", "rows", "columns") if n in named)
            state.statuses[resource] = Status(op, None, event, _buffers(op, state), shape)

    def _use_operands(self, op: ir.Operation, event: Events, state: State) -> None:
        named = named_operands(op)
        resources = {name: state.resource(v) for name, v in named.items() if is_resource(v)}
        if op.name == "loom.set_csr_buffers":
            matrix = resources["matrix"]
            state.statuses[matrix] = replace(state.status(matrix), buffers=_buffers(op, state))
        for name, resource in resources.items():
            self._use(op, f"'{name}'", resource, event, state)
        callers = [(call, "called from here") for call in reversed(self.calls)]
        if op.name.startswith("loom.create_"):
            sizes = {name: state.size(value) for name, value in named.items()}
            origins = {name: each.origin for name, each in resources.items()}
            check_capacity(op, sizes, origins, self._findings, callers)
        elif op.name.startswith(_PRODUCTS) and "a" in resources:
            handles = {
                name: Described(defining_op(each.origin), state.status(each).shape)
                for name, each in resources.items()
            }
            check_shapes(op, handles, self._findings, callers)

    def _use(
        self, op: ir.Operation, name: str, used: Resource, event: Events, state: State
    ) -> None:
        subject = f"operand {name} of '{op.name}'"
        for resource in (used, *state.status(used).buffers):
            status = state.status(resource)
            if status.ended_by is not None:
                verb = _verb(status.ended_by)
                what = "it is" if resource is used else "its buffer is"
                notes = (status.ended_by, f"{verb} here"), (status.creator, "created here")
                self._findings.add(op, f"{subject} is used after {what} {verb}", *notes)
                return
            state.statuses[resource] = replace(status, uses=status.uses | event)

    def _end(self, op: ir.Operation, value: Value, before: Events, state: State) -> None:
        resource, verb = state.resource(value), _verb(op)
        status = state.status(resource)
        name = next(iter(named_operands(op))) if is_on_handles(op) else "memref"
        subject = f"operand '{name}' of '{op.name}'"
        if status.ended_by is not None:
            self._findings.add(
                op, f"{subject} is {verb} twice", (status.ended_by, f"first {verb} here")
            )
        elif unordered := status.uses & ~before:
            use = next(key[0] for key, bit in reversed(self._bits.items()) if bit & unordered)
            message = (
                f"{subject} may be {verb} while in use: no token orders this after '{use.name}'"
            )
            self._findings.add(op, message, (use, "used here"), (status.creator, "created here"))
        state.statuses[resource] = replace(status, ended_by=op, uses=0)


def is_relevant(op: ir.Operation) -> bool:
    values = (*op.operands, *op.results)
    has_handle = any(is_token(value.type) or HandleType.of(value.type) for value in values)
    return has_handle or op.name in _RELEASES


def _buffers(op: ir.Operation, state: State) -> tuple[Resource, ...]:
    return tuple(state.resource(v) for v in op.operands if isinstance(v.type, ir.MemRefType))


def _verb(op: ir.Operation) -> str:
    return "released" if op.name in _RELEASES else "destroyed"
