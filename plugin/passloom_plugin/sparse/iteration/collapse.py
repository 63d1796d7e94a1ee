"""Fuses a loop over a level with the loop over the level below it."""

from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.diagnostics import remark
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.pure_ops import names
from passloom_plugin.core.traversal import (
    ancestors,
    contains,
    inline_block,
    is_used,
    move_here,
    ops_in,
    ops_of,
    users,
)
from passloom_plugin.dialects import facts
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.sparse.iteration.ops import (
    EXTRACT_SPACE,
    EXTRACT_VALUE,
    ITERATE,
    POSITION,
    WINDOW,
    Iterate,
    Space,
    iterate,
)

_CHEAP = names(
    builtin="unrealized_conversion_cast",
    arith="constant select",
    scf="for if index_switch",
    sparse_tensor="coiterate iterate",
    tensor="cast extract_slice from_elements splat",
)


class SpaceCollapse(Pass, name="loom-space-collapse"):
    """Fuse nested `sparse_tensor.iterate` loops over adjacent levels into one.

    Pure ops between the loops sink into the fused body. A nest stays if fusing it would lose,
    repeat or reorder an effect, or change a value.
    """

    explain: bool = option(False, "Emit a remark for each nest that stays, with the reason")

    def run(self, root: ir.Operation) -> None:
        # Children come first, so a chain of any depth fuses from the inside out.
        apply_once(root, [collapse_nest.given(self.explain)])
        erase_unused_spaces(root)


def erase_unused_spaces(root: ir.Operation) -> None:
    for op in reversed(ops_in(root, EXTRACT_SPACE, WINDOW)):
        if not is_used(op.result):
            op.erase()


@pattern(ITERATE)
def collapse_nest(op: ir.OpView, explain: bool) -> Rewrite:
    outer = Iterate(op)
    spaces = [user for user in users(outer.iterator) if user.name == EXTRACT_SPACE]
    loops = [user for space in spaces for user in users(space.result)]
    if not loops:
        return None
    try:
        return _LoopPair.match(outer, loops).fuse()
    except _MustStayError as reason:
        if explain:
            remark(op, f"not collapsed: {reason}")
        return None


class _MustStayError(Exception):
    """Why a nest cannot be fused."""


@dataclass(frozen=True)
class _LoopPair:
    outer: Iterate
    inner: Iterate
    space: Space
    between: list[ir.Operation]
    """The pure ops that run before the inner loop and that its body needs."""
    slots: list[int]
    """For each value that the inner loop carries, its place among those of the outer loop."""

    @staticmethod
    def match(outer: Iterate, loops: list[ir.Operation]) -> "_LoopPair":
        if len(loops) > 1:
            raise _MustStayError("the level below is iterated more than once")
        if loops[0].name == WINDOW:
            raise _MustStayError("the inner loop visits only a range of its coordinates")
        if loops[0].name != ITERATE:
            raise _MustStayError(f"the level below is used by '{loops[0].name}'")
        if loops[0].parent != outer.op.operation:
            raise _MustStayError("the inner loop is nested in another op")
        inner = Iterate(loops[0])
        above, below = outer.space, inner.space
        if above is None or below is None or above.tensor != below.tensor:
            raise _MustStayError("the two spaces are not extracted from one tensor")
        readers = EXTRACT_SPACE, EXTRACT_VALUE, POSITION
        if any(user.name not in readers for user in users(inner.iterator)):
            raise _MustStayError("the inner iterator is passed to an op that depends on its type")
        if facts.is_parallel(outer.op) and not facts.is_parallel(inner.op):
            raise _MustStayError("only the outer loop is parallel")
        if facts.is_parallel(inner.op) and not facts.is_parallel(outer.op) and _is_dense_row(below):
            raise _MustStayError("only the inner loop is parallel, and it can run as vectors")
        if any(facts.THREADED in facts.facts_of(each.op) for each in (outer, inner)):
            raise _MustStayError("one of the loops is to get the threads")
        between = _ops_to_sink(outer, inner)
        slots = _carried_slots(outer, inner, between)
        space = replace(above, levels=range(above.levels.start, below.levels.stop))
        return _LoopPair(outer, inner, space, between, slots)

    def fuse(self) -> ir.Operation:
        outer, inner = self.outer, self.inner
        assert outer.space is not None
        depth = len(outer.space.levels)
        named = [*outer.coordinates, *(depth + offset for offset in inner.coordinates)]

        def body(carried: Values, coordinates: Values, iterator: Value) -> Values:
            count = len(outer.coordinates)
            for op in self.between:
                move_here(op)
            arguments = [*(carried[slot] for slot in self.slots), *coordinates[count:], iterator]
            results = dict(zip(self.slots, inline_block(inner.body, arguments), strict=True))
            replaced = dict(zip(outer.coordinates.values(), coordinates, strict=False))
            replaced.update(zip(outer.carried, carried, strict=True))
            for old, new in replaced.items():
                old.replace_all_uses_with(new)
            yielded = [results.get(slot, value) for slot, value in enumerate(carried)]
            return [replaced.get(value, value) for value in yielded]

        fused = iterate(self.space, named, outer.initial, body)
        shared = facts.facts_of(outer.op).items() & facts.facts_of(inner.op).items()
        facts.state(fused, dict(shared))
        if facts.is_parallel(inner.op):  # Then whatever iterations share, the outer ones do.
            outer_facts = facts.facts_of(outer.op).items()
            facts.state(fused, {name: fact for name, fact in outer_facts if name == facts.SCATTER})
        return fused


