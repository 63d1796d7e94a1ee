"""Adds entries to the end of a sparse tensor's buffers.

Until `finish`, a buffer may stop at the last parent that has entries.
"""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, create, element_type, emit
from passloom_plugin.core.control import as_value, both, branch, for_each, require
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.assembly import assemble, level_sizes, require_width, take_apart
from passloom_plugin.formats.layout import Field, layout_of
from passloom_plugin.formats.ordering import compare
from passloom_plugin.formats.types import encoding_of

_OUT_OF_ORDER = "the entries of a sparse tensor must be inserted in the order of its levels"


class GrowingTensor:
    def __init__(self, tensor: Value) -> None:
        encoding = encoding_of(tensor.type)
        assert encoding is not None
        if encoding.batch_rank or encoding.is_slice:
            raise PassError(None, "cannot insert into a slice or a tensor with a batch level")
        self._type, self._encoding, self._layout = tensor.type, encoding, layout_of(encoding)
        self._sizes, parts = level_sizes(tensor), take_apart(tensor)
        self._buffers = {field: buffer for field, (buffer, _) in parts.items()}
        self._lengths: dict[Field, Index] = {field: length for field, (_, length) in parts.items()}
        self._values = self._layout.fields[-1]

    def insert(self, coordinates: Values, value: Value) -> Value:
        """The coordinates are those of the levels. A repeat of the last entry replaces it."""
        position: Index = 0
        for group in self._encoding.groups:
            own = coordinates[group.start : group.stop]
            if self._encoding.levels[group.start].is_full:
                position = ix.add(ix.mul(position, self._sizes[group.start]), own[0])
            else:
                position = self._add_child(group, position, own)
        self._extend(self._values, ix.add(position, 1))
        create("memref.store", [value, self._buffers[self._values], ix.value(position)])
        return self._tensor()

    def finish(self) -> Value:
        parents: Index = 1
        for group in self._encoding.groups:
            head = self._encoding.levels[group.start]
            if head.is_full:
                parents = ix.mul(parents, self._sizes[group.start])
                continue
            count = self._count(group)
            if head.format.positions_per_parent == 1:
                self._extend(self._layout.positions(group.start), ix.add(parents, 1), count)
            elif head.has_positions:
                self._extend(self._layout.positions(group.start), ix.add(ix.mul(parents, 2), 1))
            else:
                self._require_quota(group, ix.equal(count, ix.mul(parents, self._quota(group))))
            parents = count
        self._extend(self._values, parents)
        return self._tensor()

    def _add_child(self, group: range, parent: Index, coordinates: Values) -> Index:
        """Returns its position."""
        count, levels = self._count(group), self._encoding.levels[group.start : group.stop]
        begin = self._first_child(group, parent, count)

        def repeats_last() -> Value:
            places = (self._place(level, ix.sub(count, 1)) for level in group)
            last = [ix.load(self._buffers[field], [at]) for field, at in places]
            may_follow, is_repeat = compare(levels, last, coordinates)
            require(may_follow, _OUT_OF_ORDER)
            return as_value(is_repeat)

        position = ix.select(both(ix.less(begin, count), repeats_last), ix.sub(count, 1), count)
        end = ix.add(position, 1)
        for level, coordinate in zip(group, coordinates, strict=True):
            require_width(coordinate, self._encoding.coordinate_width, "coordinates")
            field, at = self._place(level, position)
            if level == field.levels.start:
                self._resize(field, ix.mul(end, len(field.levels)))
            ix.store(coordinate, self._buffers[field], [at])
        if levels[0].has_positions:
            require_width(end, self._encoding.position_width, "positions")
            at = ix.mul(parent, levels[0].format.positions_per_parent)
            ix.store(end, self._buffers[self._layout.positions(group.start)], [ix.add(at, 1)])
        else:
            self._require_quota(group, ix.less(ix.sub(position, begin), self._quota(group)))
        return position

    def _first_child(self, group: range, parent: Index, count: Index) -> Index:
        """Where the children of `parent` begin. They must reach to the last of the `count`."""
        head = self._encoding.levels[group.start]
        if not head.has_positions:
            return ix.mul(parent, self._quota(group))
        field, is_loose = self._layout.positions(group.start), not head.format.consecutive
        at = ix.mul(parent, head.format.positions_per_parent)
        self._extend(field, ix.add(at, 2), 0 if is_loose else count)
        begin, end = (ix.load(self._buffers[field], [each]) for each in (at, ix.add(at, 1)))
        if is_loose:  # An empty parent can begin anywhere.
            is_empty = ix.equal(begin, end)
            begin, end = ix.select(is_empty, count, begin), ix.select(is_empty, count, end)
            ix.store(begin, self._buffers[field], [at])
        else:
            self._lengths[field] = ix.add(at, 2)
        require(ix.equal(end, count), _OUT_OF_ORDER)
        return begin

    def _quota(self, group: range) -> int:
        """The children of each parent, at a level without positions."""
        return self._encoding.levels[group.start].stored_per_block or 1

    def _require_quota(self, group: range, condition: Value) -> None:
        wanted = f"exactly {self._quota(group)} under each parent, in order"
        require(condition, f"the entries of level {group.start} must be {wanted}")

    def _count(self, group: range) -> Index:
        field = self._layout.coordinates(group.start)
        return ix.div(self._lengths[field], len(field.levels))

    def _place(self, level: int, position: Index) -> tuple[Field, Index]:
        field = self._layout.coordinates(level)
        return field, ix.add(ix.mul(position, len(field.levels)), level - field.levels.start)

    def _extend(self, field: Field, least: Index, position: Index = 0) -> None:
        """Any new elements are zeros, or `position`."""
        old, element = self._lengths[field], element_type(self._buffers[field])
        is_zero = isinstance(position, int)
        filler = constant(element, 0) if is_zero else ix.cast(ix.value(position), element)
        self._resize(field, ix.maximum(old, least))
        for_each(old, least, lambda at: create("memref.store", [filler, self._buffers[field], at]))

    def _resize(self, field: Field, length: Index) -> None:
        buffer = self._buffers[field]
        capacity = ix.size_of(buffer, 0)

        def grown() -> Values:
            larger = ix.value(ix.maximum(length, ix.mul(capacity, 2)))
            return [emit("memref.realloc", buffer, larger, to=buffer.type)]

        is_full = ix.less(capacity, length)
        (self._buffers[field],) = branch(is_full, [buffer.type], grown, lambda: [buffer])
        self._lengths[field] = length

    def _tensor(self) -> Value:
        buffers, lengths = list(self._buffers.values()), list(self._lengths.values())
        return assemble(self._type, self._sizes, buffers, lengths)
