"""Holds a loop to its facts. The schedule trusts them, so a false one is undefined behaviour."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

from passloom.check.interpreter.code import Name, Op
from passloom.check.interpreter.errors import FalseFactError
from passloom.check.interpreter.literals import Literal
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.races import Watch, watching
from passloom.check.interpreter.scalars import Integer
from passloom.check.interpreter.types import Vector, element_of

T = TypeVar("T")

PARALLEL = {"loom.parallel": True}

# For each kind of loop, how many arguments of its body come before the carried values.
_LOOPS = {"scf.for": 1, "sparse_tensor.iterate": 0, "sparse_tensor.coiterate": 0}
_CASTS = ("arith.ext", "arith.trunc", "arith.index_cast", "arith.bitcast")
_ABSORBING = {
    "arith.ori": -1,
    "arith.maxui": -1,
    "arith.andi": 0,
    "arith.minui": 0,
    "arith.muli": 0,
}
_ALSO_ADDS = {
    "arith.addf": [("arith.subf", 0), ("math.fma", 2)],
    "arith.addi": [("arith.subi", 0)],
}


@contextmanager
def held_to(
    facts: Mapping[str, Any], frame: Frame, loop: Op, iterations: Iterable[T]
) -> Iterator[Iterable[T]]:
    """Gives the iterations back, for the caller to run."""
    if combiner := facts.get("loom.reduce"):
        iterations = _reducing(loop, combiner, iterations)
    with ExitStack() as stack:
        if "loom.parallel" in facts or "loom.scatter" in facts:
            updates = () if "loom.parallel" in facts else _updates(loop, facts["loom.scatter"])
            watch = stack.enter_context(watching(Watch(frame.machine, updates)))
            iterations = watch.in_turn("iteration", iterations)
        yield iterations


def _reducing(loop: Op, combiner: str, iterations: Iterable[T]) -> Iterator[T]:
    for number, iteration in enumerate(iterations):
        if number == 1 and (fault := _why_no_reduction(loop, combiner)):
            raise FalseFactError(f"it states that it only reduces by '{combiner}', but {fault}")
        yield iteration


@functools.lru_cache(maxsize=256)
def _why_no_reduction(loop: Op, combiner: str) -> str | None:
    flow = _Flow(loop, combiner)
    for body, *_ in loop.regions:
        last = body.ops[-1]
        for slot, result in enumerate(last.operands):
            ends = flow.ends(body.arguments[_LOOPS[loop.name] + slot])
            for use in ends:
                if use.op is not last or use.number != slot:
                    return f"{use.op.described} takes a carried value otherwise"
            # A constant may be what a folder has left of `acc | true`.
            if not ends and result.constant is None:
                return f"{last.described} drops a carried value"
    return None


@functools.lru_cache(maxsize=256)
def _updates(loop: Op, combiner: str) -> frozenset[Op]:
    """The loads whose values are only combined with terms and stored back, and those stores."""
    flow, found = _Flow(loop, combiner), set[Op]()
    ops = [op for op, _ in _ops_in(loop)]
    written = {op.operands[1] for op in ops if op.name.endswith(".store")}
    for load in (op for op in ops if op.name.endswith(".load") and op.operands[0] in written):
        stores = [use.op for use in flow.ends(load.results[0])]
        if all(
            each.name.endswith(".store") and each.operands[1] is load.operands[0] for each in stores
        ):
            found.update([load, *stores])
    # A folder leaves only a store of `old | true`, which may then be widened to a byte.
    for store in (op for op in ops if op.name.endswith(".store") and combiner in _ABSORBING):
        stored = flow.integer_in(store.operands[0])
        is_true_byte = stored == 1 and element_of(store.operands[0].type).width == 8
        if (-1 if is_true_byte else stored) == _ABSORBING[combiner]:
            found.add(store)
    return frozenset(found)


class _Use(NamedTuple):
    op: Op
    number: int
    owner: Op
    """The op in whose region it stands."""


class _Flow:
    """Follows a partial result through a loop's body. An op that it does not know passes it on."""

    def __init__(self, loop: Op, combiner: str) -> None:
        self._loop, self._combiner = loop, combiner
        self._is_extremum = combiner.startswith(("arith.max", "arith.min"))
        self._uses: dict[Name, list[_Use]] = {}
        self._widened_from: dict[Name, Name] = {}
        for op, owner in _ops_in(loop):
            if op.name in ("arith.extui", "vector.broadcast"):
                self._widened_from[op.results[0]] = op.operands[0]
            for number, name in enumerate(op.operands):
                self._uses.setdefault(name, []).append(_Use(op, number, owner))

    def integer_in(self, name: Name) -> int | None:
        """The constant that it is, also as a wider integer or in every lane of a vector."""
        while name in self._widened_from:
            name = self._widened_from[name]
        constant, of = name.constant, element_of(name.type)
        if not isinstance(of, Integer):
            return None
        if isinstance(constant, Literal):
            lanes = set(constant.array(name.type.shape, of).flat)
            constant = lanes.pop() if len(lanes) == 1 else None
        return None if constant is None else of.fit(constant)

    def ends(self, start: Name) -> list[_Use]:
        """The uses that do more than combine it with a term, or pass it on."""
        reached, ends = [start], []
        for name in reached:
            for use in self._uses.get(name, ()):
                if (following := self._following(use, reached)) is None:
                    ends.append(use)
                reached += [each for each in following or () if each not in reached]
        return ends

    def _following(self, use: _Use, reached: list[Name]) -> list[Name] | None:
        op, number, owner = use
        if op.name in _LOOPS:
            slot = number - len(op.operands) + len(op.results)
            return _carriers(op, slot) if slot >= 0 else None
        if op.name == "scf.while":
            return [op.regions[0][0].arguments[number]]
        if op.name == "scf.condition" and number > 0:
            return [owner.regions[1][0].arguments[number - 1], owner.results[number - 1]]
        if op.regions:
            return [
                *op.results,
                *(name for each in op.regions if each for name in each[0].arguments),
            ]
        if op.results:
            return op.results if self._may_combine(op, number, reached) else None
        if owner is self._loop or not op.name.endswith(".yield"):
            return None
        if owner.name == "scf.while":
            return [owner.regions[0][0].arguments[number]]
        if owner.name in _LOOPS:
            return _carriers(owner, number)
        return [owner.results[number]] if owner.name == "scf.if" else owner.results

    def _may_combine(self, op: Op, number: int, reached: list[Name]) -> bool:
        name, combiner = op.name, self._combiner
        width = getattr(element_of(op.operands[number].type), "width", 0)
        # Lowerings and folders have many spellings for the ops on bits and on complex numbers.
        if (
            width == 1
            or combiner.startswith("complex.")
            or not name.startswith(("arith.", "math."))
        ):
            return True
        if name == "arith.cmpi" and width == 8 and self.integer_in(op.operands[1]) == 0:
            return True  # A byte that stands for a bit becomes that bit.
        if name == combiner or (name, number) in _ALSO_ADDS.get(combiner, ()):
            is_idempotent = self._is_extremum or combiner in ("arith.andi", "arith.ori")
            # A scalar that went into a vector seems to be in each lane, and the lanes meet again.
            was_vector, *are_vectors = (isinstance(each.type, Vector) for each in reached)
            may_recur = is_idempotent or (any(are_vectors) and not was_vector)
            return may_recur or sum(each in reached for each in op.operands) == 1
        return name.startswith(("arith.select", *_CASTS, *["arith.cmp"] * self._is_extremum))


def _carriers(loop: Op, slot: int) -> list[Name]:
    at = _LOOPS[loop.name] + slot
    return [loop.results[slot], *(region[0].arguments[at] for region in loop.regions)]


def _ops_in(owner: Op) -> Iterator[tuple[Op, Op]]:
    for op in (op for region in owner.regions for block in region for op in block.ops):
        yield op, owner
        yield from _ops_in(op)
