"""Guards the size of an allocation, which would get a small buffer if it wrapped around."""

import math
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit, integer, integer_attr
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern
from passloom_plugin.dialects.runtime import OUT_OF_MEMORY
from passloom_plugin.guards.failures import fail_unless

_ORDERED_LESS = 4  # A predicate of arith.cmpf.
_LARGEST_DESCRIPTOR = 8 * (3 + 2 * 64)


@pattern("memref.alloc")
def guard_allocation(op: ir.OpView) -> Rewrite:
    least = static_bytes(ir.ShapedType(op.result.type))
    if not len(op.operands) and least < 2**63:
        return None
    fits, message = product_fits(least, list(op.operands)), "cannot allocate more than 2**63 bytes"
    fail_unless(fits, op, message, ix.values([-1, -1]), OUT_OF_MEMORY)
    return MODIFIED


def product_fits(first: int, factors: Sequence[Value]) -> Value:
    """Whether the product of these unsigned numbers is below 2**63. In floats it cannot wrap."""
    real = ir.F64Type.get()
    size = constant(real, first)
    for count in factors:
        size = emit("arith.mulf", size, emit("arith.uitofp", ix.cast(count, integer(64)), to=real))
    return emit("arith.cmpf", size, constant(real, 2.0**63), predicate=integer_attr(_ORDERED_LESS))


def static_bytes(buffer: ir.ShapedType) -> int:
    """A dynamic size counts as 1."""
    try:
        element = padded_bytes(buffer.element_type)
    except PassError:  # It holds memrefs or handles.
        element = _LARGEST_DESCRIPTOR
    return element * math.prod(size for size in buffer.shape if not buffer.is_dynamic_size(size))
