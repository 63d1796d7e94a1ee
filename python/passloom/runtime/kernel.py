"""A compiled function, callable with NumPy and SciPy data."""

import ctypes
import operator
import struct
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from passloom.runtime.arguments import Bound, binder
from passloom.runtime.jit import LIBC, Library
from passloom.runtime.results import ResultReader
from passloom.runtime.signature import Signature, Size
from passloom.runtime.snapshot import tensor
from passloom.runtime.support import CALL, OUT_OF_MEMORY, support_addresses
from passloom.runtime.tensors import Tensor
from passloom.runtime.wrapper import PACKED
from passloom_plugin.core.diagnostics import PassloomError

_frame_part = operator.itemgetter(0)


class Kernel:
    """What `passloom.compile` returns. Any number of threads may call it at once.

    A call returns None, the one result, or a tuple of the results.
    """

    def __init__(self, signature: Signature, library: Library, failures: Sequence[str]) -> None:
        self._signature, self._library, self._failures = signature, library, failures
        self._binders = [binder(parameter.type) for parameter in signature.parameters]
        self._buffers = [each.number for each in signature.parameters if each.type.is_buffer]
        self._reader = ResultReader(signature.results)
        self._entry = ctypes.c_void_p(library.addresses[PACKED])
        # With no argument types to convert, ctypes is quickest. It releases the GIL for the call.
        self._call = ctypes.CFUNCTYPE(ctypes.c_int)(support_addresses()[CALL])

    def __repr__(self) -> str:
        return f"<passloom.Kernel {self._signature}>"

    def __call__(self, *arguments: object) -> Any:
        # This runs in a few microseconds, so it avoids comprehensions and needless calls.
        if len(arguments) != len(self._binders):
            self._signature.check_count(len(arguments))
        bound: list[Bound] = []
        try:
            for bind in self._binders:
                bound.append(bind(arguments[len(bound)]))
        except PassloomError as error:
            raise PassloomError(f"{self._signature.parameters[len(bound)]}: {error}") from None
        for size, other in self._signature.equal_sizes:
            expected = other if isinstance(other, int) else bound[other[0]][1][other[1] or 0]
            if bound[size[0]][1][size[1] or 0] != expected:
                self._reject_sizes(bound, size, other, expected)
        if self._buffers:
            self._separate_from_buffers(bound, arguments)

        frame, results = b"".join(map(_frame_part, bound)), self._reader.new_struct()
        if self._library.prints:
            sys.stdout.flush()
        failure = self._call(self._entry, frame, results)
        if self._library.prints:
            LIBC.fflush(None)
        if failure:
            self._raise(failure, *struct.unpack_from("2q", results))
        return self._reader.read(results, set())

    def _separate_from_buffers(self, bound: list[Bound], arguments: Sequence[Any]) -> None:
        """A tensor is a value: writing a memref that shares its memory must not change it."""
        for number, (_, _, arrays) in enumerate(bound):
            if number not in self._buffers and type(arguments[number]) is not Tensor:
                for buffer in self._buffers:
                    for array in arrays:
                        if np.may_share_memory(array, arguments[buffer]):
                            bound[number] = self._binders[number](tensor(arguments[number]))

    def _reject_sizes(
        self, bound: list[Bound], size: Size, other: Size | int, expected: int
    ) -> NoReturn:
        parameters = self._signature.parameters
        actual = bound[size.parameter][1][size.dimension or 0]
        if isinstance(other, int):
            raise PassloomError(f"{size.describe(parameters)} is {actual}, but must be {expected}")
        raise PassloomError(
            f"{other.describe(parameters)} is {expected}, "
            f"but must equal {size.describe(parameters)}, which is {actual}"
        )

    def _raise(self, failure: int, first: int, second: int) -> NoReturn:
        if failure == OUT_OF_MEMORY:
            raise MemoryError(f"@{self._signature.name} cannot allocate {first % 2**64} bytes")
        raise PassloomError(self._failures[failure - 1].format(first, second))
