"""Whether every path to one place in a program passes another."""

from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.control_flow import reachable_blocks
from passloom_plugin.core.traversal import AnyOp, contains


class Dominance:
    """Answers as MLIR's `DominanceInfo` does. It keeps what it learns of a region's branches,
    so make a new one after changing those. Ops may come, go and move.
    """

    def __init__(self) -> None:
        self._trees: dict[ir.Block, _Tree] = {}

    def dominates(self, first: AnyOp | Value | ir.Block, second: AnyOp | ir.Block) -> bool:
        """Whether `first` comes before `second` on every path, holds it, or is it.

        A value dominates the ops that may use it. A block stands for its start.
        """
        if not isinstance(second, ir.Block):
            second = second.operation
        if isinstance(first, ir.Value):
            owner = first.owner
            if isinstance(owner, ir.Block):
                return self.dominates(owner, second)
            holder = second.owner if isinstance(second, ir.Block) else second
            return not contains(owner, holder) and self.dominates(owner, second)
        if not isinstance(first, ir.Block) and first.operation.parent is None:
            return contains(first, second.owner if isinstance(second, ir.Block) else second)
        home = first if isinstance(first, ir.Block) else first.operation.block
        for block, op in _places_around(second):
            if block == home:
                if isinstance(first, ir.Block):
                    return True
                return op is not None and (first == op or first.is_before_in_block(op))
            if block.region == home.region:
                return self._tree_of(home).dominates(home, block)
        return False

    def immediate_dominator(self, block: ir.Block) -> ir.Block | None:
        """The last other block of its region on every path to it. None if there is no such."""
        return self._tree_of(block).parents.get(block)

    def _tree_of(self, block: ir.Block) -> "_Tree":
        entry = block.region.blocks[0]
        if entry not in self._trees:
            self._trees[entry] = _Tree(reachable_blocks(block.region))
        return self._trees[entry]


def _places_around(
    place: ir.Operation | ir.Block,
) -> Iterator[tuple[ir.Block, ir.Operation | None]]:
    """Each block around `place` from the innermost, with its op that is or holds `place`."""
    if isinstance(place, ir.Block):
        yield place, None
        place = place.owner.operation
    while (parent := place.parent) is not None:
        yield place.block, place
        place = parent.operation


class _Tree:
    """The dominator tree, by the iteration of Cooper, Harvey and Kennedy."""

    def __init__(self, blocks: list[ir.Block]) -> None:
        numbers = {block: number for number, block in enumerate(blocks)}
        sources: list[list[int]] = [[] for _ in blocks]
        # With the latest source first, many branches to one block climb the tree only once.
        for block in reversed(blocks):
            for target in block.successors:
                sources[numbers[target]].append(numbers[block])
        parents = _immediate_dominators(sources)
        self.parents = {blocks[n]: blocks[parents[n]] for n in range(1, len(blocks))}
        self._spans = dict(zip(blocks, _spans(parents), strict=True))

    def dominates(self, first: ir.Block, second: ir.Block) -> bool:
        if second not in self._spans:
            return True  # No path leads there.
        return first in self._spans and self._spans[second].start in self._spans[first]


def _immediate_dominators(sources: list[list[int]]) -> dict[int, int]:
    """The blocks are numbered in reverse postorder, so a dominator has the lesser number."""
    parents = {0: 0}
    while True:
        before = dict(parents)
        for number in range(1, len(sources)):
            common, *others = (each for each in sources[number] if each in parents)
            for other in others:
                while common != other:
                    common, other = min(common, other), parents[max(common, other)]
            parents[number] = common
        if parents == before:
            return parents


def _spans(parents: dict[int, int]) -> list[range]:
    """For each block, the places that it and those below it take in a preorder of the tree."""
    sizes = [1] * len(parents)
    for number in range(len(parents) - 1, 0, -1):
        sizes[parents[number]] += sizes[number]
    spans, next_free = [range(sizes[0])], [1]
    for number in range(1, len(parents)):
        start = next_free[parents[number]]
        next_free[parents[number]] += sizes[number]
        spans.append(range(start, start + sizes[number]))
        next_free.append(start + 1)
    return spans
