"""Guards the buffers from which a program assembles a sparse tensor, or into which it takes one."""

import functools
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate
from passloom_plugin.core.control import Condition, all_of, for_each, greatest, negate, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.formats.assembly import buffers_of
from passloom_plugin.formats.buffers.arrays import flattened
from passloom_plugin.formats.encoding import Level
from passloom_plugin.formats.layout import Field
from passloom_plugin.formats.ordering import compare, sort
from passloom_plugin.formats.stored import Batch, Cursor, Storage, stored_level
from passloom_plugin.guards.failures import require
from passloom_plugin.sparse.sparsify.dense import read_only_buffer


class GuardSparseBuffers(Pass, name="loom-guard-sparse-buffers", anchor="builtin.module"):
    """Guard the buffers of `sparse_tensor.assemble` and `disassemble`, and unordered insertions."""

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, "sparse_tensor.assemble"):
            with ir.InsertionPoint(op), op.location:
                _Checker(op, list(map(read_only_buffer, op.operands))).check()
        for op in ops_in(root, "sparse_tensor.disassemble"):
            with ir.InsertionPoint(op), op.location:
                _check_destinations(op)
        # An insertion sees only the entry before it, so it misses a repeat in an unordered level.
        for op in ops_in(root, "sparse_tensor.load"):
            storage = Storage(op.result)
            levels = storage.encoding.levels
            groups = (levels[group.start : group.stop] for group in storage.encoding.groups)
            if "hasInserts" in op.attributes and any(map(_may_hide_repeats, groups)):
                with ir.InsertionPoint.after(op), op.location:
                    _Checker(op, buffers_of(op.result)).check()


def _check_destinations(op: ir.Operation) -> None:
    tensor, *destinations = op.operands
    layout, lengths = Storage(tensor).layout, list(op.results)[len(destinations) :]
    parts = zip(layout.fields, buffers_of(tensor), destinations, lengths, strict=True)
    for field, buffer, destination, length in parts:
        needed, room = _length(buffer, 0), _length(destination, 0)
        message = f"'{op.name}' needs the number of {_name(field)} to be at most their buffer's"
        require(ix.at_most(needed, room), op, f"{message} size", [needed, room])
        number = length.type.element_type if isinstance(length.type, ir.ShapedType) else length.type
        if isinstance(number, ir.IntegerType) and number.width < 64:
            message = f"'{op.name}' needs the number of {_name(field)} to fit {number}"
            require(ix.less(needed, 1 << number.width), op, message)


