"""Runs the iterations of a dense parallel loop in lockstep, through any loops inside it."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import attributes_of, clone, ops_of
from passloom_plugin.sparse.schedule.lanes import Lanes, is_control, receivers
from passloom_plugin.sparse.schedule.loops import For, keep_as_scheduled


class Vectorize(Pass, name="loom-vectorize"):
    """Turn dense parallel loops into vectors and register tiles.

    A sparse loop inside such a loop then runs once for a whole tile and carries the tile in
    registers. What is left over takes tiles of half the width, and of half that, down to one.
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

    A varying value becomes one vector, or else a list with a value for each lane. In vector form a
    counting value stays a scalar, its first lane, until something other than an address needs it.
    """

    def __init__(self, lanes: Lanes, width: int) -> None:
        self._lanes = lanes
        self._width = width
        self._as_vectors = lanes.as_vectors and width > 1
        self._copies = 1 if self._as_vectors else width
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
        else:
            types = [self._types(result)[0] for result in op.results]
            copies = [
                create(op.name, operands, types, regions=0, **attributes_of(op))
                for operands in zip(*map(self._spread, op.operands), strict=True)
            ]
            for number, result in enumerate(op.results):
                self._per_lane[result] = [copy.results[number] for copy in copies]

    def _copy_access(self, op: ir.Operation) -> None:
        operands = [self._shared.get(operand, operand) for operand in op.operands]
        if op.name == "memref.load":
            (vector,) = self._types(op.result)
            self._per_lane[op.result] = [emit("vector.load", *operands, to=vector)]
        else:
            create("vector.store", [*self._spread(op.operands[0]), *operands[1:]])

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
                self._per_lane[value] = [next(remaining) for _ in range(self._copies)]
            else:
                self._shared[value] = next(remaining)

    def _types(self, value: Value) -> list[ir.Type]:
        if value not in self._lanes.varying:
            return [value.type]
        return [self._vector(value)] if self._as_vectors else [value.type] * self._copies

    def _vector(self, value: Value) -> ir.Type:
        return ir.VectorType.get([self._width], value.type)

    def _spread(self, value: Value) -> Values:
        """`value` in the form of a varying one."""
        if value in self._per_lane:
            return self._per_lane[value]
        scalar = self._shared.get(value, value)
        if not self._as_vectors:
            return [scalar] * self._copies
        vector = emit("vector.broadcast", scalar, to=self._vector(value))
        if value in self._lanes.counting:
            vector = emit("arith.addi", vector, emit("vector.step", to=vector.type))
        return [vector]
