"""Builds the code that gives a kernel's results to C, each array in memory of its own."""

from collections.abc import Mapping
from dataclasses import replace

from mlir import ir

from passloom.compiler.c.memory import StridedMemory, as_index, copy, read_words, word, write_words
from passloom.compiler.c.structs import buffers_of, members_of
from passloom.runtime.abi import ALLOCATE
from passloom.runtime.arguments import NOT_OWNED
from passloom.runtime.signature import DataType, Signature
from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Values
from passloom_plugin.core.control import any_of, branch
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of


class ResultCopier:
    """Goes through the kernel's struct of results and the caller's, which both have C's layout."""

    def __init__(self, source: Index, target: Index) -> None:
        self._source, self._target = source, target
        self._taken = self._written = 0
        self._allocations: list[Index] = []

    def copy_all(self, signature: Signature) -> int:
        """Returns the size of the caller's struct, which ends in the allocations to free."""
        for of in signature.results:
            if of.shape is None:
                size, alignment = of.dtype.itemsize, of.dtype.alignment
                copy(self._put(size, alignment), self._take(size, alignment), size)
                continue
            fields = self._dense(of) if of.encoding is None else self._sparse(of, of.encoding)
            words = [each for member in members_of(of) for each in fields[member.name]]
            write_words(self._put(8 * len(words)), words)
        if self._allocations:
            write_words(self._put(8 * len(self._allocations)), self._allocations)
        return self._written

    def _dense(self, of: DataType) -> Mapping[str, list[Index]]:
        memory = self._owned(of.dtype.itemsize, len(of.shape or ()), bool(of.strides))
        return {"data": [memory.first], "sizes": [*memory.sizes], "strides": [*memory.strides]}

    def _sparse(self, of: DataType, encoding: Encoding) -> Mapping[str, list[Index]]:
        layout = layout_of(encoding)
        buffers = {
            name: self._owned(dtype.itemsize, layout.batch_rank + 1)
            for name, dtype, _ in buffers_of(of).values()
            if dtype is not None
        }
        level_sizes, lengths = map(self._take_words, layout.specifier_arrays)
        sizes: list[Index] = [1] * len(of.shape or ())
        for axis, size in zip(encoding.axes or (), level_sizes, strict=True):
            sizes[axis.dimension] = ix.mul(sizes[axis.dimension], size)
        fields = {"sizes": sizes}
        for (name, memory), length in zip(buffers.items(), lengths, strict=True):
            fields[name] = [memory.first]
            # With batches, a length is also the distance from one to the next.
            fields[f"{name}_length"] = [memory.sizes[-1] if layout.batch_rank else length]
        return fields

    def _owned(self, itemsize: int, rank: int, is_strided: bool = False) -> StridedMemory:
        """The next memref, or a copy if it is part of an argument, a constant or another result."""
        allocated, base, offset, *shape = self._take_words(3 + 2 * rank)
        first = ix.add(base, ix.mul(offset, itemsize))
        memory = StridedMemory.row_major(first, itemsize, shape[:rank])
        memory = replace(memory, strides=shape[rank:]) if is_strided else memory

        def copied() -> Values:
            low, length = memory.span()
            fresh = as_index(llvm.call(ALLOCATE, [word(length)], [llvm.pointer_type()])[0])
            copy(fresh, low, length)
            return ix.values([fresh, ix.add(fresh, ix.sub(first, low))])

        is_shared = any_of([ix.equal(allocated, each) for each in (NOT_OWNED, *self._allocations)])
        types = [ir.IndexType.get()] * 2
        allocation, own = branch(is_shared, types, copied, lambda: ix.values([allocated, first]))
        self._allocations.append(allocation)
        return replace(memory, first=own)

    def _take_words(self, count: int) -> list[Index]:
        return read_words(self._take(8 * count), count)

    def _take(self, size: int, alignment: int = 8) -> Index:
        self._taken += -self._taken % alignment + size
        return ix.add(self._source, self._taken - size)

    def _put(self, size: int, alignment: int = 8) -> Index:
        self._written += -self._written % alignment + size
        return ix.add(self._target, self._written - size)
