"""Decides whether, on one path, the new program does what the original does."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from passloom.check.comparison import LAYOUT, Observation
from passloom.check.interpreter.scalars import type_of
from passloom.check.interpreter.storage import summed
from passloom.check.leeway import Leeway
from passloom.check.prove import terms
from passloom.check.prove.leave import Leave
from passloom.check.prove.merging import is_tie, terms_in
from passloom.check.prove.numpy_like import cells_of
from passloom.check.prove.paths import can_hold
from passloom.check.prove.regrouping import Regrouper
from passloom.check.prove.terms import Term
from passloom.check.sharing import moves
from passloom.check.values import SparseValue

_PRINTED_NUMBER = re.compile(r"(⟨\d+⟩|-?\d+\.?\d*(?:e[-+]?\d+)?)")
_MOST_TIES = 4


class Pair(NamedTuple):
    """A number that the original gives, and the one that the new program gives in its place."""

    old: Term
    new: Term
    takes_any_zero: bool = False
    result: int | None = None
    """The number of the result that it is part of; None for an effect."""

    @property
    def agrees(self) -> Term:
        identical = terms.identical(self.old, self.new)
        if self.takes_any_zero and self.old.is_float:
            return terms.any_of([identical, terms.equal(self.old, self.new)])
        return identical


DISAGREEMENT = Pair(terms.integer(0), terms.integer(1))
"""For a difference that does not depend on the values."""


def pairs_in(before: Observation, after: Observation, spelled: Sequence[Term]) -> list[Pair]:
    """Of all that a caller can see."""
    results = enumerate(zip(before.results, after.results, strict=True))
    pairs = [pair._replace(result=n) for n, each in results for pair in _value_pairs(*each)]
    values = [(buffer, after.buffers[number]) for number, buffer in before.buffers.items()]
    for name, old in before.globals.items():
        new = after.globals.get(name)  # Passes may drop or retype a global.
        if new is not None and (new.size, new.dtype) == (old.size, old.dtype):
            values.append((old, new.reshape(old.shape)))
    pairs += [pair for old, new in values for pair in _value_pairs(old, new)]
    for move in moves(before.homes, after.homes):
        if move.old.memory == move.new.memory:
            pairs += map(Pair, terms_in([*move.old.layout]), terms_in([*move.new.layout]))
        elif not move.is_copy:
            pairs.append(DISAGREEMENT)
    if after.unordered_lines - before.unordered_lines:
        pairs.append(DISAGREEMENT)
    return pairs + list(_printed_pairs(before.printed, after.printed, spelled))


def _value_pairs(old: Any, new: Any) -> Iterator[Pair]:
    if np.shape(old) != np.shape(new):
        yield DISAGREEMENT
    elif isinstance(old, SparseValue):
        was, now = _entries(old), _entries(new)
        zero = type_of(old.values.dtype).zero
        for at in was | now:
            numbers = terms_in(was.get(at, zero)), terms_in(now.get(at, zero))
            yield from map(Pair, *numbers, itertools.repeat(at not in was or at not in now))
    else:
        yield from map(Pair, *(terms_in(list(cells_of(each).flat)) for each in (old, new)))


def _entries(value: SparseValue) -> dict[Any, Any]:
    of, points = type_of(value.values.dtype), map(tuple, value.coordinates.tolist())
    return summed(of, list(zip(points, map(of.fit, cells_of(value.values)), strict=True)))


def _printed_pairs(before: str, after: str, spelled: Sequence[Term]) -> Iterator[Pair]:
    if before == after == "":
        return
    old, new = (_PRINTED_NUMBER.split(LAYOUT.sub("", text)) for text in (before, after))
    if old[::2] != new[::2]:
        yield DISAGREEMENT
        return
    for words in zip(old[1::2], new[1::2], strict=True):
        marked = [spelled[int(word[1:-1])] for word in words if word.startswith("⟨")]
        if marked:
            was, now = (_read(word, marked[0].is_float, spelled) for word in words)
            yield Pair(was, now) if was and now else DISAGREEMENT
        elif words[0] != words[1]:
            yield DISAGREEMENT


def _read(word: str, is_float: bool, spelled: Sequence[Term]) -> Term | None:
    """A printed number or the mark of a symbol; None if it is of the other kind."""
    if word.startswith("⟨"):
        return term if (term := spelled[int(word[1:-1])]).is_float == is_float else None
    if is_float:
        return terms.floating(float(word))
    return terms.integer(int(word)) if word.lstrip("-").isdigit() else None


@dataclass(frozen=True)
class Refinement:
    truths: Sequence[Term]
    """Those of the path."""
    pairs: Sequence[Pair]

    @property
    def has_floats(self) -> bool:
        numbers = (term for pair in self.pairs for term in (pair.old, pair.new))
        return any(each.is_float for each in terms.parts_of([*self.truths, *numbers]))

    def with_any_zero(self, leave: Leave, sparse: Leeway | None) -> "Refinement":
        """Ignores the sign of a zero that an op with `nsz` has made, or an absent entry may have.

        `sparse` is the leeway of a function that has sparse tensors.
        """
        flags = leave.by_term(always=True)

        def is_free(pair: Pair) -> bool:
            if sparse and (sparse.effects if pair.result is None else sparse.results[pair.result]):
                return True
            return pair.takes_any_zero or "nsz" in flags.get(pair.old, ())

        return Refinement(self.truths, [p._replace(takes_any_zero=is_free(p)) for p in self.pairs])

    def regrouped(self, leave: Leave) -> "Refinement":
        regrouper = Regrouper(leave)
        known = {truth: regrouper.old(truth) for truth in filter(regrouper.is_old, self.truths)}
        olds = [regrouper.old(each.old) for each in self.pairs]
        pairs = [
            each._replace(old=old, new=regrouper.new(each.new))
            for old, each in zip(olds, self.pairs, strict=True)
        ]
        return Refinement([known.get(each) or regrouper.new(each) for each in self.truths], pairs)

    def failures(self) -> Iterator[frozenset[Term]]:
        """Each is a set of truths that hold together on an input where the programs differ."""
        parts = [*self.truths, *(pair.old for pair in self.pairs)]
        ties = [each for each in terms.parts_of(parts) if each.operation == "variable"]
        if ties := list(filter(is_tie, ties)):
            differences = [[self._differs({}), *map(self._differs, _other_choices(ties))]]
        else:
            differences = [[terms.negation(each.agrees)] for each in self.pairs]
        for each in (frozenset([*self.truths, *each]) for each in differences):
            if terms.FALSE not in each and can_hold(each):
                yield each

    def _differs(self, choices: dict[Term, Term]) -> Term:
        """That the original does not match the new program by breaking its ties this way."""
        stays_on_path = (terms.substituted(each, choices) for each in self.truths)
        pairs = (each._replace(old=terms.substituted(each.old, choices)) for each in self.pairs)
        return terms.negation(terms.all_of([*stays_on_path, *(each.agrees for each in pairs)]))


def _other_choices(ties: Sequence[Term]) -> Iterator[dict[Term, Term]]:
    """Trying fewer only makes a proof fail."""
    ways = terms.integer(0), terms.integer(-1)
    if len(ties) > _MOST_TIES:
        return (dict.fromkeys(ties, way) for way in ways)
    every = itertools.product(ways, repeat=len(ties))
    return (dict(zip(ties, each, strict=True)) for each in every)
