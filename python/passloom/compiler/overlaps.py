"""Finds the memref parameters that a call must not give the same memory.

Loads and stores keep their order, so their buffers may overlap in any way. A buffer that is seen as
a tensor, and the operands of one linalg op or copy, are read and written in an order of our choice.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mlir import ir

from passloom.runtime.signature import Conflict
from passloom_plugin.core.building import Value
from passloom_plugin.core.control_flow import dependents
from passloom_plugin.core.effects import own_effects
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.traversal import body_of, symbol_name
from passloom_plugin.sparse.sparsify.kernel import indexing_maps

_AS_TENSOR = ("bufferization.to_tensor", "bufferization.materialize_in_destination")
_ESCAPES = (
    "builtin.unrealized_conversion_cast",
    "memref.extract_aligned_pointer_as_index",
    "memref.store",
)
"""After these, the buffer may be written under a name that cannot be followed."""

Functions = Mapping[str, ir.Operation]


@dataclass(frozen=True)
class _Use:
    """An operand that may be a certain parameter, or a view of it."""

    op: ir.Operation
    number: int
    is_whole: bool
    """Whether it is the parameter itself."""

    @property
    def is_unordered(self) -> bool:
        return self.op.name == "memref.copy" or indexing_maps(self.op) is not None

    @property
    def writes(self) -> bool:
        op = self.op
        if op.name == "bufferization.to_tensor":
            return "writable" in op.attributes
        effects = own_effects(op)
        changed = (*effects.writes, *effects.frees)
        return effects.unknown or op.name in _ESCAPES or op.operands[self.number] in changed

    def is_in_step_with(self, other: "_Use") -> bool:
        """Whether the op visits each element of both parameters once, and at the same time."""
        if not (self.is_whole and other.is_whole):
            return False
        if (maps := indexing_maps(self.op)) is None:
            return True
        return maps[self.number] == maps[other.number] and maps[self.number].is_permutation


def find_conflicts(entry: ir.Operation, functions: Functions) -> tuple[Conflict, ...]:
    buffers = [each for each in body_of(entry).arguments if is_buffer(each)]
    uses = {each.arg_number: list(_uses(each, True, functions, set())) for each in buffers}
    pairs = itertools.combinations(uses, 2)
    return tuple(filter(None, (_conflict(first, second, uses) for first, second in pairs)))


def _conflict(first: int, second: int, uses: Mapping[int, list[_Use]]) -> Conflict | None:
    both = uses[first] + uses[second]
    if any(use.op.name in _AS_TENSOR for use in both) and any(use.writes for use in both):
        return Conflict(first, second)
    unordered = ([use for use in uses[each] if use.is_unordered] for each in (first, second))
    in_step = [
        one.is_in_step_with(other)
        for one, other in itertools.product(*unordered)
        if one.op == other.op and one.number != other.number and (one.writes or other.writes)
    ]
    return Conflict(first, second, may_be_same=all(in_step)) if in_step else None


def _uses(
    buffer: Value, is_whole: bool, functions: Functions, seen: set[tuple[Value, bool]]
) -> Iterator[_Use]:
    """Through views, control flow and calls."""
    if (buffer, is_whole) in seen:
        return
    seen.add((buffer, is_whole))
    for value in dependents([buffer], is_buffer):
        stays_whole = is_whole and value == buffer
        for use in value.uses:
            op, number = use.owner.operation, use.operand_number
            if op.name == "func.call" and (callee := functions.get(symbol_name(op, "callee"))):
                yield from _uses(body_of(callee).arguments[number], stays_whole, functions, seen)
            else:
                yield _Use(op, number, stays_whole)
