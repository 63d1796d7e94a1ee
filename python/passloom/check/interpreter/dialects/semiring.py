"""The body of a linalg op on sparse tensors, where an operand may have no entry.

An absent entry counts as zero, with one exception: it annihilates a product, even against inf or
NaN. The semiring ops tell the two apart, and a sparse result stores nothing for an absent value.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from passloom.check.interpreter.code import Block, Name, Op, Region
from passloom.check.interpreter.elementwise import FUNCTIONS
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, not_covered, rule
from passloom.check.interpreter.poison import defined


class Missing(enum.Enum):
    ABSENT = enum.auto()


ABSENT = Missing.ABSENT

_SUMS = {"arith.addf", "arith.addi", "arith.ori", "arith.xori", "arith.maxui", "complex.add"}
_DIFFERENCES = {"arith.subf", "arith.subi", "complex.sub"}
_PRODUCTS = {"arith.mulf", "arith.muli", "arith.andi", "arith.minui", "complex.mul"}
_SCALINGS = {"arith.shli", "arith.shrsi", "arith.shrui", "arith.divsi", "arith.divui"}


class BodyEvaluator:
    """Evaluates blocks on values that may be `ABSENT`. The frame holds a zero for each of those."""

    def __init__(self, frame: Frame, op: Op) -> None:
        block, maps = op.regions[0][0], op.attributes["indexing_maps"]
        input_count = len(maps) - len(block.ops[-1].operands)
        self.frame = frame
        self.accumulators = [
            name
            for name, subscripts in zip(
                block.arguments[input_count:], maps[input_count:], strict=False
            )
            if len(set(subscripts.plain) - {None}) < subscripts.input_count
        ]
        """The elements of those results that the op reduces into."""
        self._absent: set[Name] = set()

    def evaluate(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        self.frame.machine.spend(len(block.ops))
        for name, argument in zip(block.arguments, arguments, strict=False):
            self._bind(name, argument)
        for op in block.ops[:-1]:
            if semiring := _SEMIRING.get(op.name):
                self._bind(op.results[0], semiring(self, op, *map(self._value, op.operands)))
            elif op.name == "scf.if" and op.results:
                self._choose(op)
            elif self._absent.isdisjoint(op.operands) or op.name not in FUNCTIONS:
                self.compute(op)
            else:
                self._with_absent_operand(op)
        return list(map(self._value, block.ops[-1].operands))

    def branch(self, region: Region, *arguments: Any) -> Any:
        """An empty region of a semiring op gives no entry."""
        return self.evaluate(region[0], arguments)[0] if region else ABSENT

    def compute(self, op: Op) -> None:
        self.frame.execute([op])
        self._absent.difference_update(op.results)

    def _choose(self, op: Op) -> None:
        """A result of `scf.if` is absent where that of `arith.select` would be."""
        (condition,), (then, otherwise) = op.operands, (region[0] for region in op.regions)
        arms = [then, otherwise] if defined(self.frame.values[condition]) else [otherwise, then]
        values = self.evaluate(arms[0], [])
        deciding = arms[:1] if condition in self._absent else arms
        is_known = len(deciding) == 1 or self._try(arms[1])
        for number, (result, value) in enumerate(zip(op.results, values, strict=True)):
            names = [each.ops[-1].operands[number] for each in deciding]
            meets_absence = not self._absent.isdisjoint([condition, *names])
            if is_known and meets_absence and all(map(self._is_known_zero, names)):
                value = ABSENT
            elif value is ABSENT and names[0] not in self.accumulators:
                value = result.type.zero
            self._bind(result, value)

    def _try(self, block: Block) -> bool:
        """Evaluates a branch that was not taken, unless it has effects or faults."""
        try:
            return has_no_effects(block) and bool(self.evaluate(block, []))
        except UndefinedBehaviourError:
            return False

    def _is_known_zero(self, name: Name) -> bool:
        is_absent = name in self._absent and name not in self.accumulators
        return is_absent or (name.constant is not None and self.frame.values[name] == 0)

    def _with_absent_operand(self, op: Op) -> None:
        operands, result = list(map(self._value, op.operands)), op.results[0]
        is_absent = [each is ABSENT for each in operands]
        if op.name in _PRODUCTS:
            self._bind(result, ABSENT)
        elif op.name in _SUMS or (op.name in _DIFFERENCES and is_absent[1]):
            self._bind(result, operands[1] if is_absent[0] else operands[0])
        elif op.name == "math.fma" and any(is_absent[:2]):
            self._bind(result, operands[2])
        else:
            self.compute(op)
            if self._stays_zero(op, is_absent):
                for each in op.results:
                    self._bind(each, ABSENT)

    def _stays_zero(self, op: Op, is_absent: list[bool]) -> bool:
        """Whether the op has given zero, and would for any values of the tensors."""
        values = self.frame.values
        if op.name in _SCALINGS:
            return is_absent[0]
        zeros = self._absent.difference(self.accumulators)
        known = [name in zeros or name.constant is not None for name in op.operands]
        if op.name == "arith.select":
            arms = op.operands[2:] if is_absent[0] else op.operands[1:]
            return all(known[-len(arms) :]) and all(values[name] == 0 for name in arms)
        return all(known) and all(values[name] == 0 for name in op.results)

    def _bind(self, name: Name, value: Any) -> None:
        if value is ABSENT:
            self._absent.add(name)
            self.frame.values[name] = name.type.zero
        else:
            self._absent.discard(name)
            self.frame.values[name] = value

    def _value(self, name: Name) -> Any:
        return ABSENT if name in self._absent else self.frame.values[name]


def unary(body: BodyEvaluator, op: Op, value: Any) -> Any:
    present, absent = op.regions
    return body.branch(absent) if value is ABSENT else body.branch(present, value)


def binary(body: BodyEvaluator, op: Op, left: Any, right: Any) -> Any:
    overlap, only_left, only_right = op.regions
    if left is ABSENT and right is ABSENT:
        return ABSENT
    if right is ABSENT:
        return left if "left_identity" in op.attributes else body.branch(only_left, left)
    if left is ABSENT:
        return right if "right_identity" in op.attributes else body.branch(only_right, right)
    return body.branch(overlap, left, right)


def reduce(body: BodyEvaluator, op: Op, left: Any, right: Any, identity: Any) -> Any:
    """A result that has no entry yet starts from the identity."""
    if left is ABSENT and right is ABSENT:
        return ABSENT
    left, right = (
        identity if value is ABSENT and name in body.accumulators else value
        for name, value in zip(op.operands, (left, right), strict=False)
    )
    if left is ABSENT or right is ABSENT:
        return right if left is ABSENT else left
    return body.branch(op.regions[0], left, right)


def select(body: BodyEvaluator, op: Op, value: Any) -> Any:
    if value is ABSENT:
        return ABSENT
    keeps = body.branch(op.regions[0], value)
    return ABSENT if keeps is ABSENT or not keeps else value


_SEMIRING: dict[str, Callable[..., Any]] = {
    f"sparse_tensor.{each.__name__}": each for each in (unary, binary, reduce, select)
}
SEMIRING_OPS = frozenset(_SEMIRING)
_WITHOUT_EFFECTS = {"arith.constant", "complex.constant", "linalg.index", "scf.if", *SEMIRING_OPS}


def has_no_effects(block: Block) -> bool:
    return all(
        (op.name in FUNCTIONS or op.name in _WITHOUT_EFFECTS)
        and all(has_no_effects(region[0]) for region in op.regions if region)
        for op in block.ops[:-1]
    )


rule(*SEMIRING_OPS)(not_covered("it has a meaning only directly in the body of a linalg op"))
