"""Calls a compiled function with NumPy and SciPy data."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from passloom.runtime.abi import LIBC, Machine
from passloom.runtime.arguments import Bound, binder
from passloom.runtime.buffers import is_same_view
from passloom.runtime.description import Description
from passloom.runtime.forms import binders_of
from passloom.runtime.kernel import Extent, Kernel, Origin
from passloom.runtime.quick_check import Record
from passloom.runtime.results import Owned, ResultReader
from passloom.runtime.variants import Variants
from passloom.storage.residence import tensor
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import LIBRARY_FAILURE, OUT_OF_MEMORY, TOO_NARROW, UNFIT_ROWS
from passloom_plugin.guards.sizes import Size, mismatch

_pack_word = struct.Struct("q").pack
_NO_RECORD = _pack_word(0)


class IndexWidthError(PassloomError):
    """A sparse tensor outgrew the width of its positions or coordinates."""


class LibraryFailureError(PassloomError):
    """A call on the sparse library failed. The library knows why."""


class FunctionKernel(Kernel):
    """A function in machine code."""

    def __init__(self, description: Description, machine: Machine, origin: Origin) -> None:
        super().__init__(signature := description.signature, origin)
        self._failures = description.failures
        self._machine = machine  # It keeps the code loaded.
        self._count = len(signature.parameters)
        self._thorough = binders_of(signature, lambda of: binder(of, machine.quick_check))
        self._binders, self._row_checks = list(self._thorough), signature.row_checks
        for number in self._row_checks:
            of = signature.parameters[number].type
            self._binders[number] = number, binder(of, machine.quick_check, defers=True)
        self._buffers = [each.number for each in signature.parameters if each.type.is_buffer]
        # Guards test these too, but not in the oldest bundles.
        self._equalities = [
            (*_place(size), *_place(other), mismatch(size, other, signature.parameters))
            for size, other in signature.equal_sizes
        ]
        reader = ResultReader(signature.results)
        self._new_results, self._read, self._discard = (
            reader.new_struct,
            reader.read,
            reader.discard,
        )
        self._entry = ctypes.c_void_p(machine.packed)
        # With no argument types to convert, ctypes is quickest. It releases the GIL for the call.
        call = ctypes.CFUNCTYPE(ctypes.c_int)(machine.call)
        self._call = _flushing(call) if machine.prints else call
        self.variants: Variants | None = None

    def __call__(
        self, *arguments: object, grid: Extent | None = None, block: Extent | None = None
    ) -> Any:
        if grid is not None or block is not None or len(arguments) != self._count:
            self._refuse(arguments, grid, block)
        if self.variants and (variant := self.variants(arguments)):
            return variant(*arguments)
        return self._call_with(arguments)

    def repeating(self, arguments: Sequence[object]) -> Callable[[Sequence[object]], Any]:
        """The quickest call for these same `Tensor`s, and ndarrays of the same shapes."""
        variant = self.variants and self.variants(arguments)
        return (lambda given: variant(*given)) if variant else self._call_with

    def _call_with(self, arguments: Sequence[object], is_thorough: bool = False) -> Any:
        # A small call takes a few microseconds, so this avoids comprehensions.
        frame = b""
        alive: list[Bound] = []
        try:
            for number, bind in self._thorough if is_thorough else self._binders:
                bound = bind(arguments[number])
                frame += bound[0]
                alive.append(bound)
        except PassloomError as error:
            raise PassloomError(f"{self.signature.parameters[number]}: {error}") from None
        self._check_sizes(alive)
        for number in self._row_checks:
            last = alive[number][2][-1]
            frame += _pack_word(last.address) if type(last) is Record else _NO_RECORD
        if self._buffers:
            for first, second, may_be_same in self.signature.conflicts:
                if np.shares_memory(alive[first][2][0], alive[second][2][0]):
                    is_same = is_same_view(alive[first][2][0], alive[second][2][0])
                    self._check_overlap(first, second, may_be_same and is_same)
            if apart := self._apart_from_buffers(arguments, alive):
                return self(*apart)
        results = self._new_results()
        owned: Owned = {}
        try:
            if not (failure := self._call(self._entry, frame, results)):
                return self._read(results, owned)
            if failure != UNFIT_ROWS:
                self._raise(failure, *struct.unpack_from("2q", results))
        except BaseException:  # Ctrl-C during the call is raised just as it returns.
            self._discard(results, owned)
            raise
        # These repair the rows, or name the fault.
        return self._call_with(arguments, is_thorough=True)

    def _refuse(self, arguments: Sequence[object], grid: object, block: object) -> None:
        if grid is not None or block is not None:
            raise PassloomError(f"@{self.signature.name} is a function: it takes no grid or block")
        self.signature.check_count(len(arguments))

    def _check_sizes(self, bound: list[Bound]) -> None:
        for number, at, other, other_at, message in self._equalities:
            expected = other_at if other is None else bound[other][1][other_at]
            if bound[number][1][at] != expected:
                raise PassloomError(message.format(bound[number][1][at], expected))

    def _check_overlap(self, first: int, second: int, is_allowed: bool) -> None:
        if not is_allowed:
            parameters = self.signature.parameters
            raise PassloomError(
                f"{parameters[second]}: it overlaps {parameters[first]}, but "
                f"@{self.signature.name} takes them for separate buffers: pass a copy of one"
            )

    def _apart_from_buffers(self, arguments: Sequence[Any], bound: list[Bound]) -> list[Any] | None:
        """Other arguments, if a tensor shares memory with a memref: a write must not change it."""
        for (number, _), (_, _, arrays) in zip(self._binders, bound, strict=True):
            if type(argument := arguments[number]) is not Tensor and number not in self._buffers:
                for array in arrays:
                    for buffer in self._buffers:
                        if np.may_share_memory(array, arguments[buffer]):
                            return [*arguments[:number], tensor(argument), *arguments[number + 1 :]]
        return None

    def _raise(self, failure: int, first: int, second: int) -> NoReturn:
        if failure == OUT_OF_MEMORY:
            size = f"{first:,}" if first >= 0 else "more than 2**63"
            raise MemoryError(f"@{self.signature.name} cannot allocate {size} bytes")
        if failure == LIBRARY_FAILURE:
            raise LibraryFailureError
        kind = IndexWidthError if failure & TOO_NARROW else PassloomError
        raise kind(self._failures[failure % TOO_NARROW - 1].format(first, second))


def _place(size: Size | int) -> tuple[Any, int]:
    """An argument's number and a place among its sizes, or None and a constant."""
    return (None, size) if isinstance(size, int) else (size.parameter, size.dimension or 0)


def _flushing(call: Callable[..., int]) -> Callable[..., int]:
    """Keeps what a kernel prints in order with what Python prints."""

    def flushed(*arguments: object) -> int:
        sys.stdout.flush()
        try:
            return call(*arguments)
        finally:
            LIBC.fflush(None)

    return flushed
