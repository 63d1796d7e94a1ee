"""Places the work for one product outside as many of the loops around it as it can."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.traversal import AnyOp, ancestors, is_defined_outside
from passloom_plugin.dialects.facts import PARALLEL
from passloom_plugin.handles.device import Chain

_LOOPS = ("scf.for", "scf.while", "affine.for")


class EnclosingLoops:
    """Work at depth `n` lies inside the `n` outermost loops, and is undone after the next one."""

    def __init__(self, op: AnyOp, kind: type[Chain]) -> None:
        self._kind = kind
        self._loops: list[ir.Operation] = []
        self.shared_depth = 0
        """From here on, only sequential loops lead to the op, so its runs can share a buffer."""
        for each in reversed(list(ancestors(op))):
            if each.name in _LOOPS:
                self._loops.append(each)
            if each.name not in _LOOPS or PARALLEL in each.attributes:
                self.shared_depth = len(self._loops)
        self.depth = len(self._loops)
        self._chains = {self.depth: kind()}

    def depth_of(self, value: Value) -> int:
        return sum(not is_defined_outside(value, loop) for loop in self._loops)

    @contextmanager
    def at(self, depth: int) -> Iterator[Chain]:
        chain = self._chains.setdefault(depth, self._kind())
        is_hoisted = depth < self.depth
        with ir.InsertionPoint(self._loops[depth]) if is_hoisted else ir.InsertionPoint.current:
            yield chain

    def clean_up(self) -> None:
        self._chains.pop(self.depth).clean_up()
        for depth, chain in self._chains.items():
            with ir.InsertionPoint(self._loops[depth]):
                chain.wait()
            with ir.InsertionPoint.after(self._loops[depth]):
                chain.clean_up()
