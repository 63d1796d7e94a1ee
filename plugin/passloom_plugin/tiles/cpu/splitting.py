"""Splits a loop over the members of a group at the ops where they must all meet.

The members are the threads of a subgroup, or the subgroups of a block. Between two collective ops,
each member runs in turn. Control flow around a collective op moves out of the loop, with an
assertion that all members agree on it. What a member needs later waits in a buffer.
"""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    emit,
    integer,
    strided_metadata,
)
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control import all_of, for_each, require
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import (
    attributes_of,
    body_of,
    captured_values,
    clone,
    defining_op,
    ops_in,
    ops_of,
    users,
)
from passloom_plugin.tiles.cpu.memory import scratch
from passloom_plugin.tiles.cpu.uniformity import CONTROL_FLOW, Uniformity

STANDS_FOR = "loom.stands_for"
"""On a collective op that we made, the name of the user's op, for messages."""

_Copies = MutableMapping[Value, Value]


@dataclass(frozen=True)
class ThreadGroup:
    name: str
    capacity: int
    """A bound on the numbers of its members."""
    is_collective: Callable[[ir.Operation], bool]


def split_loop(loop: ir.Operation, group: ThreadGroup) -> None:
    uniformity = Uniformity(loop, group.is_collective)
    if not uniformity.meetings:
        return
    for op in [op for op in uniformity.meetings if op.name == "scf.for"]:
        if not uniformity.varying.isdisjoint(list(op.operands)[:3]):
            _count_from_zero(op)
    with ir.InsertionPoint(loop):
        _Splitter(loop, group).copy_block(body_of(loop))
    loop.erase()


def _count_from_zero(loop: ir.Operation) -> None:
    """Members may start from different numbers, as long as they make equally many trips."""
    start, stop, step = list(loop.operands)[:3]
    larger = "arith.maxui" if "unsignedCmp" in loop.attributes else "arith.maxsi"
    with ir.InsertionPoint(loop), loop.location:
        trips = emit("arith.ceildivui", emit("arith.subi", emit(larger, start, stop), start), step)
        for number, bound in enumerate([constant(start.type, 0), trips, constant(start.type, 1)]):
            loop.operands[number] = bound
    trip = body_of(loop).arguments[0]
    with ir.InsertionPoint.at_block_begin(body_of(loop)), loop.location:
        distance = emit("arith.muli", trip, step)
        trip.replace_all_uses_except(emit("arith.addi", start, distance), distance.owner.operation)


