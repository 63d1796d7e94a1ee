"""Records which floats of a run may differ from what the interpreter computes, and how.

Leave is spelled as fast-math flags. The interpreter ignores those that allow another result, so a
proof must see that the original has each flag that the passes use, or add.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from passloom.check.interpreter.code import Name, Op
from passloom.check.interpreter.machine import Frame, Step
from passloom.check.interpreter.types import is_sparse
from passloom.check.leeway import IN_ANY_ORDER
from passloom.check.prove.terms import Term

Flags = frozenset[str]

REGROUPING = frozenset({"reassoc", "contract"})
_ALL = REGROUPING | {"nsz", "arcp", "afn"}
_NONE: Flags = frozenset()
_FACTS = ("loom.reduce", "loom.scatter")
ARITHMETIC = ("fadd", "fmul", "fdiv", "fma")


@dataclass
class Leave:
    """Of one run."""

    met: set[str] = field(default_factory=set)
    """The flags of all the ops that ran."""
    made: set[tuple[tuple[Term, ...], Flags]] = field(default_factory=set)

    def by_term(self, *, always: bool) -> dict[Term, Flags]:
        """The flags of each op that has made the term; or, unless `always`, of any."""
        found: dict[Term, Flags] = {}
        for made, flags in self.made:
            for term in made:
                other = found.get(term, flags)
                found[term] = other & flags if always else other | flags
        return found


_leave: ContextVar[Leave] = ContextVar("leave")
_flags: ContextVar[Flags] = ContextVar("flags", default=_NONE)


@contextmanager
def recording() -> Iterator[Leave]:
    token = _leave.set(leave := Leave())
    try:
        yield leave
    finally:
        _leave.reset(token)


@contextmanager
def allowing(flags: Flags) -> Iterator[None]:
    _leave.get().met |= flags
    token = _flags.set(_flags.get() | flags)
    try:
        yield
    finally:
        _flags.reset(token)


def note_terms(made: tuple[Term, ...]) -> None:
    _leave.get().made.add((made, _flags.get()))


def added_flags(before: Leave, after: Leave) -> dict[Term, Flags]:
    """The terms that the new program computes with more leave than the original gives."""
    if not after.met:
        return {}
    given, added = before.by_term(always=False), {}
    for term, flags in after.by_term(always=False).items():
        is_rounded = term.operation in (*ARITHMETIC, "sqrt", "unknown")
        if extra := (flags if is_rounded else flags & {"nsz"}) - given.get(term, before.met):
            added[term] = extra
    return added


def watch(op: Op, combiners: frozenset[str] = frozenset()) -> None:
    """Makes each op in it that gives leave say so as it runs."""
    if flags := _flags_of(op) | (REGROUPING if op.name in combiners else _NONE):
        op.step = _with_flags(op.step, flags)
    for block in (block for region in op.regions for block in region):
        spaces: dict[Name, set[str]] = {}  # The facts of `iterate` stand on its space.
        for inner in block.ops:
            own = {inner.attributes[each] for each in _FACTS if each in inner.attributes}
            if inner.name == "sparse_tensor.extract_iteration_space":
                spaces[inner.results[0]] = own
            watch(inner, combiners.union(own, *(spaces.get(each, ()) for each in inner.operands)))


def _flags_of(op: Op) -> Flags:
    words = op.flags("fastmath")
    flags = _ALL if "fast" in words else _ALL.intersection(words)
    if op.name in IN_ANY_ORDER and op.results:
        return flags | REGROUPING
    maps = op.attributes.get("indexing_maps")
    if maps and len(set(maps[-1].plain)) < maps[-1].input_count:
        flags |= REGROUPING
    is_formula = maps or op.name.startswith(("arith.", "math."))
    if is_formula and any(is_sparse(each.type) for each in op.operands):
        flags |= {"contract"}
    return flags


def _with_flags(step: Step, flags: Flags) -> Step:
    def with_flags(frame: Frame, op: Op, values: dict[Name, Any]) -> Any:
        with allowing(flags):
            return step(frame, op, values)

    return with_flags
