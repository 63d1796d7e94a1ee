"""Whether several iterations of a parallel loop can run in lockstep, and how."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value, element_type, is_contiguous
from passloom_plugin.core.control_flow import dependents, receivers
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.loops import For, address_of

# 32 doubles fill eight of the sixteen AVX2 registers, which hides the latency of a fused
# multiply-add. Without vectors, each lane takes a register of its own.
_VECTOR_LANES = 32
_SCALAR_LANES = 4

COMPLEX_PARTS = ("complex.re", "complex.im")


@dataclass(frozen=True)
class Lanes:
    varying: set[Value]
    """The values that differ between iterations."""
    counting: set[Value]
    """Those of them that go up by one from each iteration to the next."""
    as_vectors: bool
    """Whether the lanes of a value fit one vector; otherwise each op is repeated for each lane."""

    @property
    def width(self) -> int:
        if not self.as_vectors:
            return _SCALAR_LANES
        return _VECTOR_LANES // (2 if any(map(is_complex, self.varying)) else 1)

    @staticmethod
    def of(loop: For) -> "Lanes | None":
        """None unless all iterations take the same path, and lockstep would gain something."""
        lanes = Lanes._of(loop) if facts.is_parallel(loop.op) else None
        return lanes if lanes and (lanes.as_vectors or not loop.is_innermost) else None

    @staticmethod
    def of_reduction(loop: For) -> "Lanes | None":
        """None unless `loop` is innermost, and reads all that varies from consecutive addresses."""
        if not loop.is_innermost:
            return None
        may_write = facts.PARALLEL in loop.op.attributes or not ops_in(loop.op, "memref.store")
        is_plain = may_write and ops_in(loop.op, "memref.load") and not ops_in(loop.op, "scf.if")
        lanes = Lanes._of(loop) if is_plain else None
        return lanes if lanes and lanes.as_vectors else None

    @staticmethod
    def _of(loop: For) -> "Lanes | None":
        varying = _varying_values(loop) if loop.step == 1 else None
        if varying is None or not loop.has_only_effects("memref.load", "memref.store"):
            return None
        if any(isinstance(value.type, ir.ShapedType) for value in varying):
            return None
        ops = [op for op in ops_in(loop.op)[1:] if any(each in varying for each in op.operands)]
        counting = {loop.counter}
        for op in ops:
            moving = [operand for operand in op.operands if operand in varying]
            if op.name == "arith.addi" and len(moving) == 1 and moving[0] in counting:
                counting.add(op.result)
        if all(_only_moves_data(op, counting) for op in ops):
            return None  # LLVM turns fills and copies into memset and memcpy.
        as_vectors = all(_has_vector_form(op, varying, counting) for op in ops)
        return Lanes(varying, counting, as_vectors)


def is_complex(value: Value) -> bool:
    return isinstance(value.type, ir.ComplexType)


def is_control(op: ir.Operation) -> bool:
    return op.name.startswith("scf.")


def _varying_values(loop: For) -> set[Value] | None:
    """None if one of them steers the control flow."""
    varying = dependents(list(loop.body.arguments))
    for use in (use for value in varying for use in value.uses):
        op = use.owner.operation
        if is_control(op) and receivers(op, use.operand_number) is None:
            return None
        if len(op.regions) and not is_control(op):
            return None
    return varying


def _only_moves_data(op: ir.Operation, counting: set[Value]) -> bool:
    return op.name.startswith("memref.") or (op.name == "arith.addi" and op.result in counting)


def _has_vector_form(op: ir.Operation, varying: set[Value], counting: set[Value]) -> bool:
    if op.name in ("memref.load", "memref.store"):
        buffer, *indices = address_of(op)
        return (
            [index for index in indices if index in varying] == indices[-1:] != []
            and indices[-1] in counting
            and is_contiguous(buffer)
            and _packs_like_an_array(element_type(buffer))
        )
    if op.name == "math.fpowi":
        return False  # LLVM wants its exponent to be a scalar.
    values = [value for value in (*op.operands, *op.results) if value in varying]
    if op.name in COMPLEX_PARTS or op.name == "complex.create":
        return True
    kinds = ir.IntegerType | ir.IndexType | ir.FloatType
    is_scalar = all(isinstance(v.type, kinds) or (is_control(op) and is_complex(v)) for v in values)
    return is_scalar and op.name.startswith(("arith.", "math.", "scf."))


def _packs_like_an_array(element: ir.Type) -> bool:
    """A vector of `i1` or `i24` is denser in memory than a buffer of them."""
    if isinstance(element, ir.ComplexType):
        return _packs_like_an_array(element.element_type)
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return element.width in (8, 16, 32, 64)
    return isinstance(element, ir.IndexType)
