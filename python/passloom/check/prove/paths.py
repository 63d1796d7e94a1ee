"""Runs a function once for each way in which its questions about symbols can be answered."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NoReturn, TypeVar

from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.prove import terms
from passloom.check.prove.solver import search
from passloom.check.prove.terms import Term

T = TypeVar("T")

MOST_PATHS = 4096
_MOST_BRANCHES = 100
_MOST_COUNT = 256


class TooManyPaths(BaseException):
    """It is no `Exception`, so that no rule takes it for a fault of its own."""

    def __init__(self, causes: Iterable[Term], reason: str) -> None:
        self.variables = frozenset[Term]().union(*map(terms.variables_of, causes))
        self.reason = reason


class Path:
    """One run, with the truths that lead it where it goes."""

    def __init__(self, truths: Iterable[Term] = ()) -> None:
        self.truths = dict.fromkeys(truths)
        self.forks: list[list[Term]] = []
        """The truths of the runs that part from this one."""
        self.spelled: list[Term] = []
        """The symbols that it has put into text."""
        self.failure: BaseException | None = None
        """Kept, as NumPy or an `interpret` method may swallow it."""

    def decide(self, truth: Term) -> bool:
        opposite = terms.negation(truth)
        if truth is terms.TRUE or truth in self.truths:
            return True
        if truth is terms.FALSE or opposite in self.truths or not self.allows(truth):
            return False
        if self.allows(opposite):
            if len(self.truths) >= _MOST_BRANCHES:
                self.fail(TooManyPaths(self.truths, "a run branches on its values too often"))
            self.forks.append([*self.truths, opposite])
            self.truths[truth] = None
        return True

    def allows(self, truth: Term) -> bool:
        return can_hold(self._bearing_on(truth) | {truth})

    def value_of(self, count: Term) -> int:
        """For an integer that must be known: an index, a size or a loop's bound."""
        related = self._bearing_on(count)
        value = _example(related, count)
        assert value is not None
        is_it = terms.equal(count, terms.integer(value))
        is_large = terms.less(terms.integer(_MOST_COUNT), terms.magnitude(count))
        has_wide_source = any(each.room[1] > _MOST_COUNT for each in terms.variables_of(count))
        if has_wide_source and self.allows(is_large) and self.allows(terms.negation(is_it)):
            self.fail(TooManyPaths([count], "a count or a size may be any number"))
        if self.allows(others := terms.negation(is_it)):
            # One fork for each value, where `decide` would make a run ever deeper.
            seen = {others}
            while (other := _example(related | seen, count)) is not None:
                if len(seen) > MOST_PATHS:
                    self.fail(TooManyPaths([count], "a count or a size has too many values"))
                self.forks.append([*self.truths, terms.equal(count, terms.integer(other))])
                seen.add(terms.negation(self.forks[-1][-1]))
            self.truths[is_it] = None
        return value

    def fail(self, failure: BaseException) -> NoReturn:
        self.failure = self.failure or failure
        raise failure

    def _bearing_on(self, term: Term) -> frozenset[Term]:
        """The truths that are tied to it through variables. The same few come up on many paths."""
        variables, related = terms.variables_of(term), set[Term]()
        while tied := {t for t in self.truths if terms.variables_of(t) & variables} - related:
            related |= tied
            variables = variables.union(*map(terms.variables_of, tied))
        return frozenset(related)


@functools.lru_cache(maxsize=1 << 14)
def _example(truths: frozenset[Term], of: Term | None) -> int | None:
    """A value of the integer for which the truths hold."""
    found = search(truths, [of] if of else [])
    return None if found is None else next(iter(found), 0)


current: ContextVar[Path] = ContextVar("path")


def following(path: Path, run: Callable[[], T]) -> T:
    token = current.set(path)
    try:
        return run()
    finally:
        current.reset(token)
        if path.failure:
            raise path.failure


def explore(run: Callable[[], T]) -> Iterator[tuple[Path, T]]:
    """Every input takes exactly one of the paths."""
    waiting: list[list[Term]] = [[]]
    for _ in range(MOST_PATHS):
        path = Path(waiting.pop())
        yield path, following(path, run)
        if not (waiting := waiting + path.forks):
            return
    causes = (truth for each in waiting for truth in each)
    raise TooManyPaths(causes, f"its branches on values make over {MOST_PATHS} paths")


def can_hold(truths: frozenset[Term]) -> bool:
    return _example(truths, None) is not None


def decide(truth: Term) -> bool:
    return current.get().decide(truth)


def refuse(what: str) -> NoReturn:
    current.get().fail(NotCoveredError(f"a proof cannot follow {what}"))
