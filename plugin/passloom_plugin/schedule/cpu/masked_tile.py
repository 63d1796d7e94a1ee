"""A register tile whose lanes may read scattered elements, and may disagree at a branch."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    elements_of,
    emit,
    integer,
    is_contiguous,
    vector_from,
)
from passloom_plugin.core.traversal import (
    ancestors,
    attributes_of,
    blocks_of,
    captured_values,
    clone,
    defining_op,
    ops_of,
)
from passloom_plugin.dialects.facts import SLICE
from passloom_plugin.schedule.cpu.lanes import ACCESSES, COMPLEX_PARTS, Lanes, is_complex
from passloom_plugin.schedule.cpu.tile import RegisterTile
from passloom_plugin.schedule.loops import address_of

ANY_ACCESS = (*ACCESSES, "vector.load", "vector.store")

_WORD = 64


class MaskedTile(RegisterTile):
    """Both sides of a branch run, and a `select` chooses.

    Scalar loads read scattered elements fastest while they hit the cache, so their addresses are
    computed as scalars. A gather instruction wins where they miss, which is what a slice
    with whole coordinates is chosen for.
    """

    def __init__(self, lanes: Lanes, width: int) -> None:
        super().__init__(lanes, width)
        self._as_vectors = True
        self._scalars: dict[Value, Values] = {}
        self._gathers = {op for op in lanes.ops if _reads_far_apart(op, lanes)}
        self._by_lane = _scalar_ops(lanes, self._gathers)

    def _copy(self, op: ir.Operation) -> None:
        if op in self._gathers:
            self._gather(op)
        elif op in self._by_lane and self._fills_words(op):
            self._load_by_words(op)
        elif op in self._by_lane or op in self._lanes.hints:
            self._copy_for_each_lane(op)
        elif op.name == "scf.if" and op.operands[0] in self._lanes.varying:
            self._copy_both_sides(op)
        else:
            super()._copy(op)

    def _gather(self, op: ir.Operation) -> None:
        buffer, index = op.operands
        (vector,), every = self._types(op.result), ir.VectorType.get([self._width], integer(1))
        operands = ix.value(0), *self._spread(index), constant(every, 1), constant(vector, 0)
        source = self._shared.get(buffer, buffer)
        self._per_lane[op.result] = [emit("vector.gather", source, *operands, to=vector)]

    def _fills_words(self, op: ir.Operation) -> bool:
        if op.name != "memref.load" or not self._lanes.has_vector_form(op):
            return False
        of = op.result.type
        return isinstance(of, ir.IntegerType) and of.width < _WORD <= of.width * self._width

    def _load_by_words(self, op: ir.Operation) -> None:
        """Narrow integers are cut from whole words, as loads are what limits such a loop."""
        *buffer, first = (self._shared.get(each, each) for each in op.operands)
        of, self._scalars[op.result] = ir.IntegerType(op.result.type), []
        piece = ir.VectorType.get([_WORD // of.width], of)
        for lane in range(0, self._width, _WORD // of.width):
            at = ix.value(ix.add(first, lane))
            loaded = emit("vector.load", *buffer, at, to=piece, **attributes_of(op))
            # After `vector.bitcast`, LLVM would load them one by one again.
            word = emit("llvm.bitcast", loaded, to=integer(_WORD))
            shifted = ix.values([ix.shift_right(word, bit) for bit in range(0, _WORD, of.width)])
            self._scalars[op.result] += [emit("arith.trunci", each, to=of) for each in shifted]

    def _copy_for_each_lane(self, op: ir.Operation) -> None:
        operands = captured_values(op)
        lanes = zip(*map(self._each_lane, operands), strict=True)
        copies = [clone(op, dict(zip(operands, lane, strict=True))) for lane in lanes]
        for number, result in enumerate(op.results):
            self._scalars[result] = [copy.results[number] for copy in copies]

    def _copy_both_sides(self, op: ir.Operation) -> None:
        sides = []
        for block in blocks_of(op):
            *ops, terminator = ops_of(block)
            for nested in ops:
                self._copy(nested)
            sides.append([part for value in terminator.operands for part in self._spread(value)])
        (mask,) = self._spread(op.operands[0])
        chosen = [self._select(mask, *pair) for pair in zip(*sides, strict=True)]
        self._bind(list(op.results), chosen)

    def _select(self, mask: Value, then: Value, otherwise: Value) -> Value:
        return emit("arith.select", mask, then, otherwise)

    def _each_lane(self, value: Value) -> Values:
        if value in self._scalars:
            return self._scalars[value]
        if value in self._per_lane:
            parts = zip(*map(elements_of, self._per_lane[value]), strict=True)
            if is_complex(value):
                return [emit("complex.create", *pair, to=value.type) for pair in parts]
            return [each for (each,) in parts]
        first, step = self._shared.get(value, value), value in self._lanes.counting
        return ix.values([ix.add(first, lane * step) for lane in range(self._width)])

    def _spread(self, value: Value) -> Values:
        if (scalars := self._scalars.get(value)) is None:
            return super()._spread(value)
        if not is_complex(value):
            return [vector_from(scalars)]
        return [vector_from([emit(name, each) for each in scalars]) for name in COMPLEX_PARTS]


def _reads_far_apart(op: ir.Operation, lanes: Lanes) -> bool:
    """Whether it reads a vector of floats, at coordinates that a slice stores whole."""
    if op.name != "memref.load" or len(op.operands) != 2 or not is_contiguous(op.operands[0]):
        return False
    cast = defining_op(op.operands[1], "arith.index_castui")
    stored = cast and defining_op(cast.operands[0], "memref.load")
    return (
        isinstance(op.result.type, ir.F32Type | ir.F64Type)
        and stored is not None
        and any(SLICE in each.attributes for each in ancestors(op))
        and lanes.is_consecutive(stored)
    )


def _scalar_ops(lanes: Lanes, gathers: set[ir.Operation]) -> set[ir.Operation]:
    """The accesses that have no vector form, and the ops that compute their addresses."""
    ops: set[ir.Operation] = set()
    addresses: set[Value] = set()
    for op in reversed([each for each in lanes.ops if each not in gathers]):
        is_scattered = op.name in ANY_ACCESS and not lanes.has_vector_form(op)
        is_address = not len(op.regions) and addresses.intersection(op.results) - lanes.counting
        if is_scattered or is_address:
            ops.add(op)
            addresses.update(address_of(op) if op.name in ANY_ACCESS else op.operands)
    return ops
