"""Splits a sum of products into loop nests, and chooses the intermediates' formats.

Estimates choose only the pairwise order. Two nests are then fused by rules that hold for any data,
so a plan never does asymptotically more work than that order. That holds on a GPU only where each
intermediate fits an operand's pattern or a dense array, as no other can be built there.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from passloom.array.graph.formats import DENSE_SLACK, agreeing_order
from passloom.array.planner.estimates import Estimator, Factor, common, distinct
from passloom.array.planner.ordering import Tree, cheapest_tree


@dataclass(frozen=True)
class Step:
    """One loop nest: it multiplies its inputs and sums over the labels that its result lacks."""

    inputs: tuple["int | Step", ...]
    """A number stands for an operand."""
    labels: str
    """Those of the result. An intermediate is stored in this order."""
    compressed: str = ""
    """The labels that have a compressed level in an intermediate."""
    model: int | None = None
    """The operand, if any, whose labels, format and stored positions the result takes instead."""


def plan(
    factors: Sequence[Factor], output: str, sizes: Mapping[str, int], stores_zeros: bool = False
) -> Step:
    """The last step. With `stores_zeros`, an intermediate's zeros become entries of the result."""
    estimator = Estimator(sizes)
    nest = _fused(cheapest_tree(factors, output, estimator))
    storage = _Storage(estimator, DENSE_SLACK * sum(map(estimator.stored, factors)), stores_zeros)
    return Step(storage.inputs_of(nest), output)


def plan_on_gpu(
    factors: Sequence[Factor], output: str, sizes: Mapping[str, int], is_dense: bool
) -> Step:
    """The last step, whose result `is_dense` or has an operand's pattern."""
    estimator = Estimator(sizes)
    nest = _fused(cheapest_tree(factors, output, estimator))
    touched = sum(map(estimator.stored, factors)) + (estimator.volume(output) if is_dense else 0)

    def inputs_of(nest: _FusedProducts) -> Iterator[int | Step]:
        for tree in nest.inputs:
            if not tree.children:
                yield min(tree.operands)
                continue
            result, inputs = tree.result, tuple(inputs_of(_fused(tree)))
            spanning = (n for n in tree.operands if set(factors[n].sparse) == set(result.labels))
            if result.sparse and (model := min(spanning, default=None)) is not None:
                yield Step(inputs, result.labels, model=model)
            elif not result.sparse or estimator.volume(result.labels) <= DENSE_SLACK * touched:
                yield Step(
                    inputs, distinct(common(_walk_order(tree), result.sparse) + result.labels)
                )
            else:
                yield from inputs

    return Step(tuple(inputs_of(nest)), output)


@dataclass(frozen=True)
class _FusedProducts:
    inputs: tuple[Tree, ...]
    """Each is an operand, or the result of another nest."""

    @property
    def loops(self) -> set[str]:
        return {label for tree in self.inputs for label in tree.result.labels}


def _fused(tree: Tree) -> _FusedProducts:
    """The nest that computes `tree`, with every child inlined that costs nothing more that way."""
    nest = _FusedProducts(tree.children or (tree,))
    for child in tree.children:
        inner = _fused(child)
        # The parent adds no loop, so it can only mask the child's iterations, as in SDDMM.
        is_covering = nest.loops <= inner.loops
        # The child shrinks nothing: it has no sum, and intersects no patterns.
        is_scaling = inner.loops == set(child.result.labels) and (
            sum(bool(each.result.sparse) for each in inner.inputs) <= 1
        )
        if is_covering or is_scaling:
            inputs = [*(each for each in nest.inputs if each is not child), *inner.inputs]
            nest = _FusedProducts(tuple(sorted(inputs, key=lambda each: min(each.operands))))
    return nest


@dataclass(frozen=True)
class _Storage:
    estimator: Estimator
    room: float
    """How many elements cost about as much as reading the operands."""
    stores_zeros: bool

    def inputs_of(self, nest: _FusedProducts, stays_sparse: bool = False) -> tuple[int | Step, ...]:
        return tuple(self._input(tree, stays_sparse) for tree in nest.inputs)

    def _input(self, tree: Tree, stays_sparse: bool) -> int | Step:
        if not tree.children:
            return min(tree.operands)
        result, nest = tree.result, _fused(tree)
        sparse = common(_walk_order(tree), result.sparse)
        compressed = self._compressed(result, sparse) or (sparse if stays_sparse else "")
        inputs = self.inputs_of(nest)
        has_sparse_input = any(
            step.compressed if isinstance(step, Step) else each.result.sparse
            for step, each in zip(inputs, nest.inputs, strict=True)
        )
        # From dense inputs alone it would visit every element, and lose the terms that are zero.
        if compressed and not has_sparse_input:
            inputs = self.inputs_of(nest, stays_sparse=True)
        return Step(inputs, distinct(sparse + result.labels), compressed)

    def _compressed(self, result: Factor, sparse: str) -> str:
        """Only the first level may be dense, as in CSR. If no other follows, it stores zeros."""
        if len(sparse) > 1:
            return sparse[1:] if self.estimator.volume(sparse[0]) <= self.room else sparse
        volume = self.estimator.volume(result.labels)
        is_full = volume <= self.estimator.stored(result)
        return "" if is_full or (volume <= self.room and not self.stores_zeros) else sparse


def _walk_order(tree: Tree) -> str:
    """An order of the sparse labels that agrees with each operand's, if there is one."""
    if not tree.children:
        return tree.result.sparse
    orders = [common(_walk_order(child), child.result.sparse) for child in tree.children]
    return "".join(agreeing_order(orders))
