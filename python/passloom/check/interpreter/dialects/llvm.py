"""What the passes emit of the llvm dialect before the rest is lowered: structs, and intrinsics."""

import math
from dataclasses import dataclass
from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.elementwise import elementwise
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.reinterpreting import from_bytes, to_bytes
from passloom.check.interpreter.scalars import Float, Integer, boolean
from passloom.check.interpreter.symbols import copysign, is_nan
from passloom.check.interpreter.types import Opaque

Path = tuple[int, ...]


@dataclass(frozen=True)
class Aggregate:
    blank: Poison | None
    """What the members hold that were never set."""
    members: dict[Path, Any]

    def get(self, path: Path) -> Any:
        return self.members.get(path, self.blank)

    def part(self, path: Path) -> "Aggregate":
        members = self.members.items()
        return Aggregate(
            self.blank, {at[len(path) :]: each for at, each in members if _is_under(at, path)}
        )

    def set(self, path: Path, value: Any) -> "Aggregate":
        kept = {at: each for at, each in self.members.items() if not _is_under(at, path)}
        new = value.members if isinstance(value, Aggregate) else {(): value}
        return Aggregate(self.blank, kept | {(*path, *at): each for at, each in new.items()})


def _is_under(member: Path, path: Path) -> bool:
    return member[: len(path)] == path


def _is_aggregate(op: Op) -> bool:
    return isinstance(op.type, Opaque) and op.type.spelling.startswith(
        ("!llvm.struct", "!llvm.array")
    )


@rule("llvm.mlir.poison", "llvm.mlir.undef")
def poison(frame: Frame, op: Op) -> Any:
    value = Poison(op, "a value that was never set")
    return Aggregate(value, {}) if _is_aggregate(op) else value


@rule("llvm.mlir.constant")
def constant(frame: Frame, op: Op) -> Any:
    if not isinstance(op.type, Integer | Float):
        raise NotCoveredError("the only llvm constants are numbers")
    return op.type.fit(op.attributes["value"])


@rule("llvm.insertvalue", takes_poison=True)
def insertvalue(frame: Frame, op: Op, aggregate: Any, value: Any) -> Aggregate:
    whole: Aggregate = Aggregate(aggregate, {}) if type(aggregate) is Poison else aggregate
    return whole.set(tuple(op.attributes["position"]), value)


@rule("llvm.extractvalue", takes_poison=True)
def extractvalue(frame: Frame, op: Op, aggregate: Any) -> Any:
    if type(aggregate) is Poison:
        return aggregate
    path = tuple(op.attributes["position"])
    return aggregate.part(path) if _is_aggregate(op) else aggregate.get(path)


@elementwise("llvm.intr.maximum", "llvm.intr.minimum")
def extremum(op: Op, left: float, right: float) -> Any:
    return arith.combine(op.name.removeprefix("llvm.intr.") + "f", op, op.type, left, right)


@elementwise("llvm.intr.is.fpclass")
def is_fpclass(op: Op, value: float) -> int:
    """The mask has two bits for NaN, then one for each class from -inf up to +inf."""
    if is_nan(value):
        return boolean(op.attributes["bit"] & 0b11)
    thresholds = math.ulp(0), op.operands[0].type.smallest_normal, math.inf
    size = sum(abs(value) >= each for each in thresholds)  # Zero, subnormal, normal or infinite.
    return boolean(op.attributes["bit"] >> (5 - size if copysign(1.0, value) < 0 else 6 + size) & 1)


@rule("llvm.intr.expect", takes_poison=True)
def expect(frame: Frame, op: Op, value: Any, _: Any) -> Any:
    return value


@rule("llvm.bitcast")
def bitcast(frame: Frame, op: Op, value: Any) -> Any:
    return from_bytes(op.type, to_bytes(op.operands[0].type, [value]))
