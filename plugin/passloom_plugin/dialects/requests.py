"""What a linalg op may ask of its schedule. A request is honoured, or is an error."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import AnyOp

ORDER = "loom.order"
"""The numbers of the op's loops, outermost first."""

TILE_SIZES = "loom.tile_sizes"
"""A size for each loop, where 0 leaves it whole. The loops over tiles go outside all others."""

THREAD_LOOP = "loom.thread_loop"
"""The number of the loop that threads share. If it is tiled, they share its tiles."""

REQUESTS = (ORDER, TILE_SIZES, THREAD_LOOP)


@dataclass(frozen=True)
class Request:
    order: tuple[int, ...] = ()
    tile_sizes: Mapping[int, int] = field(default_factory=dict)
    """Of the loops that are tiled."""
    thread_loop: int | None = None

    @staticmethod
    def of(op: AnyOp, loop_count: int) -> "Request":
        if unknown := [name for name in requests_on(op) if name not in REQUESTS]:
            raise PassError(op, f"unknown request '{unknown[0]}': expected {', '.join(REQUESTS)}")
        order, sizes = (_list_in(op, name, loop_count) for name in (ORDER, TILE_SIZES))
        if len(set(order).intersection(range(loop_count))) < len(order):
            raise _malformed(op, ORDER, f"name each loop from 0 to {loop_count - 1} once")
        if not all(0 <= size < 2**63 for size in sizes):
            raise _malformed(op, TILE_SIZES, "hold sizes from 0 to 2^63 - 1")
        shared = _integer(op.attributes[THREAD_LOOP]) if THREAD_LOOP in op.attributes else None
        if THREAD_LOOP in op.attributes and shared not in range(loop_count):
            raise _malformed(op, THREAD_LOOP, f"be the number of a loop, below {loop_count}")
        return Request(order, {loop: size for loop, size in enumerate(sizes) if size}, shared)


def requests_on(op: AnyOp) -> list[str]:
    """On a linalg op, any `loom.` attribute counts, so that a misspelt one is not overlooked."""
    if op.operation.name.startswith("linalg."):
        return [name for name in op.attributes if name.startswith("loom.")]
    return [name for name in REQUESTS if name in op.attributes]


def refusal(at: AnyOp | None, request: str, reason: str) -> PassError:
    return PassError(at, f"cannot honour {request}: {reason}")


def refuse_requests(op: AnyOp, reason: str) -> None:
    if names := requests_on(op):
        raise refusal(op, " or ".join(names), reason)


def _list_in(op: AnyOp, name: str, length: int) -> tuple[int, ...]:
    if name not in op.attributes:
        return ()
    given, kinds = op.attributes[name], (ir.ArrayAttr, ir.DenseI64ArrayAttr, ir.DenseI32ArrayAttr)
    numbers = [_integer(each) for each in given] if isinstance(given, kinds) else [None]
    if None in numbers or len(numbers) != length:
        raise _malformed(op, name, f"be a list of {length} integers, one for each loop")
    return tuple(number for number in numbers if number is not None)


def _integer(given: ir.Attribute | int) -> int | None:
    if isinstance(given, ir.IntegerAttr):
        # The bindings abort on a number that needs more than 64 bits.
        is_wide = isinstance(given.type, ir.IntegerType) and given.type.width > 64
        return None if is_wide else given.value
    return given if isinstance(given, int) else None


def _malformed(op: AnyOp, name: str, rule: str) -> PassError:
    return PassError(op, f"{name} must {rule}, but is {op.attributes[name]}")
