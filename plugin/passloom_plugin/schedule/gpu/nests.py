"""The loops of a nest that can be shared among threads."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, create
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import (
    AnyOp,
    blocks_of,
    captured_values,
    clone,
    is_defined_outside,
    ops_in,
    ops_of,
)
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.loops import LOADS, For, effect_in


@dataclass(frozen=True)
class Nest:
    parallel: list[For]
    """From the outermost. Each has all the effects of the one around it."""
    inner: list[For]
    """The first loop in the last of those, the first in that, and so on, before any effect."""

    @staticmethod
    def of(root: AnyOp) -> "Nest":
        parallel, inner = [For(root)], list[For]()
        while len(effects := list(filter(has_effect, ops_of(parallel[-1].body)))) == 1:
            if not is_parallel(effects[0]):
                break
            parallel.append(For(effects[0]))
        while loop := next(_leading_loops([*parallel, *inner][-1].body), None):
            inner.append(loop)
        return Nest(parallel, inner)

    @property
    def root(self) -> For:
        return self.parallel[0]

    @property
    def reductions(self) -> list[For]:
        """The inner loops, as far as their terms may be regrouped."""
        regroups = [facts.shared_combiner_of(each.op) is not None for each in self.inner]
        return self.inner[: [*regroups, False].index(False)]

    @property
    def shareable(self) -> list[For]:
        return [*self.parallel, *self.reductions]

    @property
    def dense(self) -> list[For]:
        """The parallel loops up to the first that is not."""
        return list(itertools.takewhile(self.is_dense, self.parallel))

    def copy(self) -> "Nest":
        return Nest.of(clone(self.root.op, {}))

    def is_dense(self, loop: For) -> bool:
        """Whether its bounds are the same throughout the nest."""
        return all(is_defined_outside(bound, self.root.op) for bound in (loop.start, loop.stop))


def has_effect(op: ir.Operation) -> bool:
    return effect_in(op, *LOADS) is not None


def is_parallel(op: ir.Operation) -> bool:
    return op.name == "scf.for" and facts.is_parallel(op) and For(op).step is not None


def parallel_loop(
    stop: Index, body: Callable[[Value], object], start: Index = 0, step: int = 1
) -> For:
    loop = create("scf.for", ix.values([start, stop, step]), regions=1)
    facts.state(loop, facts.parallel())
    block = loop.regions[0].blocks.append(ir.IndexType.get())
    with ir.InsertionPoint(block):
        body(block.arguments[0])
        create("scf.yield")
    return For(loop)


def _leading_loops(block: ir.Block) -> Iterator[For]:
    for op in ops_of(block):
        if op.name == "scf.if":
            for branch in blocks_of(op):
                yield from _leading_loops(branch)
        if has_effect(op):
            return
        if op.name == "scf.for" and For(op).step is not None:
            yield For(op)


def trips_of(loop: For) -> Index:
    assert loop.step is not None
    first, end = ix.known(loop.start), ix.known(loop.stop)
    if first is not None and end is not None:
        return len(range(first, end, loop.step))
    return ix.ceil_div(ix.sub(loop.end(), 0 if first == 0 else loop.start), loop.step)


def varying_with(loop: For) -> set[Value]:
    """The values in a loop that may differ between its iterations, if it does not write them."""
    found: set[Value] = set(loop.body.arguments)
    for op in ops_in(loop.op)[1:]:
        if found.isdisjoint(captured_values(op) if len(op.regions) else op.operands):
            continue
        arguments = [each for block in blocks_of(op) for each in block.arguments]
        counts_alike = op.name == "scf.for" and found.isdisjoint(steering(op))
        found.update(op.results, arguments[counts_alike:])
    return found


def steering(op: AnyOp) -> list[Value]:
    """The bounds of an `scf.for`, or the condition of an `scf.if`."""
    return list(op.operands)[:3]
