"""The merge lattice: which combinations of present operands a loop must visit. No IR here."""

import functools
import itertools
from collections.abc import Callable, Iterable

Present = frozenset[int]
"""The numbers of the sparse operands that have an entry."""


class Lattice:
    def __init__(self, changes_result: Callable[[Present], bool]) -> None:
        """`changes_result` says whether the body does anything when just these are present."""
        self._changes_result = functools.cache(changes_result)

    def matters(self, present: Present) -> bool:
        """Whether there is work here, or further in, where more operands may be absent."""
        return any(map(self._changes_result, subsets(present)))

    def points(self, present: Present, optional: Iterable[int]) -> list[Present]:
        """What may remain of `present` at a loop in which the `optional` operands can be absent.

        Only the points that matter are listed, the fullest first.
        """
        candidates = (present - absent for absent in subsets(optional))
        return list(filter(self.matters, candidates))


def subsets(members: Iterable[int]) -> list[Present]:
    """All subsets, the smallest first."""
    members = sorted(members)
    sizes = range(len(members) + 1)
    return [frozenset(chosen) for size in sizes for chosen in itertools.combinations(members, size)]
