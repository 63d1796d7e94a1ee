"""How the arguments and results of a function are passed once it is in the LLVM dialect."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from passloom.check.entries import EntryPoint
from passloom.check.native import opaque
from passloom.check.native.memory import FencedBuffer, MalformedError, copied, read_memref
from passloom.check.native.sparse import SparseType
from passloom.check.signatures import NarrowData, VectorData
from passloom.check.values import Value, overlapping
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array, DType
from passloom.storage.conversion import stored_as
from passloom.storage.packing import pack
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.layout import layout_of


class Passing(ABC):
    """For one type. Each LLVM value crosses in a slot: an array that holds its bytes."""

    parameters: list[str]
    """The LLVM types that it becomes as an argument."""
    results: list[str]
    slot_size = 1024

    @abstractmethod
    def give(self, value: Value, fill: int) -> tuple[list[Array], FencedBuffer | None]:
        """A slot for each parameter, and the buffer behind a dense array."""

    @abstractmethod
    def take(self, slots: Iterator[Array]) -> Value:
        """Reads one slot for each of `results`."""


def passing(declared: DataType, *, has_runtime_library: bool) -> Passing:
    if isinstance(declared, NarrowData):
        raise PassloomError(f"native code cannot be given {declared}: check it through a caller")
    if declared.encoding is not None and not declared.encoding.is_upstreams:
        return _Packed(declared)
    if declared.encoding is not None:
        return (_Opaque if has_runtime_library else SparseBuffers)(SparseType(declared))
    lanes = declared.lanes if isinstance(declared, VectorData) else ()
    if lanes and (declared.dtype == bool or (declared.is_buffer and lanes[-1].bit_count() != 1)):
        raise PassloomError(f"memory pads or packs {declared} unlike NumPy")
    is_plain = declared.shape is None or (lanes and not declared.is_buffer)
    return _Plain(declared.dtype, lanes) if is_plain else _Dense(declared, lanes)


def all_arguments(entry: EntryPoint, given: Sequence[Value]) -> list[Value]:
    """With those that the passes have added."""
    parameters = entry.signature.parameters
    forms = (SparseType(parameters[n].type).as_stored(given[n]) for n in entry.forms)
    return [*entry.launch_sizes, *given, *forms]


def give_all(
    parameters: Sequence[Passing], arguments: Sequence[Value], fill: int
) -> list[tuple[list[Array], FencedBuffer | None]]:
    given = [each.give(value, fill) for each, value in zip(parameters, arguments, strict=True)]
    for starts in overlapping(arguments):
        length = max(
            start + buffer.length for n, start in starts.items() if (buffer := given[n][1])
        )
        dtype = np.asarray(arguments[min(starts)]).dtype
        whole = FencedBuffer(np.full(length * dtype.itemsize, fill, np.uint8).view(dtype), fill)
        for number, start in starts.items():
            dense = parameters[number]
            assert isinstance(dense, _Dense)
            given[number] = dense.give(arguments[number], fill, (whole, start))
    return given


class _Plain(Passing):
    """A scalar or a vector."""

    def __init__(self, dtype: DType, lanes: tuple[int, ...]) -> None:
        # Memory pads each row to a power of two.
        padded = [*lanes[:-1], *(1 << (size - 1).bit_length() for size in lanes[-1:])]
        self._like, self._used = np.zeros(padded, dtype), tuple(map(slice, lanes))
        bits = 8 * dtype.itemsize
        names = {"b": "i1", "f": f"f{bits}", "c": f"struct<(f{bits // 2}, f{bits // 2})>"}
        spelling = names.get(dtype.kind, f"i{bits}")
        for depth, size in enumerate(reversed(lanes)):
            spelling = f"array<{size} x {spelling}>" if depth else f"vector<{size}x{spelling}>"
        self.parameters = self.results = [spelling]
        self.slot_size += self._like.nbytes

    def give(self, value: Value, fill: int) -> tuple[list[Array], None]:
        slot = self._like.copy()
        slot[self._used] = value
        return [slot], None

    def take(self, slots: Iterator[Array]) -> Value:
        elements = next(slots)[: self._like.nbytes].view(self._like.dtype)
        value: Value = copied(elements).reshape(self._like.shape)[self._used]
        return value


class _Dense(Passing):
    """A memref, which is also what a dense tensor becomes."""

    def __init__(self, declared: DataType, lanes: tuple[int, ...]) -> None:
        self._declared, self._lanes = declared, lanes
        self._rank = len(declared.shape or ()) - len(lanes)
        self.parameters, self.results = _members(self._rank), [_descriptor(self._rank)]

    def give(
        self, value: Value, fill: int, within: tuple[FencedBuffer, int] | None = None
    ) -> tuple[list[Array], FencedBuffer]:
        declared = self._declared
        buffer = FencedBuffer(np.asarray(value), fill, declared.strides, declared.offset, within)
        return list(map(_slot, buffer.descriptor(self._lanes))), buffer

    def take(self, slots: Iterator[Array]) -> Value:
        words = _words(next(slots))
        return copied(read_memref(words, self._declared.dtype, self._rank, self._lanes))


class SparseBuffers(Passing):
    """A sparse tensor once its storage is lowered: its buffers, and then its storage specifier."""

    def __init__(self, of: SparseType) -> None:
        self._type, self._rank = of, of.encoding.batch_rank + 1
        levels, count = len(of.encoding.levels), len(of.fields)
        specifier = f"struct<(array<{levels} x i64>, array<{count} x i64>)>"
        self.parameters = [*_members(self._rank) * count, specifier]
        self.results = [*[_descriptor(self._rank)] * count, specifier]

    def parts(self, value: Value) -> tuple[Sequence[Array], list[Sequence[int]]]:
        """The buffers, and the two arrays of the specifier."""
        storage = self._type.store(value)
        arrays = self._type.buffers(storage)
        return arrays, [storage.sizes, [array.shape[-1] for array in arrays]]

    def give(self, value: Value, fill: int) -> tuple[list[Array], None]:
        arrays, (level_sizes, buffer_sizes) = self.parts(value)
        words = [word for array in arrays for word in FencedBuffer(array, fill).descriptor()]
        return [*map(_slot, words), _slot([*level_sizes, *buffer_sizes])], None

    def take(self, slots: Iterator[Array]) -> Value:
        of, levels = self._type, len(self._type.encoding.levels)
        whole = [read_memref(_words(next(slots)), of.dtype_of(f), self._rank) for f in of.fields]
        specifier = _words(next(slots))
        used = list(zip(whole, specifier[levels:], strict=False))
        for buffer, size in used:
            if not 0 <= size <= buffer.shape[-1]:
                raise MalformedError(
                    f"it returns a sparse tensor that uses {size} elements "
                    f"of a buffer of {buffer.shape[-1]}"
                )
        return of.load(specifier[:levels], [buffer[..., :size] for buffer, size in used])


class _Packed(SparseBuffers):
    """A `#loom.format`. Its class packs an argument, and a result comes in the plain format."""

    def __init__(self, declared: DataType) -> None:
        assert declared.encoding is not None
        super().__init__(SparseType(declared))
        self._encoding, levels = declared.encoding, len(declared.encoding.levels)
        specifier = f"struct<(array<{levels} x i64>, array<1 x i64>)>"
        self.parameters = [*_members(1) * len(layout_of(self._encoding).fields), specifier]

    def parts(self, value: Value) -> tuple[Sequence[Array], list[Sequence[int]]]:
        storage = self._type.store(value)
        plain = Tensor(storage.shape, self._type.encoding, self._type.buffers(storage))
        # A conversion would drop the zeros of dense levels, which here may be entries.
        packed = pack(plain.shape, self._encoding, *plain._entries())
        own = Tensor(plain.shape, self._encoding, packed)
        arrays = stored_as(own, self._encoding, self._type.dtype)._buffers
        return arrays, [storage.sizes, [len(arrays[-1])]]


class _Opaque(Passing):
    def __init__(self, of: SparseType) -> None:
        self._type = of
        self.parameters = self.results = ["ptr"]

    def give(self, value: Value, fill: int) -> tuple[list[Array], None]:
        return [_slot(opaque.new_tensor(self._type, value))], None

    def take(self, slots: Iterator[Array]) -> Value:
        return opaque.read_tensor(self._type, _words(next(slots))[0])


def _members(rank: int) -> list[str]:
    return ["ptr", "ptr", *["i64"] * (1 + 2 * rank)]


def _descriptor(rank: int) -> str:
    sizes = f", array<{rank} x i64>" * 2 if rank else ""
    return f"struct<(ptr, ptr, i64{sizes})>"


def _slot(words: int | list[int]) -> Array:
    return np.array(words, np.int64)


def _words(slot: Array) -> list[int]:
    words: list[int] = slot.view(np.int64).tolist()
    return words
