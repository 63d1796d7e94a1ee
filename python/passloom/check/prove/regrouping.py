"""Gives one form to the floats that differ only as the original allows.

A sum that may be regrouped becomes a polynomial over the reals. Its terms stay even if they cancel
or have the factor 0, as they can still make it NaN. To the solver, a polynomial is an unknown
function, so it never has to multiply.
"""

import collections
import functools
import math
from fractions import Fraction

from passloom.check.interpreter.scalars import Float
from passloom.check.prove import terms
from passloom.check.prove.leave import ARITHMETIC, REGROUPING, Leave
from passloom.check.prove.terms import Term

Monomial = tuple[Term, ...]
Polynomial = dict[Monomial, Fraction]

_MOST_MONOMIALS = 10_000


class Regrouper:
    """All of the original's terms must go through `old` before any goes through `new`."""

    def __init__(self, leave: Leave) -> None:
        self._flags, self._regroups = leave.by_term(always=True), "reassoc" in leave.met
        self._forms: dict[Term, Term] = {}
        """What the original computes, or may compute in its place, and the form of that."""
        self._polynomials: dict[Term, Polynomial] = {}
        self.old, self.new = functools.cache(self._old), functools.cache(self._new)

    def is_old(self, term: Term) -> bool:
        parts = terms.parts_of([term])
        return all(each in self._flags for each in parts if each.operation in ARITHMETIC)

    def _old(self, term: Term) -> Term:
        rebuilt = term.mapped(self.old)
        if term.operation not in ARITHMETIC:
            return rebuilt
        # No op makes the sum of an entry that is stored twice, and it has no order.
        flags = self._flags.get(term, REGROUPING if self._regroups else frozenset())
        form = self._as_polynomial(rebuilt) if "reassoc" in flags else rebuilt
        of, *operands = rebuilt.operands
        others = [rebuilt]
        if "contract" in flags and term.operation == "fadd":
            others += self._fused(term)
        if "arcp" in flags and term.operation == "fdiv":
            others.append(terms.inexact("fmul", of, operands[0], _reciprocal(of, operands[1])))
        for each in others:
            self._forms.setdefault(each, form)
        return form

    def _fused(self, total: Term) -> list[Term]:
        of, left, right = total.operands
        return [
            terms.inexact("fma", of, *map(self.old, (addend, *product.operands[1:])))
            for product, addend in ((left, right), (right, left))
            if product.operation == "fmul"
            and product.operands[0] == of
            and "contract" in self._flags.get(product, ())
        ]

    def _new(self, term: Term) -> Term:
        if (rebuilt := term.mapped(self.new)) in self._forms:
            return self._forms[rebuilt]
        is_free = self._regroups and term.operation in ARITHMETIC
        return self._as_polynomial(rebuilt) if is_free else rebuilt

    def _as_polynomial(self, term: Term) -> Term:
        of, *operands = term.operands
        *addend, left, right = (self._polynomial(of, each) for each in operands)
        if term.operation == "fadd":
            return self._term(of, _sum(left, right))
        if term.operation == "fdiv":
            is_number = right.keys() == {()} and right[()] != 0
            inverse = terms.inexact("fdiv", of, terms.floating(1.0), operands[1])
            right = {(): 1 / right[()]} if is_number else {(inverse,): Fraction(1)}
        if len(left) * len(right) > _MOST_MONOMIALS:
            return term
        return self._term(of, _sum(_product(left, right), *addend))

    def _polynomial(self, of: Float, term: Term) -> Polynomial:
        if term.operation == "fneg":
            return _product({(): Fraction(-1)}, self._polynomial(of, term.operands[0]))
        if term.operation == "float" and math.isfinite(term.constant):
            return _sum({(): Fraction(term.constant)})
        is_known = term in self._polynomials and term.operands[0] == of
        return self._polynomials[term] if is_known else {(term,): Fraction(1)}

    def _term(self, of: Float, polynomial: Polynomial) -> Term:
        atoms = _in_order({atom for monomial in polynomial for atom in monomial})
        if polynomial == {atoms[:1]: 1} and atoms:
            return atoms[0]
        places = {atom: place for place, atom in enumerate(atoms)}
        name = frozenset((tuple(map(places.get, each)), n) for each, n in polynomial.items())
        self._polynomials[term := terms.inexact("unknown", of, name, *atoms)] = polynomial
        return term


def _reciprocal(of: Float, term: Term) -> Term:
    if term.constant:
        return terms.floating(of.fit(1 / term.constant))
    return terms.inexact("fdiv", of, terms.floating(1.0), term)


def _in_order(atoms: Monomial | set[Term]) -> Monomial:
    return tuple(sorted(atoms, key=lambda each: each.serial))


def _sum(*polynomials: Polynomial) -> Polynomial:
    total: Polynomial = collections.defaultdict(Fraction)
    for monomial, factor in (item for each in polynomials for item in each.items()):
        total[monomial] += factor
    return {monomial: factor for monomial, factor in total.items() if monomial or factor}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    zero: Polynomial = {(): Fraction(0)}
    return _sum(
        *(
            {_in_order(first + second): a * b}
            for first, a in (left or zero).items()
            for second, b in (right or zero).items()
        )
    )
