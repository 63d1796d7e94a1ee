"""Finds the cheapest order in which to multiply factors two at a time."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from passloom.array.planner.estimates import Estimator, Factor

# Trying every order of n factors takes 3^n steps.
_MOST_SEARCHED = 8


@dataclass(frozen=True)
class Tree:
    """One operand, or the product of the children, summed over what nothing else needs."""

    operands: frozenset[int]
    result: Factor
    children: tuple["Tree", ...] = ()
    cost: float = 0


def cheapest_tree(factors: Sequence[Factor], output: str, estimator: Estimator) -> Tree:
    @functools.cache
    def needed_outside(operands: frozenset[int]) -> str:
        others = (factor for number, factor in enumerate(factors) if number not in operands)
        return output + "".join(factor.labels for factor in others)

    def leaf(number: int) -> Tree:
        tree = Tree(frozenset({number}), factors[number])
        summed = estimator.summed(tree.result, needed_outside(tree.operands))
        return tree if summed == tree.result else Tree(tree.operands, summed, (tree,))

    def join(left: Tree, right: Tree) -> Tree:
        operands = left.operands | right.operands
        product = estimator.product(left.result, right.result)
        work = sum(map(estimator.stored, (left.result, right.result, product)))
        result = estimator.summed(product, needed_outside(operands))
        return Tree(operands, result, (left, right), left.cost + right.cost + work)

    def growth(tree: Tree) -> float:
        before = sum(estimator.stored(child.result) for child in tree.children)
        return estimator.stored(tree.result) / before

    trees = list(map(leaf, range(len(factors))))
    while len(trees) > _MOST_SEARCHED:
        pair = min(itertools.starmap(join, itertools.combinations(trees, 2)), key=growth)
        trees = [*(tree for tree in trees if not tree.operands <= pair.operands), pair]

    @functools.cache
    def best(members: tuple[int, ...]) -> Tree:
        if len(members) == 1:
            return trees[members[0]]
        splits = (
            (tuple(member for member in members if member not in right), right)
            for count in range(1, len(members))
            for right in itertools.combinations(members[:0:-1], count)
        )
        joined = (join(best(left), best(right[::-1])) for left, right in splits)
        return min(joined, key=lambda tree: tree.cost)

    return best(tuple(range(len(trees))))
