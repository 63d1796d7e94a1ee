"""Which values of a loop over the members of a group may differ from one member to the next."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import (
    ancestors,
    blocks_of,
    body_of,
    captured_values,
    ops_in,
    ops_of,
)

CONTROL_FLOW = ("scf.for", "scf.if", "scf.index_switch", "scf.while")

_ALSO_PURE = frozenset(
    """
    memref.collapse_shape memref.expand_shape memref.extract_strided_metadata memref.get_global
    memref.memory_space_cast memref.reinterpret_cast memref.view ub.poison
    """.split()  # noqa: SIM905
)


class Uniformity:
    """A collective op runs once for the group, so its results are the same for all members."""

    def __init__(self, loop: ir.Operation, is_collective: Callable[[ir.Operation], bool]) -> None:
        self.meetings: dict[ir.Operation, ir.Operation] = {}
        """The collective ops and the control flow around them, each with its first collective."""
        collectives = filter(is_collective, ops_in(loop)[1:])
        for collective in sorted(collectives, key=lambda op: op.name in CONTROL_FLOW):
            self._add_meeting(collective, loop)
        member = body_of(loop).arguments[0]
        self.varying: set[Value] = {member}
        self.formulas: set[Value] = {member}
        """The varying values that follow from the member's number and uniform values alone."""
        known: set[Value] = set()
        while known != self.varying:  # A loop may carry a varying value back to ops already seen.
            known, self.formulas = set(self.varying), {member}
            self._visit(body_of(loop))

    def is_uniform(self, op: ir.Operation) -> bool:
        return _is_pure(op) and self.varying.isdisjoint(captured_values(op))

    def is_formula(self, op: ir.Operation) -> bool:
        varying = self.varying.intersection(op.operands)
        return not len(op.regions) and _is_pure(op) and varying <= self.formulas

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

    def _visit(self, block: ir.Block) -> None:
        *ops, terminator = ops_of(block)
        for op in ops:
            if op not in self.meetings:
                if not self.is_uniform(op):
                    self.varying.update(op.results)
                    self.formulas.update(op.results if self.is_formula(op) else ())
            elif op.name in CONTROL_FLOW:
                self._forward(op)
                for nested in blocks_of(op):
                    self._visit(nested)
        self._forward(terminator)

    def _forward(self, op: ir.Operation) -> None:
        for number, operand in enumerate(op.operands):
            if operand in self.varying:
                self.varying.update(receivers(op, number) or ())


def _is_pure(op: ir.Operation) -> bool:
    return op.name in _ALSO_PURE or is_pure(op)
