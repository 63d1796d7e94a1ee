"""Programs of `iterate` and `coiterate` loops, with pure ops and effects between them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from passloom.check.generate.dice import Dice
from passloom.check.generate.formats import Freedom, random_encoding
from passloom.check.generate.function import FunctionBuilder
from passloom.check.generate.statements import Scope, mix
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, integer
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.formats.types import encoding_of, sparse_type
from passloom_plugin.sparse.iteration.ops import (
    EXTRACT_VALUE,
    Case,
    Space,
    coiterate_levels,
    iterate,
)
from passloom_plugin.sparse.iteration.window import Window

_Body = Callable[[Scope, Values], Values]
"""From the carried values to their next ones."""

_MOST_LOOPS = 6


def iterate_program(dice: Dice, function: FunctionBuilder) -> Values:
    rank = dice.weighted({1: 1, 2: 12, 3: 5})
    return _Nests(dice, function).program([_tensor(dice, function, _shape(dice, rank), Freedom())])


def coiterate_program(dice: Dice, function: FunctionBuilder) -> Values:
    shape = _shape(dice, dice.weighted({1: 2, 2: 3}))
    mergeable = Freedom(blocks=False, unordered=False)
    count = dice.weighted({1: 1, 2: 10, 3: 4})
    tensors = [_tensor(dice, function, shape, mergeable) for _ in range(count)]
    return _Nests(dice, function, merges=True).program(tensors)


def _shape(dice: Dice, rank: int) -> list[int]:
    sizes = (1, 2, 3, 4, 4, 6, 8) if rank == 2 else (1, 2, 3, 4) if rank > 2 else (4, 8, 12, 30)
    return [dice.choice(sizes) for _ in range(rank)]


def _tensor(dice: Dice, function: FunctionBuilder, shape: list[int], freedom: Freedom) -> "_Walk":
    element = dice.weighted({integer(64): 6, integer(32): 2, integer(8): 1, ir.F64Type.get(): 1})
    encoding = random_encoding(dice, shape, freedom)
    if dice.chance(0.25):
        shape = [ir.ShapedType.get_dynamic_size()] * len(shape)
    return _Walk(function.parameter(sparse_type(shape, element, encoding)))


@dataclass(frozen=True)
class _Walk:
    """How far the enclosing loops have come in one tensor."""

    tensor: Value
    level: int = 0
    iterator: Value | None = None

    @property
    def levels_left(self) -> int:
        encoding = encoding_of(self.tensor.type)
        assert encoding is not None
        return len(encoding.levels) - self.level

    def space(self, depth: int) -> Space:
        return Space(self.tensor, range(self.level, self.level + depth), self.iterator)

    def below(self, depth: int, iterator: Value) -> "_Walk":
        return replace(self, level=self.level + depth, iterator=iterator)


class _Nests:
    def __init__(self, dice: Dice, function: FunctionBuilder, *, merges: bool = False) -> None:
        self._dice, self._function, self._merges = dice, function, merges
        self._loops = 0
        # A pass gives up on a busy nest, so many programs must be plain ones with one twist.
        self._pure, self._twist = (dice.pick(0, 0, 0.2, 0.6) for _ in range(2))
        self._effect = dice.pick(0, 0.4, 0.8)

    def program(self, walks: list[_Walk]) -> Values:
        dice, scope = self._dice, Scope(self._dice, self._function)
        if dice.chance(0.3):
            scope.add([self._function.parameter(integer(64))])
        count = dice.weighted({0: 2, 1: 6, 2: 3, 3: 1})
        carried = [scope.pick(dice.pick(integer(64), ir.IndexType.get())) for _ in range(count)]
        return self._around(scope, carried, functools.partial(self._loop, walks, []))

    def _loop(self, walks: list[_Walk], seen: Values, scope: Scope, carried: Values) -> Values:
        """A loop over the next levels of `walks`. `seen` are the coordinates above."""
        dice = self._dice
        self._loops += 1
        most = min(walk.levels_left for walk in walks)
        depth = dice.randint(1, most) if dice.chance(0.2) else 1
        named = dice.subset(range(depth), dice.pick(0, 0.6, 1))
        window = self._window(scope) if dice.chance(0.1) else None

        def visit(values: Values, coordinates: Values, iterators: dict[int, Value]) -> Values:
            below = [walks[n].below(depth, iterator) for n, iterator in iterators.items()]
            marks = [ix.value(sum(1 << n for n in iterators))] if len(walks) > 1 else []
            inner = scope.nested([*values, *coordinates])
            return self._body(below, [*seen, *coordinates, *marks], inner, values)

        spaces = [replace(walk.space(depth), window=window) for walk in walks]
        if len(walks) == 1 and not (self._merges and self._loops == 1):
            loop = iterate(spaces[0], named, carried, lambda v, at, it: visit(v, at, {0: it}))
        else:
            loop = coiterate_levels(spaces, self._cases(len(walks), depth), named, carried, visit)
        return list(loop.results)

    def _cases(self, count: int, depth: int) -> list[Case]:
        masks = range(0 if depth == 1 and self._dice.chance(0.05) else 1, 1 << count)
        cases = [frozenset(n for n in range(count) if mask >> n & 1) for mask in masks]
        kept = self._dice.sample(cases, self._dice.randint(1, min(len(cases), 4)))
        return sorted(kept, key=len, reverse=True) if self._dice.chance(0.7) else kept

    def _window(self, scope: Scope) -> Window:
        start, length = (ix.rem(scope.pick(ir.IndexType.get()), 4) for _ in range(2))
        return Window(start, ix.value(ix.add(start, length)))

    def _body(self, walks: list[_Walk], seen: Values, scope: Scope, carried: Values) -> Values:
        unfinished = [walk for walk in walks if walk.levels_left]
        if unfinished and self._loops < _MOST_LOOPS and self._dice.chance(0.93):
            return self._around(scope, carried, functools.partial(self._loop, unfinished, seen))
        elements = [
            emit(EXTRACT_VALUE, walk.tensor, walk.iterator)
            for walk in walks
            if walk.iterator is not None and not walk.levels_left and self._dice.chance(0.9)
        ]
        return self._innermost([*seen, *elements], scope, carried)

    def _innermost(self, seen: Values, scope: Scope, carried: Values) -> Values:
        dice = self._dice
        scope.add(seen)
        scope.sprinkle(self._pure, self._effect)
        if not carried:
            scope.show(mix(scope.pick(integer(64)), seen))
            return []
        first, *others = carried
        extra = [scope.pick(first.type)] if not seen or dice.chance(0.5) else []
        return [mix(first, seen + extra), *(mix(each, [scope.pick(each.type)]) for each in others)]

    def _around(self, scope: Scope, carried: Values, loop: _Body) -> Values:
        """`loop`, and what comes before and after it in its block."""
        dice = self._dice
        scope.sprinkle(self._pure, self._effect)
        twists = [self._on_some, self._adjusted, self._twice, self._guarded, self._repeated]
        for twist in dice.sample(twists, dice.pick(1, 1, 2)) if dice.chance(self._twist) else []:
            loop = functools.partial(twist, loop)
        results = loop(scope, carried)
        scope.add(results)
        scope.sprinkle(self._pure / 3, self._effect / 2)
        return results

    def _on_some(self, loop: _Body, scope: Scope, carried: Values) -> Values:
        """The loop carries some of the values, in any order."""
        slots = self._dice.shuffled(self._dice.subset(range(len(carried)), 0.8))
        results = loop(scope, [carried[slot] for slot in slots])
        is_swappable = len({result.type for result in results}) == 1
        places = sorted(slots) if is_swappable and self._dice.chance(0.3) else slots
        changed = dict(zip(places, results, strict=True))
        return [changed.get(slot, value) for slot, value in enumerate(carried)]

    def _adjusted(self, loop: _Body, scope: Scope, carried: Values) -> Values:
        """The values change on their way into or out of the loop."""

        def adjust(values: Sequence[Value]) -> Values:
            return [mix(v, [scope.pick(v.type)]) if self._dice.chance(0.4) else v for v in values]

        return adjust(loop(scope, adjust(carried)))

    def _twice(self, loop: _Body, scope: Scope, carried: Values) -> Values:
        return loop(scope, loop(scope, carried))

    def _guarded(self, loop: _Body, scope: Scope, carried: Values) -> Values:
        types = [value.type for value in carried]
        return branch(
            scope.condition(), types, lambda: loop(scope.nested(), carried), lambda: carried
        )

    def _repeated(self, loop: _Body, scope: Scope, carried: Values) -> Values:
        return for_loop(0, 2, carried, lambda at, values: loop(scope.nested([at]), values))
