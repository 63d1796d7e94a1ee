"""What all dialects share: ops that only declare or yield, casts, and the ub dialect."""

from typing import Any

from passloom.check.interpreter.arrays import filled
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.sparse_buffers import from_fields, to_fields
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.scalars import Integer
from passloom.check.interpreter.types import (
    Opaque,
    Specifier,
    TensorType,
    TileType,
    Vector,
    is_sparse,
)


@rule("builtin.module", "func.func", "memref.global", "gpu.module", "gpu.func")
def declaration(frame: Frame, op: Op) -> None:
    """Other ops find it by its name."""


@rule(
    *("func.return", "scf.yield", "scf.condition", "scf.reduce.return", "affine.yield"),
    *("linalg.yield", "tensor.yield", "sparse_tensor.yield", "memref.atomic_yield"),
    *("memref.alloca_scope.return", "gpu.yield", "gpu.return", "gpu.terminator"),
    takes_poison=True,
)
def yield_(frame: Frame, op: Op, *values: Any) -> list[Any]:
    return list(values)


@rule("builtin.unrealized_conversion_cast", takes_poison=True)
def cast(frame: Frame, op: Op, *values: Any) -> Any:
    """Only the casts have a meaning that the sparse passes leave for the next pass to remove."""
    match [name.type for name in op.operands], [name.type for name in op.results]:
        case sources, targets if sources == targets:
            return list(values)
        case [*_, Specifier()], [TensorType() as target] if is_sparse(target):
            return from_fields(target, values[:-1], values[-1])
        case [TensorType() as source], [*_, Specifier()] if is_sparse(source):
            return to_fields(op, values[0])
        case ([Specifier()], [Opaque() as other]) | ([Opaque() as other], [Specifier()]) if (
            other.spelling.startswith("!llvm.struct")
        ):
            return values[0]
        case [Integer() as source], [Integer() as target] if source.width == target.width:
            return values[0]
    raise NotCoveredError("this cast has no meaning until a pass removes it")


@rule("ub.poison")
def poison(frame: Frame, op: Op, what: str = "poison") -> Any:
    value = Poison(op, what)
    return filled(op.type.sizes(), value) if isinstance(op.type, Vector | TileType) else value


@rule("ub.unreachable")
def unreachable(frame: Frame, op: Op) -> None:
    raise UndefinedBehaviourError("it was reached")
