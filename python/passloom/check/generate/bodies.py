"""Random scalar bodies for linalg ops.

No comparison takes a computed float, and no body divides by one, so that a difference in rounding
stays small.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mlir import ir

from passloom.check.generate.dice import Dice
from passloom_plugin.core.building import Value, Values, constant, create, emit, integer_attr
from passloom_plugin.core.control import branch


@dataclass(frozen=True)
class Arithmetic:
    """The ops on one kind of scalar."""

    add: str
    subtract: str
    multiply: str
    extremes: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    unary: tuple[str, ...] = ()
    compare: str | None = None
    predicates: range = range(0)


_BOOL = Arithmetic("arith.ori", "arith.xori", "arith.andi")
_INTEGER = Arithmetic(
    *("arith.addi", "arith.subi", "arith.muli"),
    extremes=("arith.maxsi", "arith.minsi", "arith.maxui", "arith.minui"),
    others=("arith.andi", "arith.ori", "arith.xori"),
    unary=("math.absi",),
    compare="arith.cmpi",
    predicates=range(10),
)
_FLOAT = Arithmetic(
    *("arith.addf", "arith.subf", "arith.mulf"),
    extremes=("arith.maximumf", "arith.minimumf"),
    unary=("arith.negf", "math.absf"),
    compare="arith.cmpf",
    predicates=range(1, 14),
)
_COMPLEX = Arithmetic(
    "complex.add", "complex.sub", "complex.mul", unary=("complex.neg", "complex.conj")
)


def arithmetic_of(element: ir.Type) -> Arithmetic:
    if isinstance(element, ir.IntegerType):
        return _BOOL if element.width == 1 else _INTEGER
    return _FLOAT if isinstance(element, ir.FloatType) else _COMPLEX


class RandomBody:
    def __init__(self, dice: Dice, element: ir.Type, loop_count: int) -> None:
        self._dice, self._element, self._loop_count = dice, element, loop_count
        self._ops = arithmetic_of(element)
        self._is_exact = isinstance(element, ir.IntegerType)

    def term(self, leaves: Values) -> Value:
        """Plain arithmetic that uses each of `leaves`."""
        dice, ops = self._dice, self._ops
        if len(leaves) == 1:
            return self._decorated(leaves[0], is_leaf=True) if dice.chance(0.2) else leaves[0]
        cut = dice.randrange(1, len(leaves))
        if ops.compare and dice.chance(0.08):
            return self._branch(leaves[0], leaves[:cut], leaves[cut:])
        rare = dict.fromkeys(ops.extremes + ops.others, 0.5)
        name = dice.weighted({**rare, ops.multiply: 8, ops.add: 4, ops.subtract: 2})
        value = emit(name, self.term(leaves[:cut]), self.term(leaves[cut:]))
        return self._decorated(value, is_leaf=False) if dice.chance(0.15) else value

    def accumulate(self, total: Value, term: Value) -> Value:
        dice, ops = self._dice, self._ops
        # A long product of floats overflows or not, depending on the order.
        rare = ops.extremes + ops.others + ((ops.multiply,) if self._is_exact else ())
        name = dice.weighted({**dict.fromkeys(rare, 0.7), ops.add: 10, ops.subtract: 1})
        may_swap = name != ops.subtract or self._is_exact
        return emit(name, *((term, total) if may_swap and dice.chance(0.2) else (total, term)))

    def product_of_sums(self, groups: Iterable[Values]) -> Value:
        """It has a term only where some leaf of each group has an entry."""
        ops = self._ops

        def joined(left: Value, right: Value) -> Value:
            return emit(self._dice.pick(ops.add, ops.subtract, ops.multiply), left, right)

        sums = [functools.reduce(joined, leaves) for leaves in groups]
        return functools.reduce(functools.partial(emit, ops.multiply), sums)

    def sum(self, total: Value, term: Value) -> Value:
        return emit(self._ops.add, total, term)

    def best(self, leaves: Values, best: Value, place: Value) -> Values:
        """The next `best` and `place` of a search such as an argmax."""
        dice = self._dice
        score = self.term(leaves) if self._is_exact else leaves[0]
        wins = self._compared(score, best)
        if dice.chance(0.2):  # It counts how often the best has changed.
            mark = emit("arith.addi", place, constant(place.type, 1))
        else:
            mark = emit("arith.index_cast", self._loop_index(), to=place.type)
        new, old = [score, mark], [best, place]
        if dice.chance(0.3):
            return branch(wins, [best.type, place.type], lambda: new, lambda: old)
        return [emit("arith.select", wins, *pair) for pair in zip(new, old, strict=True)]

    def number(self, index: Value) -> Value:
        """As an element, which must be a real one."""
        if self._is_exact:
            return emit("arith.index_cast", index, to=self._element)
        word = emit("arith.index_cast", index, to=ir.IntegerType.get_signless(32))
        return emit("arith.sitofp", word, to=self._element)

    def semiring_term(self, leaves: Values) -> Value:
        """Tells stored entries from absent ones. `leaves` are one or two sparse elements."""
        dice, of = self._dice, self._element
        if len(leaves) == 2:
            sides = {side: dice.pick("none", "identity", "region") for side in ("left", "right")}
            flags = {f"{s}_identity": ir.UnitAttr.get() for s in sides if sides[s] == "identity"}
            op = create("sparse_tensor.binary", leaves, [of], regions=3, **flags)
            if dice.chance(0.85):
                self._fill(op.regions[0], 2, self.term)
            for region, kind in zip(list(op.regions)[1:], sides.values(), strict=True):
                if kind == "region":
                    self._fill(region, 1, self._changed)
        elif self._ops.compare and dice.chance(0.4):
            op = create("sparse_tensor.select", leaves, [of], regions=1)
            self._fill(op.regions[0], 1, lambda values: self._test(values[0]))
        else:
            # The verifier lets the region for absent entries yield an `arith.constant` only.
            fallback = self._constant() if self._ops is not _COMPLEX and dice.chance(0.3) else None
            op = create("sparse_tensor.unary", leaves, [of], regions=2)
            if fallback is None or dice.chance(0.6):
                self._fill(op.regions[0], 1, self._changed)
            if fallback is not None:
                self._fill(op.regions[1], 0, lambda _: fallback)
        return op.result

    def semiring_sum(self, total: Value, term: Value) -> Value:
        zero = constant(self._element, 0)
        op = create("sparse_tensor.reduce", [total, term, zero], [self._element], regions=1)
        self._fill(op.regions[0], 2, lambda values: self.sum(*values))
        return op.result

    def _fill(self, region: ir.Region, count: int, compute: Callable[[Values], Value]) -> None:
        block = region.blocks.append(*[self._element] * count)
        with ir.InsertionPoint(block):
            create("sparse_tensor.yield", [compute(list(block.arguments))])

    def _changed(self, values: Values) -> Value:
        return emit(self._dice.pick(self._ops.add, self._ops.multiply), *values, self._constant())

    def _decorated(self, value: Value, *, is_leaf: bool) -> Value:
        dice, ops = self._dice, self._ops
        has_order = ops.compare is not None
        can_test = has_order and (is_leaf or self._is_exact)
        kinds = {"constant": 4, "unary": 2 * bool(ops.unary), "select": 2 * can_test}
        is_in_generic = ir.InsertionPoint.current.block.owner.operation.name == "linalg.generic"
        match dice.weighted(kinds | {"index": has_order and is_in_generic, "divide": has_order}):
            case "unary":
                return emit(dice.choice(ops.unary), value)
            case "select" if dice.chance(0.4):
                return self._branch(value, [value], [self._constant()])
            case "select":
                outcomes = dice.shuffled([value, self._constant()])
                return emit("arith.select", self._test(value), *outcomes)
            case "index":
                return emit(
                    dice.pick(ops.add, ops.multiply), value, self.number(self._loop_index())
                )
            case "divide":
                name = dice.pick("divsi", "remsi", "divui", "shli") if self._is_exact else "divf"
                return emit(f"arith.{name}", value, constant(self._element, dice.pick(2, 4)))
        name = dice.pick(ops.add, ops.subtract, ops.multiply, ops.multiply, *ops.extremes[:2])
        return emit(name, *dice.shuffled([value, self._constant()]))

    def _branch(self, tested: Value, *sides: Values) -> Value:
        """An `scf.if` whose arms each compute with the leaves of one side."""
        first, second = self._dice.shuffled(sides)
        arms = (lambda: [self.term(first)]), (lambda: [self.term(second)])
        return branch(self._test(tested), [self._element], *arms)[0]

    def _test(self, value: Value) -> Value:
        return self._compared(value, self._constant())

    def _compared(self, *sides: Value) -> Value:
        assert self._ops.compare is not None
        predicate = integer_attr(self._dice.choice(self._ops.predicates))
        return emit(self._ops.compare, *self._dice.shuffled(sides), predicate=predicate)

    def _loop_index(self) -> Value:
        return emit("linalg.index", dim=integer_attr(self._dice.randrange(self._loop_count)))

    def _constant(self) -> Value:
        numbers = (0, 1) if self._ops is _BOOL else (-2, -1, 0, 0, 1, 2, 3)
        return constant(self._element, self._dice.choice(numbers))
