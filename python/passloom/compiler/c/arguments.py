"""Builds the code that checks a C caller's arguments, and lays them out for the kernel."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from passloom.compiler.c.checks import CallChecks
from passloom.compiler.c.memory import TOO_LARGE, StridedMemory, product, read, read_words
from passloom.compiler.c.structs import Member, buffers_of, members_of
from passloom.runtime.arguments import NOT_OWNED
from passloom.runtime.signature import Conflict, Parameter, Signature
from passloom_plugin.core import indices as ix
from passloom_plugin.core.control import Condition, any_of, for_each, greatest
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import Field, layout_of


def packed_arguments(
    signature: Signature, given: Sequence[Index], checks: CallChecks
) -> list[Index]:
    """`given` has a word for each parameter: a real scalar's bits, or else an address."""
    arguments = [_CArgument(parameter, checks) for parameter in signature.parameters]
    words = [word for each, own in zip(arguments, given, strict=True) for word in each.pack(own)]
    # A write to a memref must not change a tensor either.
    mixed = (
        Conflict(first.number, second.number)
        for first, second in itertools.combinations(signature.parameters, 2)
        if first.type.is_buffer != second.type.is_buffer
    )
    for first, second, may_be_same in (*signature.conflicts, *mixed):
        for one, other in itertools.product(arguments[first].memory, arguments[second].memory):
            arguments[second].require(
                any_of([one.is_apart_from(other), may_be_same and one.is_same(other)]),
                f"it overlaps {signature.parameters[first]}: pass a copy of one",
            )
    return [*words, *[0] * len(signature.row_checks)]  # C's caller answers for the indices.


class _CArgument:
    def __init__(self, parameter: Parameter, checks: CallChecks) -> None:
        self._parameter, self._type, self._checks = parameter, parameter.type, checks
        self.memory: list[StridedMemory] = []

    def require(self, condition: Condition, message: str, *numbers: Index) -> None:
        self._checks.require(condition, f"{self._parameter}: {message}", *numbers)

    def pack(self, given: Index) -> list[Index]:
        of = self._type
        if of.shape is None and of.dtype.kind != "c":
            return [given]
        self.require(ix.unequal(given, 0), "it is null")
        if of.shape is None:
            return read_words(given, of.dtype.itemsize // 8)
        fields = {}
        for member in members_of(of):
            fields[member.name] = read_words(given, member.length or 1)
            given = ix.add(given, 8 * (member.length or 1))
        for number, (size, static) in enumerate(
            zip(fields.get("sizes", ()), of.shape, strict=True)
        ):
            fits = ix.signed_less(-1, size) if static is None else ix.equal(size, static)
            wanted = "0 or more" if static is None else static
            self.require(fits, f"sizes[{number}] is {{}}, but must be {wanted}", size)
        return self._dense(fields) if of.encoding is None else self._sparse(fields, of.encoding)

    def _dense(self, fields: Mapping[str, list[Index]]) -> list[Index]:
        of, sizes = self._type, fields.get("sizes", [])
        memory = self._checked(Member("data", of.dtype), fields["data"][0], sizes)
        if of.strides:
            memory = replace(memory, strides=fields["strides"])
        for number, static in enumerate(of.strides or ()):
            if static is not None:
                stride = memory.strides[number]
                fits = [memory.is_empty(), ix.equal(sizes[number], 1), ix.equal(stride, static)]
                message = f"strides[{number}] is {{}}, but must be {static}"
                self.require(any_of(fits), message, stride)
        return self._descriptor(memory)

    def _sparse(self, fields: Mapping[str, list[Index]], encoding: Encoding) -> list[Index]:
        sizes: list[Index] = []
        for axis in encoding.axes or ():
            size = fields["sizes"][axis.dimension]
            if not axis.within_block and axis.block > 1:
                message = f"is {{}}, which the block size {axis.block} does not divide"
                divides = ix.equal(ix.rem(size, axis.block), 0)
                self.require(divides, f"sizes[{axis.dimension}] {message}", size)
            sizes.append(axis.block if axis.within_block else ix.div(size, axis.block))
        batches, buffers = sizes[: encoding.batch_rank], {}
        for field, member in buffers_of(self._type).items():
            (first,), (length,) = fields[member.name], fields[f"{member.name}_length"]
            message = f"{member.name}_length is {{}}, but must be 0 or more"
            self.require(ix.signed_less(-1, length), message, length)
            buffers[field] = self._checked(member, first, [*batches, length])
        if batches:
            for_each(0, product(*batches), lambda at: self._in_use(encoding, sizes, buffers, at))
        else:  # The kernel counts the entries by the lengths, so spare room is cut off.
            used = self._in_use(encoding, sizes, buffers, 0)
            buffers = {field: replace(each, sizes=[used[field]]) for field, each in buffers.items()}
        words = [word for each in buffers.values() for word in self._descriptor(each)]
        return [*words, *sizes, *(each.sizes[-1] for each in buffers.values())]

    def _in_use(
        self,
        encoding: Encoding,
        sizes: Sequence[Index],
        buffers: Mapping[Field, StridedMemory],
        batch: Index,
    ) -> dict[Field, Index]:
        """How much of each buffer a batch uses. A length is checked before its buffer is read."""
        layout, members, used = layout_of(encoding), buffers_of(self._type), dict[Field, Index]()

        def use(field: Field, least: Index) -> None:
            length, used[field] = buffers[field].sizes[-1], least
            message = f"{members[field].name}_length is {{}}, but the tensor needs {{}}"
            self.require(ix.at_most(least, length), message, length, least)

        def children(field: Field, parents: Index, is_loose: bool) -> Index:
            buffer = buffers[field]

            def position(at: Index) -> Index:
                offset = ix.mul(ix.add(ix.mul(batch, buffer.sizes[-1]), at), buffer.itemsize)
                return read(ix.add(buffer.first, offset), buffer.itemsize)

            use(field, end := product(parents, 2) if is_loose else ix.add(parents, 1))
            if is_loose:  # Any parent's children may come last.
                return greatest(0, end, position)
            message = f"{members[field].name} starts at {{}}, not at 0"
            self.require(ix.equal(position(0), 0), message, position(0))
            return position(parents)

        count: Index = 1
        for number, level in list(enumerate(encoding.levels))[layout.batch_rank :]:
            if level.has_positions:
                is_loose = level.format.positions_per_parent > 1
                count = children(layout.positions(number), count, is_loose)
            else:
                width = sizes[number] if level.is_full else level.stored_per_block or 1
                count = product(count, width)
            if not level.is_full:
                field = layout.coordinates(number)
                use(field, product(count, len(field.levels)))
        use(layout.fields[-1], count)
        return used

    def _checked(self, member: Member, first: Index, sizes: Sequence[Index]) -> StridedMemory:
        name, dtype = member.name, member.dtype
        assert dtype is not None
        memory = StridedMemory.row_major(first, dtype.itemsize, sizes)
        self.require(any_of([ix.unequal(first, 0), memory.is_empty()]), f"{name} is null")
        self.require(ix.equal(ix.rem(first, dtype.alignment), 0), f"{name} is not aligned")
        fits = ix.less(product(*sizes, dtype.itemsize), TOO_LARGE)
        self.require(fits, f"{name} would be larger than any memory")
        return memory

    def _descriptor(self, memory: StridedMemory) -> list[Index]:
        self.memory.append(memory)
        offset = self._type.offset
        base = ix.sub(memory.first, offset * memory.itemsize)
        return [NOT_OWNED, base, offset, *memory.sizes, *memory.strides]
