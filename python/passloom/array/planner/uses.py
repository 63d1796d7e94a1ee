"""A node with the labels of the loops that index it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from passloom.array.graph.nodes import (
    Node,
    Reduce,
    Reindex,
)
from passloom.array.planner.estimates import Factor, distinct
from passloom.array.planner.program import (
    FIRST,
)


class Use(NamedTuple):
    """A node, as a nest reads it."""

    node: Node
    labels: str
    is_repeated: bool = False
    """Whether the nest has a loop along which it is broadcast."""

    def operands(self) -> list["Use"]:
        if not isinstance(node := self.node, Reindex):
            return [Use(n, self.labels if n.shape else "", self.is_repeated) for n in node.operands]
        labels = "".join(FIRST if axis is None else self.labels[axis] for axis in node.axes)
        is_repeated = self.is_repeated or bool(set(self.labels) - set(labels) - {FIRST})
        return [Use(node.operands[0], labels, is_repeated)]

    @property
    def pattern(self) -> "Use":
        source, axes = self.node.pattern
        return Use(source, "".join(self.labels[axis] for axis in axes))

    @property
    def is_plain(self) -> bool:
        """Whether each axis has a loop of its own, as a sparse value inside it would need."""
        labels = [self.labels[axis] for axis in self.node.varying_axes]
        return FIRST not in labels and len(set(labels)) == len(labels)

    def covers(self, mask: "Use") -> bool:
        labels = {self.labels[axis] for axis in self.node.varying_axes}
        return len(mask.labels) > 1 and labels.issuperset(mask.labels)


@dataclass
class Loops:
    """Those of one formula, by their labels."""

    sizes: dict[str, int] = field(default_factory=dict)
    computed: set[Node] = field(default_factory=set)
    """The sums and products whose factors these loops read."""

    def add(self, shape: Sequence[int]) -> str:
        names = itertools.chain("ijklmnopqrstuvwxyz", map(chr, itertools.count(0x100)))
        labels = "".join(itertools.islice(names, len(self.sizes), len(self.sizes) + len(shape)))
        self.sizes.update(zip(labels, shape, strict=True))
        return labels

    def inside(self, use: Use) -> Use:
        """The operand of a reduction."""
        assert isinstance(use.node, Reduce)
        (operand,), kept = use.node.operands, iter(use.labels)
        axes = enumerate(operand.shape)
        labels = (self.add([size]) if n in use.node.axes else next(kept) for n, size in axes)
        return Use(operand, "".join(labels))


def factor_of(node: Node, subscripts: str) -> Factor:
    varying = [axis for axis in sorted(node.varying_axes) if subscripts[axis] != FIRST]
    labels = distinct(subscripts[axis] for axis in varying)
    if not node.sparsity:
        return Factor(labels)
    sparse = distinct(subscripts[axis] for axis in node.sparsity.axes if axis in varying)
    volume = math.prod(float(node.shape[axis]) for axis in varying)
    return Factor(distinct(sparse + labels), sparse, round(node.sparsity.density * volume))
