"""Which values of a loop over the members of a group may differ from one member to the next."""

import operator
from collections.abc import Callable, Mapping

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.dataflow import solve_forward
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    captured_values,
    ops_in,
)

CONTROL_FLOW = ("scf.for", "scf.if", "scf.index_switch", "scf.while")


class Uniformity:
    """A collective op runs once for the group, so its results are the same for all members."""

    def __init__(self, loop: ir.Operation, is_collective: Callable[[ir.Operation], bool]) -> None:
        self.meetings: dict[ir.Operation, ir.Operation] = {}
        """The collective ops and the control flow around them, each with its first collective."""
        collectives = filter(is_collective, ops_in(loop)[1:])
        for collective in sorted(collectives, key=lambda op: op.name in CONTROL_FLOW):
            self._add_meeting(collective, loop)
        member = body_of(loop).arguments[0]

        def varies(op: ir.OpView, facts: Mapping[Value, bool]) -> dict[Value, bool]:
            if op == loop or op.operation in self.meetings:
                return {member: True}
            differs = not is_pure(op) or any(facts[each] for each in captured_values(op))
            return dict.fromkeys(op.results, differs)

        found = solve_forward(loop, varies, default=False, join=operator.or_)
        self.varying = {value for value, differs in found.items() if differs}
        self.formulas: set[Value] = {member}
        """The varying values that follow from the member's number and uniform values alone."""
        for op in ops_in(loop):
            if not self.varying.isdisjoint(op.results) and self.is_formula(op):
                self.formulas.update(op.results)

    def is_uniform(self, op: ir.Operation) -> bool:
        return is_pure(op) and self.varying.isdisjoint(captured_values(op))

    def is_formula(self, op: ir.Operation) -> bool:
        varying = self.varying.intersection(op.operands)
        return not len(op.regions) and is_pure(op) and varying <= self.formulas

    def _add_meeting(self, collective: ir.Operation, loop: ir.Operation) -> None:
        self.meetings.setdefault(collective, collective)
        for op in ancestors(collective):
            if op == loop:
                return
            if op.name not in CONTROL_FLOW:
                raise PassError(
                    collective, f"on the CPU, '{collective.name}' cannot be in '{op.name}'"
                )
            self.meetings.setdefault(op, collective)