class _Splitter:
    def __init__(self, loop: ir.Operation, group: ThreadGroup) -> None:
        self._group, self._facts = group, Uniformity(loop, group.is_collective)
        self._member = body_of(loop).arguments[0]
        self._first, self._stop = loop.operands[0], loop.operands[1]
        self._uniform: dict[Value, Value] = {}
        """The copies of the values that all members share."""
        self._buffers: dict[Value, Value] = {}

    def copy_block(self, block: ir.Block) -> None:
        """All but its terminator."""
        *ops, terminator = ops_of(block)
        waiting: list[ir.Operation] = []
        for op in ops:
            if op in self._facts.meetings:
                self._run_each_member(waiting, op)
                waiting = []
                with op.location:
                    self._copy_meeting(op)
            elif self._facts.is_uniform(op):
                clone(op, self._uniform)
            elif not self._facts.is_formula(op):  # A formula is computed wherever it is needed.
                waiting.append(op)
        self._run_each_member(waiting, terminator)

    def _run_each_member(self, ops: Sequence[ir.Operation], then: ir.Operation) -> None:
        """Runs `ops`, and saves what later ops need and what `then` passes along."""
        inside = {nested for op in ops for nested in ops_in(op)}
        saves = [
            (result, result)
            for op in ops
            for result in op.results
            if not inside.issuperset(users(result))
        ]
        saves += [
            (operand, receiver)
            for number, operand in enumerate(then.operands)
            for receiver in receivers(then, number) or ()
            if receiver in self._facts.varying
        ]

        def run(member: Value) -> None:
            copies = self._copies_for(member)
            for op in ops:
                for value in captured_values(op):
                    self._fetch(value, copies)
                clone(op, copies)
            # All are fetched before any is stored, as a loop may swap the values it carries.
            for value, name in [(self._fetch(source, copies), name) for source, name in saves]:
                create("memref.store", [value, self._buffer(name), member])

        if ops or saves:
            for_each(self._first, self._stop, run)

    def _copy_meeting(self, op: ir.Operation) -> None:
        if op.name not in CONTROL_FLOW:
            rule = f"needs the same operands in all threads of a {self._group.name}"
            used = captured_values(op)
            agreed = self._agree_on(used, f"'{_name(op)}' {rule}")
            copy = clone(op, dict(zip(used, agreed, strict=True)))
            self._uniform.update(zip(op.results, copy.results, strict=True))
            return
        results = self._without_varying(list(op.results))
        copy = self._copy_branch(op, op, [result.type for result in results])
        self._uniform.update(zip(results, copy.results, strict=True))
        for region, copied in zip(op.regions, copy.regions, strict=True):
            for block in region.blocks:
                arguments = self._without_varying(list(block.arguments))
                target = copied.blocks.append(*(argument.type for argument in arguments))
                self._uniform.update(zip(arguments, target.arguments, strict=True))
                with ir.InsertionPoint(target):
                    self.copy_block(block)
                    self._copy_branch(ops_of(block)[-1], op, [])

    def _copy_branch(
        self, op: ir.Operation, owner: ir.Operation, types: Sequence[ir.Type]
    ) -> ir.Operation:
        """Control flow or its terminator, without the operands that travel in buffers."""
        kept = [
            operand
            for number, operand in enumerate(op.operands)
            if self._facts.varying.isdisjoint(receivers(op, number) or ())
        ]
        collective = self._facts.meetings[owner]
        with collective.location:
            operands = self._agree_on(
                kept, f"only some threads of a {self._group.name} reach '{_name(collective)}'"
            )
        return create(op.name, operands, types, regions=len(op.regions), **attributes_of(op))

    def _agree_on(self, values: Values, complaint: str) -> Values:
        """The values of the first member, which the others must share."""
        first = self._copies_for(self._first)
        agreed = [self._fetch(value, first) for value in values]
        varying = [value for value in values if value in self._facts.varying]

        def compare(member: Value) -> None:
            own = self._copies_for(member)
            alike = [_same(first[value], self._fetch(value, own)) for value in varying]
            require(all_of(alike), complaint)

        if varying:
            for_each(ix.add(self._first, 1), self._stop, compare)
        return agreed

    def _copies_for(self, member: Value) -> _Copies:
        return ChainMap({self._member: member}, self._uniform)

    def _fetch(self, value: Value, copies: _Copies) -> Value:
        if value in self._facts.varying and value not in copies:
            if value in self._facts.formulas and (formula := defining_op(value)):
                for operand in formula.operands:
                    self._fetch(operand, copies)
                clone(formula, copies)
            else:
                copies[value] = emit("memref.load", self._buffer(value), copies[self._member])
        return copies.get(value, value)

    def _buffer(self, value: Value) -> Value:
        if value not in self._buffers:
            if not isinstance(value.type, _STORABLE):
                raise PassError(
                    None, f"a thread cannot keep {value.type} while it waits for others"
                )
            self._buffers[value] = scratch([self._group.capacity], value.type)
        return self._buffers[value]

    def _without_varying(self, values: Values) -> Values:
        return [value for value in values if value not in self._facts.varying]


_STORABLE = (
    ir.IntegerType | ir.IndexType | ir.FloatType | ir.ComplexType | ir.VectorType | ir.MemRefType
)


def _name(collective: ir.Operation) -> str:
    name = attributes_of(collective).get(STANDS_FOR)
    return name.value if isinstance(name, ir.StringAttr) else collective.name


def _same(a: Value, b: Value) -> Value:
    return ix.equal(_identity(a), _identity(b)) if a != b else constant(integer(1), True)


def _identity(value: Value) -> Value:
    """An integer that tells values apart: a number's bits, or about where a view starts."""
    of, index = value.type, ir.IndexType.get()
    if isinstance(of, ir.MemRefType):
        offset = strided_metadata(value)[1]
        return emit("arith.addi", emit("memref.extract_aligned_pointer_as_index", value), offset)
    if isinstance(of, ir.FloatType):
        return emit("arith.bitcast", value, to=integer(of.width))
    if isinstance(of, ir.IntegerType):
        return cast([value], [integer(of.width)])[0]
    if of != index:
        raise PassError(None, f"a tile op cannot use {of} that may differ between threads")
    return value
