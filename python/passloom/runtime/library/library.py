"""Connects compiled code to a sparse library, and cleans up after a call that fails."""

import ctypes
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from passloom.devices.cuda.device import the_device
from passloom.devices.memory import Device
from passloom.interrupts import holding_interrupts
from passloom.once import once
from passloom.runtime.abi import Machine, address_of
from passloom.runtime.description import Description
from passloom.runtime.functions import FunctionKernel, LibraryFailureError
from passloom.runtime.kernel import Kernel, Origin
from passloom.runtime.library.calls import Calls
from passloom.runtime.library.host import Host
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.handles.interface import FAILED, OPS, PARAMETERS, PREFIX

_DEVICES: dict[str, Callable[[], Device]] = {"host": Host, "cusparse": the_device}
"""That on which each library runs."""


class Connection:
    """The functions of the library interface, for compiled code to call."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._serving: Calls | None = None
        self._error: BaseException | None = None
        self._callbacks = {PREFIX + name: self._callback(name) for name in PARAMETERS}

    @property
    def addresses(self) -> dict[str, int]:
        return {name: address_of(callback) for name, callback in self._callbacks.items()}

    def serve(self, calls: Calls, function: Callable[..., Any], *arguments: object) -> Any:
        """Hold `lock`, and interrupts too: ctypes would swallow one in a callback."""
        outer, self._serving = self._serving, calls
        try:
            return function(*arguments)
        except LibraryFailureError:
            if self._error is None:
                raise
            raise self._error from None
        finally:
            self._serving, self._error = outer, None

    def _callback(self, name: str) -> Any:
        what = f"the library's {name}" if name in OPS else f"the device's {name}"

        def serve(*words: int) -> int:
            try:
                return int(getattr(self._serving, name)(*words) or 0)
            except PassloomError as error:
                self._error = PassloomError(f"{what} failed: {error}")
            except BaseException as error:  # Nothing may unwind into compiled code.
                self._error = error
            return FAILED

        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(PARAMETERS[name])))(serve)


class SparseLibrary(Connection):
    """For functions on the CPU. It serves one call at a time, and keeps its books between them."""

    def __init__(self, name: str, device: Callable[[], Device]) -> None:
        super().__init__()
        self.name, self._open = name, device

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

    def run(self, call: Callable[..., Any], arguments: Sequence[object]) -> Any:
        with self.lock, holding_interrupts():
            calls = self._calls
            calls.release_orphans()
            handles, buffers = set(calls.handles), set(calls.buffers)
            calls.snapshots = [each for each in arguments if isinstance(each, Tensor)]
            try:
                return self.serve(calls, call, *arguments)
            except BaseException:
                calls.release_all(handles, buffers)
                raise
            finally:
                calls.snapshots = ()


class LibraryKernel(FunctionKernel):
    """A kernel whose products run on `library`."""

    def __init__(self, description: Description, machine: Machine, origin: Origin) -> None:
        super().__init__(description, machine, origin)
        self.library = sparse_library(description.library)

    def __call__(self, *arguments: object, **sizes: Any) -> Any:
        return self.library.run(functools.partial(super().__call__, **sizes), arguments)


@once
def sparse_library(name: str | None) -> SparseLibrary:
    if name not in _DEVICES:
        raise PassloomError(f"unknown library {name!r}: the libraries are {', '.join(_DEVICES)}")
    return SparseLibrary(name, _DEVICES[name])


def function_kernel(description: Description, machine: Machine, origin: Origin) -> Kernel:
    return (LibraryKernel if description.library else FunctionKernel)(description, machine, origin)
