"""Guards an op that would read and write views of one buffer in no fixed order."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, element_type, emit, strided_metadata
from passloom_plugin.core.control import Condition, all_of, any_of
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import body_of, defining_op, is_public, ops_in, ops_of
from passloom_plugin.guards.failures import require
from passloom_plugin.sparse.sparsify.kernel import indexing_maps

_VIEWS = ("subview", "cast", "reinterpret_cast", "collapse_shape", "expand_shape", "transpose")
_MAKERS = ("memref.alloc", "memref.alloca", "memref.get_global", "bufferization.to_buffer")


class GuardOverlaps(Pass, name="loom-guard-overlaps", anchor="builtin.module"):
    """Guard each linalg op or `memref.copy` whose output may overlap another of its operands.

    Only the same view passes, in an element-wise op. Arguments are left to the caller's check.
    """

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root):
            if (maps := indexing_maps(op)) is not None or op.name == "memref.copy":
                with ir.InsertionPoint(op), op.location:
                    _guard(op, maps)


def _guard(op: ir.Operation, maps: list[ir.AffineMap] | None) -> None:
    outputs = len(ops_of(body_of(op))[-1].operands) if len(op.regions) else 1
    ranked = [n for n, each in enumerate(op.operands) if isinstance(each.type, ir.MemRefType)]
    for written in (n for n in ranked if n >= len(op.operands) - outputs):
        for other in ranked[: ranked.index(written)]:
            pair = op.operands[other], op.operands[written]
            in_step = not maps or (maps[other] == maps[written] and maps[other].is_permutation)
            first, second = map(_origin, pair)
            are_apart = first != second and _is_own_memory(first) and _is_own_memory(second)
            if are_apart or (in_step and pair[0] == pair[1]):
                continue
            a, b = (_View.of(each, with_address=first != second) for each in pair)
            message = (
                f"operands {other} and {written} of '{op.name}' overlap, and a GPU would read and "
                "write them in any order: copy one first"
            )
            require(any_of([in_step and _are_same(a, b), _are_disjoint(a, b)]), op, message)


def _origin(buffer: Value) -> Value:
    while view := defining_op(buffer, *(f"memref.{name}" for name in _VIEWS)):
        buffer = view.operands[0]
    return buffer


def _is_own_memory(buffer: Value) -> bool:
    if not isinstance(block := buffer.owner, ir.Block):
        return defining_op(buffer, *_MAKERS) is not None
    owner = block.owner.operation
    return owner.name == "func.func" and is_public(owner) and block == body_of(owner)


@dataclass(frozen=True)
class _View:
    """Distances count bytes."""

    first: Index
    element: int
    sizes: Values
    strides: Values

    @staticmethod
    def of(buffer: Value, with_address: bool) -> "_View":
        _, offset, *extents = strided_metadata(buffer)
        element, rank = padded_bytes(element_type(buffer)), len(extents) // 2
        base = emit("memref.extract_aligned_pointer_as_index", buffer) if with_address else 0
        strides = ix.values([ix.mul(each, element) for each in extents[rank:]])
        return _View(ix.add(base, ix.mul(offset, element)), element, extents[:rank], strides)

    def span(self, period: Value) -> tuple[Index, Index]:
        """Its lowest byte and its length, without the strides that are whole periods."""
        low: Index = self.first
        length: Index = self.element
        for size, stride in zip(self.sizes, self.strides, strict=True):
            repeats = ix.equal(ix.rem(_magnitude(stride), period), 0)
            reach = ix.select(repeats, 0, ix.mul(ix.sub(size, 1), stride))
            low = ix.sub(low, ix.signed_maximum(ix.sub(0, reach), 0))
            length = ix.add(length, _magnitude(reach))
        return low, length


def _are_same(a: _View, b: _View) -> Condition:
    pairs = zip([a.first, *a.strides], [b.first, *b.strides], strict=True)
    return all_of([a.element == b.element, *(ix.equal(*pair) for pair in pairs)])


def _are_disjoint(a: _View, b: _View) -> Condition:
    """Two columns, or the odd and the even elements, are apart within each period of a stride."""
    tests: list[Condition] = [ix.equal(size, 0) for size in (*a.sizes, *b.sizes)]
    endless = ix.value(2**62)
    for period in endless, *(ix.value(ix.maximum(_magnitude(x), 1)) for x in a.strides + b.strides):
        (a_low, a_length), (b_low, b_length) = a.span(period), b.span(period)
        rest = emit("arith.remsi", ix.value(ix.sub(b_low, a_low)), period)
        gap = ix.rem(ix.add(rest, period), period)
        tests.append(all_of([ix.at_most(a_length, gap), ix.at_most(ix.add(gap, b_length), period)]))
    return any_of(tests)


def _magnitude(number: Value) -> Value:
    return ix.signed_maximum(number, ix.sub(0, number))
