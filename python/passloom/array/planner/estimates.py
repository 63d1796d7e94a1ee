"""What a product of tensors costs and how full it is, judged from sizes and entry counts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Factor:
    """An operand, or the product of several."""

    labels: str
    """Each once, in storage order."""
    sparse: str = ""
    """The labels along which entries may be absent."""
    entries: float = math.inf
    """A bound or a guess; a dense factor needs none."""


@dataclass(frozen=True)
class Estimator:
    sizes: Mapping[str, int]

    def volume(self, labels: Iterable[str]) -> float:
        # An empty axis would make all plans look free.
        return math.prod(float(self.sizes[label] or 1) for label in set(labels))

    def stored(self, factor: Factor) -> float:
        return max(min(factor.entries, self.volume(factor.labels)), 1)

    def product(self, left: Factor, right: Factor) -> Factor:
        """With nothing summed, so that it has one entry for each multiplication.

        Entries that spread evenly give far fewer than those that crowd into a few rows. The
        geometric mean of the two counts is off by the least factor, whichever holds.
        """
        shared = set(left.labels) & set(right.labels)
        pairs = self.stored(left) * self.stored(right)
        even = pairs / self.volume(shared)
        crowded = min(
            pairs,
            self.stored(left) * self.volume(set(right.labels) - shared),
            self.stored(right) * self.volume(set(left.labels) - shared),
        )
        return Factor(
            distinct(left.labels + right.labels),
            distinct(left.sparse + right.sparse),
            math.sqrt(even * crowded),
        )

    def summed(self, factor: Factor, kept: Iterable[str]) -> Factor:
        """`factor`, summed over the labels that are not `kept`."""
        return Factor(common(factor.labels, kept), common(factor.sparse, kept), factor.entries)


def distinct(labels: Iterable[str]) -> str:
    return "".join(dict.fromkeys(labels))


def common(labels: str, others: Iterable[str]) -> str:
    """Those of `labels` that are among `others`, in their order."""
    return "".join(filter(set(others).__contains__, labels))
