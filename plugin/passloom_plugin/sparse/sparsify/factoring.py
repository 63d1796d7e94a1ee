"""Finds the factors that a sum's terms share, so that they are multiplied in once."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from passloom_plugin.sparse.sparsify.expression import Accumulator, Apply, Expression, reads

_PRODUCT_OF_SUM = {
    "arith.addf": "arith.mulf",
    "arith.addi": "arith.muli",
    "complex.add": "complex.mul",
}


@dataclass(frozen=True)
class Factored:
    """`accumulator + shared * (a sum of the rest)`."""

    _sum: Apply
    _product: Apply
    _shared: list[Expression]
    _rest: list[Expression]

    @staticmethod
    def of(body: Expression, varies: Callable[[Expression], bool]) -> "Factored | None":
        factors = factors_of_term(body)
        rest = list(filter(varies, factors))
        shared = [each for each in factors if each not in rest]
        if not (shared and rest and isinstance(body, Apply)):
            return None
        product = next(each for each in body.operands if isinstance(each, Apply))
        return Factored(body, product, shared, rest)

    @property
    def inner(self) -> Expression:
        """The body that sums the rest."""
        return self._added(self._rest)

    def outer(self, partial: Expression) -> Expression:
        return self._added([*self._shared, partial])

    def _added(self, factors: list[Expression]) -> Expression:
        product = functools.reduce(lambda *pair: replace(self._product, operands=pair), factors)
        return replace(self._sum, operands=(Accumulator(product.type), product))


def factors_of_term(body: Expression) -> list[Expression]:
    """Of what the body adds to the accumulator. There are none if it does anything else."""
    if not isinstance(body, Apply) or body.name not in _PRODUCT_OF_SUM:
        return []
    terms = [each for each in body.operands if not isinstance(each, Accumulator)]
    if len(terms) != 1 or reads(terms[0], Accumulator):
        return []
    return _factors(terms[0], _PRODUCT_OF_SUM[body.name])


def _factors(node: Expression, product: str) -> list[Expression]:
    if isinstance(node, Apply) and node.name == product:
        return [factor for operand in node.operands for factor in _factors(operand, product)]
    return [node]
