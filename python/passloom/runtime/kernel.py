"""A compiled function, callable with NumPy and SciPy data."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from passloom.runtime.abi import LIBC, Machine
from passloom.runtime.arguments import Bound, binder
from passloom.runtime.failures import guard_error
from passloom.runtime.results import Owned, ResultReader
from passloom.runtime.signature import Signature
from passloom.storage.arrays import DType
from passloom.storage.conversion import tensor
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import LIBRARY_FAILURE, OUT_OF_MEMORY

Extent = int | Sequence[int]
"""The sides of a grid or a block, x first. Those left out are 1."""


class LibraryFailureError(PassloomError):
    """A call on the sparse library failed. The library knows why."""


class Kernel:
    """What `passloom.compile` returns. Any number of threads may call it at once.

    A call returns None, the one result, or a tuple of the results. A pickle holds what it takes to
    make the kernel again, in any process.
    """

    _recipe: tuple[Callable[..., "Kernel"], tuple[Any, ...]] | None = None
    """A function and its arguments, which `compile` and `load_kernel` leave here for pickle."""

    def __init__(
        self,
        signature: Signature,
        machine: Machine,
        failures: Sequence[str],
        exporter: Callable[[Path], None],
    ) -> None:
        self._signature, self._machine, self._failures = signature, machine, failures
        self._exporter = exporter
        self._binders = [
            binder(parameter.type, machine.quick_check) for parameter in signature.parameters
        ]
        self._buffers = [each.number for each in signature.parameters if each.type.is_buffer]
        self._equalities = [
            (signature.flat_index(size), signature.flat_index(other))
            for size, other in signature.equal_sizes
        ]
        self._required_sizes = signature.required_sizes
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

    def __repr__(self) -> str:
        return f"<passloom.Kernel {self._signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise PassloomError(f"{self} has a pipeline of its own, so it cannot be pickled")
        return self._recipe

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def export(self, directory: str | Path) -> None:
        """Writes a bundle that `passloom.load_kernel` runs where MLIR is not installed."""
        self._exporter(Path(directory))

    @property
    def subgroup_size(self) -> int:
        """The threads in a subgroup, on the target that launches this `gpu.func` kernel."""
        raise AttributeError(f"@{self._signature.name} is a function, so it has no subgroups")

    def __call__(
        self, *arguments: object, grid: Extent | None = None, block: Extent | None = None
    ) -> Any:
        """`grid` and `block` are for a `gpu.func` kernel: by default, one block of one subgroup."""
        if grid is not None or block is not None:
            raise PassloomError(f"@{self._signature.name} is a function: it takes no grid or block")
        # A small call takes a few microseconds, so this avoids comprehensions and helpers.
        if len(arguments) != len(self._binders):
            self._signature.check_count(len(arguments))
        frame, sizes = b"", self._required_sizes
        alive: list[Bound] = []
        try:
            for bind in self._binders:
                bound = bind(arguments[len(alive)])
                frame += bound[0]
                sizes += bound[1]
                alive.append(bound)
        except PassloomError as error:
            raise PassloomError(f"{self._signature.parameters[len(alive)]}: {error}") from None
        for first, second in self._equalities:
            if sizes[first] != sizes[second]:
                self._signature.reject_sizes(sizes)
        if self._buffers:
            for first, second, may_be_same in self._signature.conflicts:
                if np.shares_memory(alive[first][2][0], alive[second][2][0]):
                    self._check_overlap(first, second, may_be_same, arguments)
            if apart := self._apart_from_buffers(arguments, alive):
                return self(*apart)
        results = self._new_results()
        owned: Owned = {}
        try:
            if failure := self._call(self._entry, frame, results):
                self._raise(failure, *struct.unpack_from("2q", results))
            return self._read(results, owned)
        except BaseException:  # Ctrl-C during the call is raised just as it returns.
            self._discard(results, owned)
            raise

    def _with_dtypes(self, parameters: Sequence[DType], results: Sequence[DType]) -> "Kernel":
        """The same code, for arrays that hold the same bits: unsigned integers, say."""
        signature = replace(
            self._signature,
            parameters=tuple(
                replace(each, type=replace(each.type, dtype=dtype))
                for each, dtype in zip(self._signature.parameters, parameters, strict=True)
            ),
            results=tuple(
                replace(each, dtype=dtype)
                for each, dtype in zip(self._signature.results, results, strict=True)
            ),
        )
        return Kernel(signature, self._machine, self._failures, self._exporter)

    def _check_overlap(
        self, first: int, second: int, may_be_same: bool, arguments: Sequence[Any]
    ) -> None:
        is_same = arguments[first].__array_interface__ == arguments[second].__array_interface__
        if not (may_be_same and is_same):
            parameters = self._signature.parameters
            raise PassloomError(
                f"{parameters[second]}: it overlaps {parameters[first]}, but "
                f"@{self._signature.name} takes them for separate buffers: pass a copy of one"
            )

    def _apart_from_buffers(self, arguments: Sequence[Any], bound: list[Bound]) -> list[Any] | None:
        """Other arguments, if a tensor shares memory with a memref: a write must not change it."""
        for number, argument in enumerate(arguments):
            if type(argument) is not Tensor and number not in self._buffers:
                for array in bound[number][2]:
                    for buffer in self._buffers:
                        if np.may_share_memory(array, arguments[buffer]):
                            return [*arguments[:number], tensor(argument), *arguments[number + 1 :]]
        return None

    def _raise(self, failure: int, first: int, second: int) -> NoReturn:
        if failure == OUT_OF_MEMORY:
            size = f"{first:,}" if first >= 0 else "more than 2**63"
            raise MemoryError(f"@{self._signature.name} cannot allocate {size} bytes")
        if failure == LIBRARY_FAILURE:
            raise LibraryFailureError
        raise guard_error(failure, self._failures, first, second)


def _flushing(call: Callable[..., int]) -> Callable[..., int]:
    """Keeps what a kernel prints in order with what Python prints."""

    def flushed(*arguments: object) -> int:
        sys.stdout.flush()
        try:
            return call(*arguments)
        finally:
            LIBC.fflush(None)

    return flushed