class _Checker(Storage):
    """Checks `buffers`, level by level, as those of the result of `op`."""

    def __init__(self, op: ir.Operation, buffers: Values) -> None:
        super().__init__(op.result)
        self._op = op
        flat = (flattened(each, self.layout.batch_rank) for each in buffers)
        self._given = dict(zip(self.layout.fields, flat, strict=True))

    def check(self, batch: Batch = ()) -> None:
        if (depth := len(batch)) < self.layout.batch_rank:
            size = ix.value(self.level_size(depth))
            for field, buffer in self._given.items():
                given, wanted = ix.size_of(buffer, depth), f"as many batches of {_name(field)}"
                self._require(ix.equal(given, size), f"{wanted} as the tensor has", given, size)
            for_each(0, size, lambda at: self.check((*batch, at)))
            return
        count: Index = 1
        for group in self.encoding.groups[depth:]:
            if self.encoding.levels[group.start].is_full:
                count = ix.mul(count, self.level_size(group.start))
            else:
                count = self._check_group(group, batch, count)
        self._require_length(self.layout.fields[-1], count)

    def _check_group(self, group: range, batch: Batch, parents: Index) -> Index:
        """Returns the number of its positions."""
        head = stored_level(self, group.start)
        name = f"positions of level {group.start}"
        if head.format.positions_per_parent > 1:
            self._require_length(self.layout.positions(group.start), ix.mul(parents, 2))
            position = functools.partial(self.position, group.start, batch)
            total: Index = greatest(0, ix.mul(parents, 2), position)  # Any parent may come last.
        else:
            if head.traits.has_positions:
                self._require_length(self.layout.positions(group.start), ix.add(parents, 1))
                self._require(ix.equal(head.first_child(batch, 0), 0), f"{name} that start at 0")
            total = head.first_child(batch, parents)
        for field in dict.fromkeys(map(self.layout.coordinates, group)):
            self._require_length(field, ix.mul(total, len(field.levels)))
        width, levels = len(group), self.encoding.levels[group.start : group.stop]
        scratch = None
        if _may_hide_repeats(levels):
            scratch = allocate([ix.value(ix.mul(total, width))], ir.IndexType.get())

        def check_children(parent: Value) -> None:
            begin, end = ix.values(head.children(Cursor(batch, parent)))
            for low, high in ((begin, end), (end, total)):
                self._require(
                    ix.at_most(low, high), f"each of the {name} at most the later ones", low, high
                )
            for_each(begin, end, lambda at: self._check_entry(group, batch, begin, at))
            if scratch is not None:
                self._check_repeats(group, batch, begin, end, scratch)

        for_each(0, parents, check_children)
        return total

    def _check_entry(self, group: range, batch: Batch, begin: Value, at: Value) -> None:
        own = [self.coordinate(level, batch, at) for level in group]
        for level, coordinate in zip(group, own, strict=True):
            size, wanted = (
                self.level_size(level),
                f"each coordinate of level {level} below its size",
            )
            self._require(ix.less(coordinate, size), wanted, coordinate, size)

        def check_order() -> None:
            before = [self.coordinate(level, batch, ix.sub(at, 1)) for level in group]
            in_order, repeats = compare(self.encoding.levels[group.start : group.stop], before, own)
            self._require(in_order, f"the coordinates of level {group.start} in order")
            self._require_new(group, repeats)

        when(ix.less(begin, at), check_order)

    def _check_repeats(
        self, group: range, batch: Batch, begin: Value, end: Value, scratch: Value
    ) -> None:
        """In a sorted copy, they are neighbours."""
        count, width = ix.value(ix.sub(end, begin)), len(group)

        def places(entry: Index) -> list[Index]:
            return [ix.add(ix.mul(entry, width), offset) for offset in range(width)]

        def copy(entry: Value) -> None:
            for level, at in zip(group, places(entry), strict=True):
                ix.store(self.coordinate(level, batch, ix.add(begin, entry)), scratch, [at])

        def check(entry: Value) -> None:
            pairs = zip(places(ix.sub(entry, 1)), places(entry), strict=True)
            same = [ix.equal(ix.load(scratch, [a]), ix.load(scratch, [b])) for a, b in pairs]
            self._require_new(group, all_of(same))

        for_each(0, count, copy)
        sort(scratch, count, width)
        for_each(1, count, check)

    def _require_new(self, group: range, repeats: Condition) -> None:
        self._require(negate(repeats), f"no repeated coordinate in the unique level {group[-1]}")

    def _require_length(self, field: Field, least: Index) -> None:
        length = _length(self._given[field], self.layout.batch_rank)
        wanted = f"the number of {_name(field)} to be at most their buffer's size"
        self._require(ix.at_most(least, length), wanted, least, length)

    def _require(self, condition: Condition, wanted: str, *numbers: Index) -> None:
        message = f"'{self._op.name}' needs {wanted}"
        require(condition, self._op, message, ix.values(numbers))

    def buffer(self, field: Field) -> Value:
        return self._given[field]


def _may_hide_repeats(levels: Sequence[Level]) -> bool:
    return levels[-1].unique and not all(level.ordered for level in levels)


def _name(field: Field) -> str:
    return field.kind.value + (f" of level {field.levels.start}" if field.levels else "")


def _length(shaped: Value, batch_rank: int) -> Value:
    sizes = (ix.size_of(shaped, at) for at in range(batch_rank, ir.ShapedType(shaped.type).rank))
    return ix.value(functools.reduce(ix.mul, sizes, 1))
