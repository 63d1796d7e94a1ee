"""The pure ops and the effects that stand in and between loops.

All values are integers, and are mixed so that a lost, repeated or reordered step shows.
"""

from collections.abc import Iterable

from mlir import ir

from passloom.check.generate.dice import Dice
from passloom.check.generate.function import FunctionBuilder
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import when

_OPERATORS = ("addi", "subi", "muli", "xori", "andi", "ori", "minsi", "maxui")
_PREDICATES = 10  # Of arith.cmpi.
_BUFFER_SIZE = 4


class Scope:
    """The values that the next op may use."""

    def __init__(self, dice: Dice, function: FunctionBuilder) -> None:
        self._dice, self._function = dice, function
        self._values: Values = []
        self._buffers: Values = []  # Shared with the nested scopes.

    def nested(self, values: Iterable[Value] = ()) -> "Scope":
        scope = Scope(self._dice, self._function)
        scope._values, scope._buffers = [*self._values, *values], self._buffers
        return scope

    def add(self, values: Iterable[Value]) -> None:
        self._values.extend(values)

    def pick(self, of: ir.Type) -> Value:
        """Prefers recent values."""
        if not self._values or self._dice.chance(0.15):
            return constant(of, self._dice.randint(0, 9))
        ages = range(1, len(self._values) + 1)
        return convert(self._dice.choices(self._values, ages)[0], of)

    def condition(self) -> Value:
        word = integer(64)
        low_bits = emit("arith.andi", self.pick(word), constant(word, 3))
        predicate = integer_attr(self._dice.randrange(_PREDICATES))
        limit = constant(word, self._dice.randint(1, 2))
        return emit("arith.cmpi", low_bits, limit, predicate=predicate)

    def compute(self) -> None:
        """Adds a pure op."""
        of = self._dice.pick(integer(64), ir.IndexType.get())
        operands = self.pick(of), self.pick(of)
        if self._dice.chance(0.15):
            self.add([emit("arith.select", self.condition(), *operands)])
        else:
            self.add([emit(f"arith.{self._dice.choice(_OPERATORS)}", *operands)])

    def act(self) -> None:
        """Adds an op that has an effect or reads memory."""
        self._dice.weighted(
            {self._show_any: 14, self._load: 2, self._call: 1, self._maybe_act: 2}
        )()

    def show(self, word: Value) -> None:
        """Prints an `i64`, or folds it into a buffer that the caller sees."""
        if self._dice.chance(0.6):
            create("vector.print", [word])
        else:
            place = self._place()
            create("memref.store", [mix(emit("memref.load", *place), [word]), *place])

    def sprinkle(self, pure: float, effect: float) -> None:
        """Adds a few ops of each kind, with these probabilities."""
        steps = [self.compute] * self._dice.randint(1, 2) if self._dice.chance(pure) else []
        steps += [self.act] if self._dice.chance(effect) else []
        for step in self._dice.shuffled(steps):
            step()

    def _show_any(self) -> None:
        self.show(self.pick(integer(64)))

    def _load(self) -> None:
        self.add([emit("memref.load", *self._place())])

    def _call(self) -> None:
        helper = self._function.helper()

        def body() -> Values:
            create("vector.print", [number := helper.parameter(integer(64))])
            return [mix(number, [number])]

        helper.define(body)
        self.add(helper.call([self.pick(integer(64))]))

    def _maybe_act(self) -> None:
        when(self.condition(), self.nested().act)

    def _place(self) -> Values:
        """A buffer, and an index that lies in it."""
        if not self._buffers:
            of = ir.MemRefType.get([_BUFFER_SIZE], integer(64))
            self._buffers.append(self._function.parameter(of))
        return [self._buffers[0], ix.rem(self.pick(ir.IndexType.get()), _BUFFER_SIZE)]


def mix(checksum: Value, values: Iterable[Value]) -> Value:
    """Folds `values` into `checksum`, so that their order matters."""
    for value in values:
        scaled = emit("arith.muli", checksum, constant(checksum.type, 31))
        checksum = emit("arith.addi", scaled, convert(value, checksum.type))
    return checksum


def convert(value: Value, to: ir.Type) -> Value:
    """To `index` or `i64`, from either, from a narrower integer, or from the bits of a float."""
    if isinstance(value.type, ir.FloatType):
        value = emit("arith.bitcast", value, to=integer(value.type.width))
    if value.type == to:
        return value
    is_index = ir.IndexType.get() in (value.type, to)
    return emit("arith.index_cast" if is_index else "arith.extsi", value, to=to)
