"""Orders the loops of a kernel that has equations. No IR is involved.

One operand leads: the outer loops walk its entries. The next operand's entries, or else dense
loops, then supply the other values in each equation, and the last one is computed from the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sparsify.equations import Equation
from passloom_plugin.sparse.sparsify.order import Problem, candidates, is_due, variables_of


def following_order(problem: Problem) -> list[Axis]:
    """With the leader that needs the fewest operands converted."""
    variables = variables_of(problem)
    levels = {
        number: list(
            dict.fromkeys(
                each
                for level in stored.variables
                for each in ([level] if level in variables else variables)
                if each.dimension == level.dimension
            )
        )
        for number, stored in problem.operands.items()
    }
    everything, added = frozenset(levels), {each.defines for each in problem.equations}
    needed = [n for n in levels if not problem.lattice.matters(everything - {n})] or list(levels)
    needed.sort(key=lambda n: added.isdisjoint(each.dimension for each in levels[n]))

    def led_by(leader: int | None) -> list[Axis]:
        guides = [levels[n] for n in sorted(needed, key=lambda n: n != leader)]
        choice = _Choice(problem, list(levels.values()), guides, [], list(variables))
        while choice.free and (variable := choice.next()):
            choice.order.append(variable)
            choice.free.remove(variable)
        return [] if choice.free else choice.order

    def conversions(order: list[Axis]) -> int:
        return sum(own != [each for each in order if each in own] for own in levels.values())

    leaders = needed if needed and problem.sampler is None else [problem.sampler]
    return min(map(led_by, leaders), key=conversions)


@dataclass(frozen=True)
class _Choice:
    problem: Problem
    operands: Sequence[list[Axis]]
    """Each as the variables of its levels."""
    guides: Sequence[list[Axis]]
    """The operands whose entries limit the loops, with the leader first."""
    order: list[Axis]
    free: list[Axis]

    def next(self) -> Axis | None:
        possible = filter(self._keeps_order, candidates(self.problem, self.free))
        allowed = [each for each in possible if is_due(self.problem, self.order, each)]
        return next((each for each in self._wishes() if each in allowed), None)

    def _wishes(self) -> Iterator[Axis]:
        """The best first."""
        problem, free = self.problem, self.free
        settled = [v for v in free if any(each.settles(v, free) for each in problem.equations)]
        leading = [each for guide in self.guides[:1] for each in self._rest(guide)[:1]]
        if all(each.dimension in problem.output for each in self.order):
            yield from (each for each in leading if each.dimension in problem.output)
            yield from (row for each in leading for row in self._rows_that_read(each))
        yield from filter(self._is_in_turn, settled)
        yield from leading
        yield from settled
        begun = sorted(self.guides, key=lambda guide: not any(map(self._is_linked, guide)))
        yield from (each for guide in begun for each in self._rest(guide)[:1])
        yield from sorted(free, key=lambda each: (-self._stride(each), not self._is_in_turn(each)))

    def _rest(self, levels: list[Axis]) -> list[Axis]:
        return [each for each in levels if each in self.free]

    def _is_in_turn(self, variable: Axis) -> bool:
        return all(variable not in self._rest(levels)[1:] for levels in self.operands)

    def _is_linked(self, variable: Axis) -> bool:
        return variable in self.order or any(each.over(self.order) for each in self._with(variable))

    def _with(self, variable: Axis) -> list[Equation]:
        return [each for each in self.problem.equations if variable.dimension in each.factors]

    def _stride(self, variable: Axis) -> int:
        """In p = 2 * i + j, each i leads to a j, but only every other j to an i."""
        begun = (each for each in self._with(variable) if each.over(self.order))
        return max((abs(each.over([variable])[variable]) for each in begun), default=0)

    def _rows_that_read(self, level: Axis) -> list[Axis]:
        """A loop over a dense result's rows costs less than they do, and threads can share it."""
        problem = self.problem
        rows = [each for each in self.free if each.dimension in problem.output and self._with(each)]
        tied = [each for equation in self._with(level) for each in equation.over(self.free)]
        meets_entries = any(each in guide for guide in self.guides[1:] for each in tied)
        if problem.result or meets_entries or len({each.dimension for each in rows}) < 2:
            return []
        return [each for each in tied if each in rows]

    def _keeps_order(self, variable: Axis) -> bool:
        """An added loop must wait for the reductions that it depends on, if their order matters."""
        problem = self.problem
        if not problem.keeps_reduction_order or variable.dimension in problem.output:
            return True
        sources = {variable.dimension}
        for equation in reversed(problem.equations):
            if equation.defines in sources:
                sources = (sources | set(equation.factors)) - {equation.defines}
        waiting = (each.dimension for each in self.free if each.dimension not in problem.output)
        return variable.dimension in sources or sources.isdisjoint(waiting)
