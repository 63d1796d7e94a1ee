"""Whether several iterations of a parallel loop can run in lockstep, and how."""

import functools
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, element_type, is_contiguous
from passloom_plugin.core.control_flow import dependents, receivers
from passloom_plugin.core.traversal import ops_in, users
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.loops import PREFETCH, For, address_of, effect_in

# 32 doubles fill eight of the sixteen AVX2 registers, which hides the latency of a fused
# multiply-add. Without vectors, each lane takes a register of its own.
_VECTOR_LANES = 32
_SCALAR_LANES = 4

ACCESSES = ("memref.load", "memref.store")
COMPLEX_PARTS = ("complex.re", "complex.im")


@dataclass(frozen=True)
class Lanes:
    varying: set[Value]
    """The values that differ between iterations."""
    counting: set[Value]
    """Those of them that go up by one from each iteration to the next."""
    hints: set[ir.Operation]
    """The prefetches that vary, and the ops that only they need. They need no vector form."""
    ops: list[ir.Operation]
    """The other ops that have a varying operand."""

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
        lanes = Lanes._of(loop) if may_write and ops_in(loop.op, "memref.load") else None
        is_plain = lanes and lanes.as_vectors and lanes.hints.issuperset(ops_in(loop.op, "scf.if"))
        return lanes if is_plain else None

    @staticmethod
    def _of(loop: For) -> "Lanes | None":
        if loop.step != 1 or effect_in(loop.op, *ACCESSES):
            return None
        lanes = Lanes.regardless(loop)
        if any(map(lanes.is_steered, lanes.ops)) or lanes.only_moves_data:
            return None
        return None if any(isinstance(v.type, ir.ShapedType) for v in lanes.varying) else lanes

    @staticmethod
    def regardless(loop: For, multiple: int | None = None) -> "Lanes":
        """The lanes that `loop` would have, whether or not they can run in lockstep.

        If they are `multiple` lanes and begin at such a multiple, they share their quotient by it.
        """

        def divided(name: str) -> set[Value]:
            ops = (op for op in users(loop.counter) if op.name == name and multiple)
            return {op.result for op in ops if ix.known(op.operands[1]) == multiple}

        shared, counting = divided("arith.divui"), {loop.counter, *divided("arith.remui")}
        varying = dependents(list(loop.body.arguments), lambda value: value not in shared)
        branches = ops_in(loop.op, "scf.if") if multiple else []
        while diverging := [op for op in branches if op.operands[0] in varying]:
            varying |= dependents([result for op in diverging for result in op.results])
            branches = [op for op in branches if op not in diverging]
        ops = [op for op in ops_in(loop.op)[1:] if any(each in varying for each in op.operands)]
        ops = [op for op in ops if shared.isdisjoint(op.results)]
        for op in ops:
            moving = [operand for operand in op.operands if operand in varying]
            if op.name == "arith.addi" and len(moving) == 1 and moving[0] in counting:
                counting.add(op.result)
        hints: set[ir.Operation] = set()
        for op in reversed(ops):
            readers = {user for result in op.results for user in users(result)}
            serves_prefetches = readers <= hints if readers else ops_in(op, PREFETCH)
            if serves_prefetches and not effect_in(op, "memref.load"):
                hints.update(ops_in(op))
        return Lanes(varying, counting, hints, [op for op in ops if op not in hints])

    @functools.cached_property
    def as_vectors(self) -> bool:
        """Whether the lanes of a value fit one vector; otherwise each op is repeated for each."""
        return all(map(self.has_vector_form, self.ops))

    @property
    def only_moves_data(self) -> bool:
        """LLVM turns fills and copies into memset and memcpy."""
        return all(
            op.name.startswith("memref.")
            or (op.name == "arith.addi" and op.result in self.counting)
            for op in self.ops
        )

    def is_steered(self, op: ir.Operation) -> bool:
        """Whether the lanes may take different paths at `op`."""
        if not is_control(op):
            return len(op.regions) > 0
        numbers = (number for number, each in enumerate(op.operands) if each in self.varying)
        return any(receivers(op, number) is None for number in numbers)

    def is_consecutive(self, access: ir.Operation) -> bool:
        buffer, *indices = address_of(access)
        return (
            [index for index in indices if index in self.varying] == indices[-1:] != []
            and indices[-1] in self.counting
            and is_contiguous(buffer)
        )

    def has_vector_form(self, op: ir.Operation) -> bool:
        if op.name in ACCESSES:
            return self.is_consecutive(op) and _packs_like_an_array(element_type(address_of(op)[0]))
        if op.name == "math.fpowi":
            return False  # LLVM wants its exponent to be a scalar.
        values = [value for value in (*op.operands, *op.results) if value in self.varying]
        if op.name in COMPLEX_PARTS or op.name == "complex.create":
            return True
        kinds = ir.IntegerType | ir.IndexType | ir.FloatType
        is_scalar = all(
            isinstance(v.type, kinds) or (is_control(op) and is_complex(v)) for v in values
        )
        return is_scalar and op.name.startswith(("arith.", "math.", "scf."))


def is_complex(value: Value) -> bool:
    return isinstance(value.type, ir.ComplexType)


def is_control(op: ir.Operation) -> bool:
    return op.name.startswith("scf.")


def _packs_like_an_array(element: ir.Type) -> bool:
    """A vector of `i1` or `i24` is denser in memory than a buffer of them."""
    if isinstance(element, ir.ComplexType):
        return _packs_like_an_array(element.element_type)
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return element.width in (8, 16, 32, 64)
    return isinstance(element, ir.IndexType)
