"""Leaves out the iterations of a sparse linalg op that change nothing.

This only saves time, so that a tensor may have a huge shape and few entries. Running every
iteration gives the same result.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from passloom.check.interpreter.arrays import Point, points
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.operands import IndexedOperand, Pattern
from passloom.check.interpreter.dialects.semiring import ABSENT, BodyEvaluator, has_no_effects
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.types import TensorType

Present = frozenset[int]
"""The numbers of the sparse operands that have an entry."""

_MOST_OPERANDS = 6


class Skipper:
    def __init__(
        self,
        frame: Frame,
        op: Op,
        operands: list[IndexedOperand],
        output_count: int,
        sizes: list[int],
    ) -> None:
        self._frame, self._operands, self._sizes = frame, operands, sizes
        self._output = output = operands[-1]
        loops = output.subscripts.plain
        self._reduces = len(loops) < len(sizes)
        self._applies = (
            output_count == 1
            and isinstance(output.type, TensorType)
            and len(set(loops) - {None}) == len(loops)
            and has_no_effects(op.regions[0][0])
        )
        # Without a reduction, the old entries of a sparse result are an input like any other.
        inputs = operands[:-1] if self._reduces else operands
        self._sparse = frozenset(n for n, each in enumerate(inputs) if each.is_sparse)
        self._probe = _Probe(frame, op, self._sparse)
        self._clears = (
            self._applies
            and not (output.is_sparse or self._reduces)
            and self._probe.yields(frozenset(), self._probe.old) is ABSENT
        )
        self._visited: set[Point] = set()
        self._may_matter = functools.cache(self._any_subset_matters)

    def points(self) -> Iterator[Point]:
        """In the order of the loops."""
        patterns = {number: self._operands[number].pattern() for number in self._sparse}
        return self._descend((), {number: each for number, each in patterns.items() if each})

    def finish(self) -> None:
        """Writes the zeros that the skipped iterations would have."""
        for point in points(self._sizes) if self._clears else ():
            if point not in self._visited:
                self._output.write(point, ABSENT)

    def reduces_only_with(self, number: int) -> bool:
        """Whether the op is a reduction in which every term needs an entry of that operand."""
        return self._reduces and not self._may_matter(self._sparse - {number})

    def _descend(self, point: Point, patterns: dict[int, Pattern]) -> Iterator[Point]:
        """`patterns` has the entries that agree with `point`, of the operands that have any."""
        loop, machine = len(point), self._frame.machine
        if not self._may_matter(frozenset(patterns)) or not all(self._sizes):
            return
        if loop == len(self._sizes):
            self._visited.add(point)
            yield point
            return
        unaffected = {n: pattern for n, pattern in patterns.items() if loop not in pattern[0]}
        at_index: dict[int, dict[int, Pattern]] = {}
        for number in patterns.keys() - unaffected.keys():
            machine.spend_on([len(patterns[number])])
            for entry in patterns[number]:
                at_index.setdefault(entry[loop], {}).setdefault(number, []).append(entry)
        needs_all = self._may_matter(frozenset(unaffected))
        for index in range(self._sizes[loop]) if needs_all else sorted(at_index):
            machine.spend(1)
            yield from self._descend((*point, index), unaffected | at_index.get(index, {}))

    def _any_subset_matters(self, candidates: Present) -> bool:
        if not self._applies or len(candidates) > _MOST_OPERANDS:
            return True
        smaller = (candidates - {each} for each in candidates)
        return not self._is_idle(candidates) or any(map(self._may_matter, smaller))

    def _is_idle(self, present: Present) -> bool:
        yields, old = functools.partial(self._probe.yields, present), self._probe.old
        if not self._output.is_sparse:
            return yields(old) is (ABSENT if self._clears else old)
        if self._reduces:
            return yields(old) is old and yields(ABSENT) is ABSENT
        return len(self._operands) - 1 not in present and yields(ABSENT) is ABSENT


class _Probe(BodyEvaluator):
    """Finds what a body does whatever the values are, by giving it poison for them."""

    def __init__(self, frame: Frame, op: Op, sparse: Present) -> None:
        self._block, self._sparse, self._input_count = (
            op.regions[0][0],
            sparse,
            len(op.operands) - 1,
        )
        super().__init__(frame, op)
        self.old, self._unknown = Poison(op, "the result so far"), Poison(op, "any value")
        self._point: Sequence[Any] = [self._unknown] * op.attributes["indexing_maps"][0].input_count

    def yields(self, present: Present, old: Any) -> Any:
        absent = self._sparse - present
        inputs = [ABSENT if n in absent else self._unknown for n in range(self._input_count)]
        self.frame.point = self._point
        try:
            return self.evaluate(self._block, [*inputs, old])[0]
        except UndefinedBehaviourError:  # It branches on a value, or divides by one.
            return self._unknown

    def compute(self, op: Op) -> None:
        super().compute(op)
        for name in op.results:
            if self.frame.values[name] is self.old:
                self.frame.values[name] = self._unknown
