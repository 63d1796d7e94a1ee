"""Copies a loop's body so that it does several iterations at once."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, element_bytes, emit
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.traversal import (
    after_definition,
    attributes_of,
    captured_values,
    clone,
    ops_of,
)
from passloom_plugin.dialects.facts import REDUCE, keep_as_scheduled
from passloom_plugin.schedule.cpu.lanes import (
    COMPLEX_PARTS,
    Lanes,
    is_complex,
    is_control,
)
from passloom_plugin.schedule.loops import LINE_BYTES, PREFETCH, For


class RegisterTile:
    """One copy of a loop's body that does the work of `width` iterations.

    A varying value becomes one vector (two, for the parts of a complex value), or else one scalar
    for each lane. In vector form a counting value stays a scalar, its first lane, until something
    other than an address needs it.
    """

    def __init__(self, lanes: Lanes, width: int) -> None:
        self._lanes = lanes
        self._width = width
        self._as_vectors = lanes.as_vectors and width > 1
        self._shared: dict[Value, Value] = {}
        self._per_lane: dict[Value, Values] = {}

    def build(self, loop: For, first: Value, carried: Values | None = None) -> Values:
        """`carried` and the result are in the form of varying values."""
        self._bind(list(loop.body.arguments)[1:], carried or [])
        if self._as_vectors:
            self._shared[loop.counter] = first
        else:
            lanes = [ix.add(first, lane) for lane in range(self._width)]
            self._per_lane[loop.counter] = ix.values(lanes)
        *ops, terminator = ops_of(loop.body)
        for op in ops:
            self._copy(op)
        return [part for value in terminator.operands for part in self._spread(value)]

    def _copy(self, op: ir.Operation) -> None:
        if op in self._lanes.hints:
            self._copy_hint(op)
        elif is_control(op):
            self._copy_control(op)
        elif self._lanes.varying.isdisjoint([*op.results] or op.operands):
            clone(op, self._shared)
        elif self._as_vectors and op.name.startswith("memref."):
            with op.location:  # A guard that fails names it.
                self._copy_access(op)
        elif self._as_vectors and op.results[0] in self._lanes.counting:
            clone(op, self._shared)
        elif self._as_vectors and op.name in COMPLEX_PARTS:
            part = COMPLEX_PARTS.index(op.name)
            self._per_lane[op.result] = [self._spread(op.operands[0])[part]]
        elif self._as_vectors and op.name == "complex.create":
            self._per_lane[op.result] = [self._spread(part)[0] for part in op.operands]
        else:
            types = [self._types(result)[0] for result in op.results]
            copies = [
                create(op.name, operands, types, regions=0, **attributes_of(op))
                for operands in zip(*map(self._spread, op.operands), strict=True)
            ]
            for number, result in enumerate(op.results):
                self._per_lane[result] = [copy.results[number] for copy in copies]

    def _copy_hint(self, op: ir.Operation) -> None:
        """Of a vector, only the first lane runs it. It also prefetches the other lanes' lines."""
        inputs = captured_values(op)
        if not self._as_vectors:
            lanes = zip(*map(self._spread, inputs), strict=True)
            copies = [clone(op, dict(zip(inputs, lane, strict=True))) for lane in lanes]
            for number, result in enumerate(op.results):
                self._per_lane[result] = [copy.results[number] for copy in copies]
            return
        first = {each: self._first_lane(each) for each in inputs}
        self._shared.update(zip(op.results, clone(op, first).results, strict=True))
        if op.name == PREFETCH and (last := list(op.operands)[-1]) in self._lanes.counting:
            step = max(LINE_BYTES // element_bytes(op.operands[0]), 1)
            for offset in range(step, self._width, step):
                clone(op, first | {last: ix.value(ix.add(first[last], offset))})

    def _first_lane(self, value: Value) -> Value:
        if value not in self._per_lane:
            return self._shared.get(value, value)
        first = ir.DenseI64ArrayAttr.get([0])
        parts = [
            emit("vector.extract", each, static_position=first) for each in self._per_lane[value]
        ]
        return emit("complex.create", *parts, to=value.type) if is_complex(value) else parts[0]

    def _copy_access(self, op: ir.Operation) -> None:
        is_load = op.name == "memref.load"
        element, *address = [op.result, *op.operands] if is_load else op.operands
        buffer, *indices = (self._shared.get(operand, operand) for operand in address)
        vector, *imaginary = self._vector_types(element)  # What is stored need not vary.
        marks = {name: each for name, each in attributes_of(op).items() if name.startswith("loom.")}
        if imaginary:
            buffer, indices = _as_real_parts(buffer, indices)
            vector = ir.VectorType.get([2 * self._width], ir.VectorType(vector).element_type)
        if not is_load:
            parts = self._spread(element)
            stored = emit("vector.interleave", *parts, to=vector) if imaginary else parts[0]
            create("vector.store", [stored, buffer, *indices], regions=0, **marks)
            return
        loaded = emit("vector.load", buffer, *indices, to=vector, **marks)
        self._per_lane[element] = (
            list(create("vector.deinterleave", [loaded], imaginary * 2).results)
            if imaginary
            else [loaded]
        )

    def _copy_control(self, op: ir.Operation) -> None:
        operands: Values = []
        for number, operand in enumerate(op.operands):
            varies = any(value in self._lanes.varying for value in receivers(op, number) or ())
            operands += self._spread(operand) if varies else [self._shared.get(operand, operand)]
        types = [each for result in op.results for each in self._types(result)]
        attributes = attributes_of(op)
        if op.name == "scf.for" and For(op).trip_count is None and self._width > 1:
            attributes |= keep_as_scheduled()
        if len(types) > len(op.results) and self._as_vectors:  # Complex values, in parts.
            attributes.pop(REDUCE, None)
        copy = create(op.name, operands, types, regions=len(op.regions), **attributes)
        for region, new_region in zip(op.regions, copy.regions, strict=True):
            for block in region.blocks:
                arguments: Values = list(block.arguments)
                new_block = new_region.blocks.append(
                    *(each for argument in arguments for each in self._types(argument))
                )
                self._bind(arguments, list(new_block.arguments))
                with ir.InsertionPoint(new_block):
                    for nested in ops_of(block):
                        self._copy(nested)
        self._bind(list(op.results), list(copy.results))

    def _bind(self, old: Values, new: Values) -> None:
        remaining = iter(new)
        for value in old:
            if value in self._lanes.varying:
                self._per_lane[value] = [next(remaining) for _ in self._types(value)]
            else:
                self._shared[value] = next(remaining)

    def _types(self, value: Value) -> list[ir.Type]:
        if value not in self._lanes.varying:
            return [value.type]
        if not self._as_vectors:
            return [value.type] * self._width
        return self._vector_types(value)

    def _vector_types(self, value: Value) -> list[ir.Type]:
        if isinstance(value.type, ir.ComplexType):
            return [ir.VectorType.get([self._width], value.type.element_type)] * 2
        return [ir.VectorType.get([self._width], value.type)]

    def _spread(self, value: Value) -> Values:
        """`value` in the form of a varying one."""
        if value in self._per_lane:
            return self._per_lane[value]
        scalar = self._shared.get(value, value)
        if not self._as_vectors:
            return [scalar] * self._width
        parts = [emit(name, scalar) for name in COMPLEX_PARTS] if is_complex(scalar) else [scalar]
        vector = ir.VectorType.get([self._width], parts[0].type)
        vectors = [emit("vector.broadcast", part, to=vector) for part in parts]
        if value in self._lanes.counting:
            return [emit("arith.addi", vectors[0], emit("vector.step", to=vector))]
        return vectors


def _as_real_parts(buffer: Value, indices: Values) -> tuple[Value, Values]:
    """The same address in a buffer of floats, as MLIR has no vectors of complex numbers.

    The cast disappears in LLVM, where both buffers have the same descriptor.
    """
    memory = ir.MemRefType(buffer.type)
    parts = ir.MemRefType.get(memory.shape, ir.ComplexType(memory.element_type).element_type)
    with after_definition(buffer):
        (floats,) = cast([buffer], [parts])
    return floats, ix.values([ix.mul(index, 2) for index in indices])
