"""Connects compiled code to a sparse library, and cleans up after a call that fails."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from passloom.interrupts import holding_interrupts
from passloom.once import once
from passloom.runtime.abi import Machine
from passloom.runtime.description import Description
from passloom.runtime.functions import FunctionKernel, LibraryFailureError
from passloom.runtime.kernel import Kernel, Origin
from passloom.runtime.library.backend import Backend
from passloom.runtime.library.calls import Calls
from passloom.runtime.library.cusparse import CuSparse, load_libraries
from passloom.runtime.library.host import Host
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.handles.interface import FAILED, PARAMETERS, PREFIX

_BACKENDS: dict[str, Callable[[], Backend]] = {
    "host": Host,
    "cusparse": lambda: CuSparse(*load_libraries()),
}


class SparseLibrary:
    """It serves one kernel call at a time."""

    def __init__(self, name: str, backend: Callable[[], Backend]) -> None:
        self.name = name
        self._open = backend
        self._lock = threading.RLock()
        self._error: BaseException | None = None
        self._callbacks = {PREFIX + name: self._callback(name) for name in PARAMETERS}

    @functools.cached_property
    def _calls(self) -> Calls:
        """Opened by the first call, so that a machine with no GPU can compile and export."""
        return Calls(self._open())

    @property
    def counts(self) -> Mapping[str, int]:
        """Totals of allocations, copies, and handles by kind, and what is still alive."""
        calls = self._calls
        alive = {"live handles": len(calls.handles), "live buffers": len(calls.buffers)}
        totals = ("allocations", "copies", "env", "dnvec", "dnmat", "spmat")
        return {name: calls.counts[name] for name in totals} | alive

    @property
    def addresses(self) -> dict[str, int]:
        return {
            name: ctypes.cast(callback, ctypes.c_void_p).value or 0
            for name, callback in self._callbacks.items()
        }

    def run(self, call: Callable[..., Any], arguments: Sequence[object]) -> Any:
        with self._lock, holding_interrupts():  # ctypes would swallow one in a callback.
            calls = self._calls
            calls.release_orphans()
            handles, buffers = set(calls.handles), set(calls.buffers)
            calls.snapshots = [each for each in arguments if isinstance(each, Tensor)]
            try:
                return call(*arguments)
            except BaseException as failure:
                self._release(calls.handles.keys() - handles, calls.buffers - buffers)
                error, self._error = self._error, None
                if isinstance(failure, LibraryFailureError) and error is not None:
                    raise error from None
                raise
            finally:
                calls.snapshots = ()

    def _release(self, handles: set[int], buffers: set[int]) -> None:
        # After a failure, releasing may fail as well. The first error is the one to report.
        for number in sorted(handles, reverse=True):
            with contextlib.suppress(PassloomError):
                self._calls.destroy(self._calls.handles[number].kind, number)
        for buffer in buffers:
            with contextlib.suppress(PassloomError):
                self._calls.release(buffer)

    def _callback(self, name: str) -> Any:
        def serve(*words: int) -> int:
            try:
                return int(getattr(self._calls, name)(*words) or 0)
            except PassloomError as error:
                self._error = PassloomError(f"the library's {name} failed: {error}")
            except BaseException as error:  # Nothing may unwind into compiled code.
                self._error = error
            return FAILED

        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(PARAMETERS[name])))(serve)


class LibraryKernel(FunctionKernel):
    """A kernel whose products run on `library`."""

    def __init__(self, description: Description, machine: Machine, origin: Origin) -> None:
        super().__init__(description, machine, origin)
        self.library = sparse_library(description.library)

    def __call__(self, *arguments: object, **sizes: Any) -> Any:
        return self.library.run(functools.partial(super().__call__, **sizes), arguments)


@once
def sparse_library(name: str | None) -> SparseLibrary:
    if name not in _BACKENDS:
        raise PassloomError(f"unknown library {name!r}: the libraries are {', '.join(_BACKENDS)}")
    return SparseLibrary(name, _BACKENDS[name])


def function_kernel(description: Description, machine: Machine, origin: Origin) -> Kernel:
    return (LibraryKernel if description.library else FunctionKernel)(description, machine, origin)
