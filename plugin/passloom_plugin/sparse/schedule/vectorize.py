"""Runs the iterations of a dense parallel loop in lockstep, through any loops inside it."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.conversion import cast
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import after_definition, attributes_of, clone, ops_of
from passloom_plugin.sparse.schedule.lanes import (
    COMPLEX_PARTS,
    Lanes,
    is_complex,
    is_control,
)
from passloom_plugin.sparse.schedule.loops import For, keep_as_scheduled


class Vectorize(Pass, name="loom-vectorize"):
    """Turn dense parallel loops into vectors and register tiles.

    A sparse loop inside such a loop then runs once for a whole tile and carries the tile in
    registers. What is left over takes tiles of half the width, and of half that, down to one.
    Complex arithmetic becomes vectors if `convert-complex-to-standard` has run before.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [tile_loop])


@pattern("scf.for")
def tile_loop(op: ir.OpView) -> Rewrite:
    loop = For(op)
    lanes = Lanes.of(loop)
    if lanes is None:
        return None

    def tile(first: Index, width: int) -> Values:
        _Tile(lanes, width).build(loop, ix.value(first))
        return []

    count = ix.sub(loop.end(), loop.start) if loop.trip_count is None else loop.trip_count
    width = lanes.width
    whole = ix.round_down(count, width)
    done = ix.add(loop.start, whole)
    if ix.known(whole) != 0:
        hints = keep_as_scheduled()
        for_loop(loop.start, done, [], lambda at, _: tile(at, width), step=width, attributes=hints)
    if isinstance(count, int):
        return tile(done, count % width) if count % width else []
    for half in (width >> shift for shift in range(1, width.bit_length())):
        takes = emit("arith.andi", count, ix.value(half))
        branch(ix.less(0, takes), [], lambda: tile(done, half))  # noqa: B023 (called at once)
        done = ix.add(done, takes)
    return []


class _Tile:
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

    def build(self, loop: For, first: Value) -> None:
        if self._as_vectors:
            self._shared[loop.counter] = first
        else:
            lanes = [ix.add(first, lane) for lane in range(self._width)]
            self._per_lane[loop.counter] = ix.values(lanes)
        for op in ops_of(loop.body)[:-1]:
            self._copy(op)

    def _copy(self, op: ir.Operation) -> None:
        if is_control(op):
            self._copy_control(op)
        elif not any(operand in self._lanes.varying for operand in op.operands):
            clone(op, self._shared)
        elif self._as_vectors and op.name.startswith("memref."):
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

    def _copy_access(self, op: ir.Operation) -> None:
        is_load = op.name == "memref.load"
        element, *address = [op.result, *op.operands] if is_load else op.operands
        buffer, *indices = (self._shared.get(operand, operand) for operand in address)
        vector, *imaginary = self._types(element)
        if imaginary:
            buffer, indices = _as_real_parts(buffer, indices)
            vector = ir.VectorType.get([2 * self._width], ir.VectorType(vector).element_type)
        if not is_load:
            parts = self._spread(element)
            stored = emit("vector.interleave", *parts, to=vector) if imaginary else parts[0]
            create("vector.store", [stored, buffer, *indices])
            return
        loaded = emit("vector.load", buffer, *indices, to=vector)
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
