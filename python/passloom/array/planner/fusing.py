"""Decides which nodes are stored, and which are computed inside the nest that reads them."""

import collections
import functools
from collections.abc import Mapping, Sequence

from passloom.array.graph.nodes import (
    Carried,
    Loop,
    Map,
    Node,
    Reduce,
    Reindex,
    dependencies,
    in_order,
)
from passloom.array.graph.numbers import is_zero

VIEWS = ("cast", "same", "detach")
"""These cost next to nothing, so a node is seen through them."""

# Computing a node anew for each reader could double a body with each step of a chain.
_MOST_OPS = 64
_MOST_CHEAP_OPS = 6
_QUICK = frozenset(
    """add subtract multiply negative absolute where maximum minimum
    equal not_equal less less_equal greater greater_equal""".split()  # noqa: SIM905
)


def is_view(node: Node) -> bool:
    return isinstance(node, Reindex) or (isinstance(node, Map) and node.op in VIEWS)


def is_product(node: Node) -> bool:
    """Of factors that each annihilate it where they are absent."""
    if not isinstance(node, Map) or node.op not in ("multiply", "mask"):
        return False
    return node.op == "mask" or all(is_zero(each.fill) for each in node.operands if each.sparsity)


def is_sum(node: Node) -> bool:
    return isinstance(node, Reduce) and node.op == "add"


def is_masked_product(node: Node) -> bool:
    """Whether it is like `S * (A @ B)`, all sparse.

    Stored by itself, it looks the mask's entries up in a workspace. Inside a sum it would merge
    rows, which takes three times as long.
    """
    if not is_product(node) or len(node.operands) != 2:
        return False
    sources = [each.pattern for each in node.operands if each.sparsity]
    spanning = [source for source, axes in sources if len(axes) == node.ndim]
    return sorted(map(is_sum, spanning)) == [False, True]


def _states_in(node: Node, known: Mapping[Node, frozenset[Node]]) -> frozenset[Node]:
    """The parts of loops' states on which it depends."""
    if isinstance(node, Carried):
        return frozenset([node])
    bodies = filter(None, (node.step, node.condition)) if isinstance(node, Loop) else ()
    own = {each for body in bodies for each in body.parameters}
    return frozenset().union(*(known[each] for each in dependencies(node))) - own


def _source_of(node: Node, known: Mapping[Node, Node]) -> Node:
    """The one array from which quick ops compute the node, or else the node itself."""
    is_quick = isinstance(node, Map) and node.op in _QUICK
    sources = {known[each] for each in node.operands if each.shape} if is_quick else set()
    return sources.pop() if len(sources) == 1 else node


class Sharing:
    def __init__(self, results: Sequence[Node]) -> None:
        self._readers = collections.Counter(results)
        self._invariant: set[Node] = set()
        """Those that a loop reads but does not change."""
        nodes, states = list(in_order(results)), dict[Node, frozenset[Node]]()
        self._sources: dict[Node, Node] = {}
        for node in nodes:
            states[node] = _states_in(node, states)
            self._sources[node] = _source_of(node, self._sources)
        for node in reversed(nodes):
            for operand in dependencies(node):
                self._readers[operand] += self._readers[node] if is_view(node) else 1
                if states[operand] < states[node] or (is_view(node) and node in self._invariant):
                    self._invariant.add(operand)
        self.has_sums = functools.cache(self._has_sums)
        self.is_outer = functools.cache(self._is_outer)
        self.op_count = functools.cache(self._op_count)
        for node in nodes:  # In this order, no answer needs a deep recursion.
            _ = node.varying_axes, self.has_sums(node), self.is_outer(node), self.op_count(node)

    def is_shared(self, node: Node) -> bool:
        return self._readers[node] > 1

    def is_worth_storing(self, node: Node, is_repeated: bool) -> bool:
        """For an element-wise node. It `is_repeated` if its reader broadcasts it."""
        if not node.shape or self.op_count(node) > _MOST_OPS:
            return True
        is_repeated |= node in self._invariant and not (node.sparsity and is_product(node))
        is_reread = self.is_shared(node) and not self._is_cheap_anew(node)
        return (is_repeated or is_reread) and not self.is_outer(node)

    def is_small(self, node: Node) -> bool:
        return self.op_count(node) <= _MOST_OPS

    def _has_sums(self, node: Node) -> bool:
        """Whether it is a sum, or a product with one among its factors that nothing else reads."""
        if not node.shape or is_sum(node):
            return bool(node.shape)
        if not (isinstance(node, Reindex) or is_product(node)):
            return False
        own = (each for each in node.operands if is_view(each) or not self.is_shared(each))
        # A sum that is only broadcast along the entries would gain nothing from their pattern.
        along = set(node.sparsity.axes if node.sparsity and is_product(node) else ())
        return any(self.has_sums(each) for each in own if each.varying_axes >= along)

    def _is_outer(self, node: Node) -> bool:
        """Whether it is larger than all that it is made from, as `u[:, None] + v` is."""
        if is_view(node):
            return self.is_outer(node.operands[0])
        if not isinstance(node, Map):
            return False
        axes = {axis for axis, size in enumerate(node.shape) if size != 1}
        spanning = [each for each in node.operands if each.shape and each.varying_axes >= axes]
        return not spanning or (not node.sparsity and all(map(self.is_outer, spanning)))

    def _op_count(self, node: Node) -> int:
        """In a body that computes it, if no operand is stored that is no larger than its own."""
        if not (node.shape and isinstance(node, Map | Reindex)):
            return 0
        counts = (self.op_count(each) for each in node.operands if self._is_inlined(each))
        return isinstance(node, Map) + sum(counts)

    def _is_inlined(self, node: Node) -> bool:
        if is_view(node):
            return self._is_inlined(node.operands[0])
        is_free = self.is_outer(node) or not self.is_shared(node) or self._is_cheap_anew(node)
        return self.is_small(node) and is_free

    def _is_cheap_anew(self, node: Node) -> bool:
        """Whether it is a few quick ops on one stored array, which is no slower to read than it."""
        source = self._sources[node]
        is_stored = not isinstance(source, Map | Reindex) or self.is_shared(source)
        return source is not node and is_stored and self.op_count(node) <= _MOST_CHEAP_OPS