def _is_dense_row(space: Space) -> bool:
    """Whether it is a whole dimension that a last level stores densely."""
    encoding = encoding_of(space.tensor.type)
    if encoding is None or list(space.levels) != [len(encoding.levels) - 1]:
        return False
    last = encoding.levels[-1]
    return last.is_full and last.axis is not None and not last.axis.within_block


def _ops_to_sink(outer: Iterate, inner: Iterate) -> list[ir.Operation]:
    """The ops of the outer body on which the inner body depends. The others must be droppable."""
    *others, _ = (op for op in ops_of(outer.body) if op != inner.op)
    needed: list[ir.Operation] = []
    readers = _Readers(inner)
    for op in reversed(others):
        if not is_pure(op):
            raise _MustStayError(f"'{op.name}' between the loops touches memory or has an effect")
        if any(map(readers.read, op.results)):
            if any(map(_is_costly, ops_in(op))):
                raise _MustStayError(f"'{op.name}' between the loops is too costly to repeat")
            needed.append(op)
            readers.add(op)
    if readers.read(outer.iterator):
        raise _MustStayError("the inner body needs the outer iterator")
    return needed[::-1]


def _is_costly(op: ir.Operation) -> bool:
    """Whether it fills a tensor, or runs a loop that is not one over entries or a range."""
    tensors = ir.RankedTensorType | ir.UnrankedTensorType
    is_bulky = len(op.regions) or any(isinstance(each, tensors) for each in op.results.types)
    return bool(is_bulky or op.name == "bufferization.to_buffer") and op.name not in _CHEAP


def _carried_slots(outer: Iterate, inner: Iterate, between: list[ir.Operation]) -> list[int]:
    """Each outer value must pass through the inner loop, or else stay as it is."""
    carried = outer.carried
    yielded = list(ops_of(outer.body)[-1].operands)
    slots = [carried.index(value) if value in carried else -1 for value in inner.initial]
    if -1 in slots or len(set(slots)) != len(slots):
        raise _MustStayError("the inner loop does not continue the outer loop's values")
    results: dict[int, Value] = dict(zip(slots, inner.op.results, strict=True))
    if any(yielded[slot] != results.get(slot, value) for slot, value in enumerate(carried)):
        raise _MustStayError("the outer loop does not yield the inner loop's results unchanged")
    readers = _Readers(inner, between)
    if any(readers.read(carried[slot]) for slot in slots):
        raise _MustStayError("the inner body reads a value as it was before the inner loop")
    return slots


class _Readers:
    """The ops that will make up the fused body."""

    def __init__(self, inner: Iterate, sunk: list[ir.Operation] | None = None) -> None:
        self._inner = inner.op.operation
        self._sunk = set(sunk or ())

    def add(self, op: ir.Operation) -> None:
        self._sunk.add(op)

    def read(self, value: Value) -> bool:
        return any(map(self._holds, users(value)))

    def _holds(self, user: ir.Operation) -> bool:
        if user != self._inner and contains(self._inner, user):
            return True
        return user in self._sunk or any(parent in self._sunk for parent in ancestors(user))
