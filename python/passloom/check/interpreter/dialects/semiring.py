"""The body of a linalg op on sparse tensors, where an operand may have no entry.

An absent entry counts as zero, with one exception: it annihilates a product, even against inf or
NaN. The semiring ops tell the two apart, and a sparse result stores nothing for an absent value.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from passloom.check.interpreter.code import Block, Name, Op, Region
from passloom.check.interpreter.elementwise import FUNCTIONS
from passloom.check.interpreter.machine import Frame, not_covered, rule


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
            if len(subscripts.results) < subscripts.input_count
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

rule(*SEMIRING_OPS)(not_covered("it has a meaning only directly in the body of a linalg op"))
