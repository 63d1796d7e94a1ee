"""The library interface, on top of any device: it checks each call and keeps the books."""

import itertools
import struct
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property, partialmethod

import numpy as np

from passloom.devices.memory import Device
from passloom.interrupts import raise_held_interrupt
from passloom.runtime.library.backend import Backend, Handle, ProductCall
from passloom.runtime.library.cusparse import cusparse_on
from passloom.runtime.library.host import Host
from passloom.runtime.library.panels import panels
from passloom.runtime.signature import DTYPES
from passloom.storage.arrays import address_of
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.handles.interface import ELEMENTS, MODES

_KINDS = {
    "spmv": ("spmat", "dnvec", "dnvec"),
    "spmm": ("spmat", "dnmat", "dnmat"),
    "sddmm": ("dnmat", "dnmat", "spmat"),
    "spgemm": ("spmat", "spmat", "spmat"),
}


class Calls:
    """One public method for each function of `handles/interface.py`."""

    def __init__(
        self, device: Device, launch: Callable[[int, int, int], None] | None = None
    ) -> None:
        self.device, self._launch = device, launch
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.handles: dict[int, Handle] = {}
        self.buffers: set[int] = set()
        self.snapshots: Sequence[Tensor] = ()
        """The arguments of the running call whose device copies may stay."""
        self.orphans: list[tuple[int, int]] = []
        """Resident copies whose snapshot is gone. A finalizer may run at any time, so they wait."""
        self._resident: dict[tuple[int, int], int] = {}
        self._numbers = itertools.count(1)

    @cached_property
    def backend(self) -> Backend:
        """Not before it is needed: most plans run where cuSPARSE is not installed."""
        return self.device if isinstance(self.device, Host) else cusparse_on(self.device)

    def release_all(
        self, kept_handles: Collection[int] = (), kept_buffers: Collection[int] = ()
    ) -> None:
        """After a failure, releasing may fail as well. The first error is the one to report."""
        for number in sorted(self.handles.keys() - kept_handles, reverse=True):
            with suppress(PassloomError, MemoryError):
                self.destroy(self.handles[number].kind, number)
        for buffer in self.buffers.difference(kept_buffers):
            self.release(buffer)

    def launch(self, kernel: int, blocks: int, arguments: int) -> None:
        if self._launch is None:
            raise PassloomError("only a function on the target 'cuda' or 'vulkan' has kernels")
        raise_held_interrupt()  # A long loop of launches ends here.
        self._launch(kernel, blocks, arguments)

    def allocate(self, size: int) -> int:
        if size < 0:
            raise PassloomError(f"cannot allocate {size} bytes")
        self.buffers.add(buffer := self.device.allocate(size))
        self.counts["allocations"] += 1
        return buffer

    def upload(self, source: int, size: int) -> int:
        self.release_orphans()  # A dead snapshot's address may be in use again.
        if (source, size) in self._resident:
            return self._resident[source, size]
        self.copy(buffer := self.allocate(size), source, size)
        for snapshot in self.snapshots:
            arrays = (array for bound in snapshot._bound.values() for array in bound[2])
            on_host = (array for array in arrays if isinstance(array, np.ndarray))
            if any((address_of(array), array.nbytes) == (source, size) for array in on_host):
                self.buffers.remove(buffer)
                self._resident[source, size] = buffer
                weakref.finalize(snapshot, self.orphans.append, (source, size))
                break
        return buffer

    def release(self, buffer: int) -> None:
        if buffer in self.buffers:
            self.buffers.remove(buffer)
            self.device.release(buffer)
        elif buffer not in self._resident.values():
            raise PassloomError("the buffer is released twice, or is not device memory")

    def release_orphans(self) -> None:
        while self.orphans:
            self.device.release(self._resident.pop(self.orphans.pop()))

    def copy(self, target: int, source: int, size: int) -> None:
        self.counts["copies"] += 1
        self.device.copy(target, source, size)

    def synchronize(self) -> None:
        self.device.synchronize()

    def create_env(self) -> int:
        return self._create(Handle("env"))

    def create_dnvec(self, values: int, size: int, element: int) -> int:
        return self._create(Handle("dnvec", (size,), DTYPES[ELEMENTS[element]], values))

    def create_dnmat(self, values: int, rows: int, columns: int, element: int) -> int:
        return self._create(Handle("dnmat", (rows, columns), DTYPES[ELEMENTS[element]], values))

    def _create_sparse(self, format: str, *words: int) -> int:
        rows, columns, entries, major, minor, values, element, *widths = words
        if len(set(widths)) > 1:  # cuSPARSE refuses even to describe such a matrix.
            raise PassloomError("a matrix needs one index type for both of its index buffers")
        dtype, types = DTYPES[ELEMENTS[element]], tuple(np.dtype(f"i{each}") for each in widths)
        handle = Handle(
            "spmat", (rows, columns), dtype, values, format, entries, (major, minor), types
        )
        return self._create(handle)

    def destroy(self, kind: str, number: int) -> None:
        handle = self._live(number, kind)
        del self.handles[number]
        self.backend.destroy(handle)

    def spmat_size(self, matrix: int, which: int) -> int:
        handle = self._live(matrix, "spmat")
        return (*handle.shape, handle.entries if handle.coming is None else handle.coming)[which]

    def set_csr_buffers(self, matrix: int, major: int, minor: int, values: int) -> None:
        handle = self._live(matrix, "spmat")
        handle.indices, handle.values = (major, minor), values
        handle.entries = self.spmat_size(matrix, 2)
        self.backend.rebind(handle)

    def _buffer_size(self, name: str, *words: int) -> int:
        product = self._product(name, *words)
        if not product.has_terms:
            return 0
        with panels(self.backend, product) as parts:
            return max(map(self.backend.workspace_size, parts))

    def _multiply(self, name: str, *words: int) -> None:
        product = self._product(name, *words[:-1])
        if product.has_terms:
            with panels(self.backend, product) as parts:
                for part in parts:
                    self.backend.multiply(part, words[-1])
            return
        if product.beta == 1:
            return
        result = np.zeros(product.c.size, product.c.dtype)
        if product.beta:
            self.device.copy(address_of(result), product.c.values, result.nbytes)
            result *= product.scalars[1]
        self.device.copy(product.c.values, address_of(result), result.nbytes)

    def spgemm(self, *words: int) -> None:
        product = self._product("spgemm", *words)
        product.c.coming = self.backend.spgemm(product) if product.has_terms else 0

    def spgemm_copy(self, env: int, c: int) -> None:
        self._live(env, "env")
        matrix = self._live(c, "spmat")
        if matrix.entries != matrix.coming:
            raise PassloomError("it must follow an spgemm and a set_csr_buffers on the matrix")
        if matrix.entries:
            self.backend.spgemm_copy(matrix)
        else:
            positions = np.zeros(matrix.shape[0] + 1, matrix.index_types[0])
            self.device.copy(matrix.indices[0], address_of(positions), positions.nbytes)

    create_csr = partialmethod(_create_sparse, "csr")
    create_csc = partialmethod(_create_sparse, "csc")
    create_coo = partialmethod(_create_sparse, "coo")
    destroy_env = partialmethod(destroy, "env")
    destroy_dnvec = partialmethod(destroy, "dnvec")
    destroy_dnmat = partialmethod(destroy, "dnmat")
    destroy_spmat = partialmethod(destroy, "spmat")
    spmv_buffer_size = partialmethod(_buffer_size, "spmv")
    spmm_buffer_size = partialmethod(_buffer_size, "spmm")
    sddmm_buffer_size = partialmethod(_buffer_size, "sddmm")
    spmv = partialmethod(_multiply, "spmv")
    spmm = partialmethod(_multiply, "spmm")
    sddmm = partialmethod(_multiply, "sddmm")

    def _create(self, handle: Handle) -> int:
        self.backend.create(handle)
        self.counts[handle.kind] += 1
        self.handles[number := next(self._numbers)] = handle
        return number

    def _live(self, number: int, kind: str) -> Handle:
        handle = self.handles.get(number)
        if handle is None or handle.kind != kind:
            given = "one that is destroyed" if handle is None else f"a {handle.kind}"
            raise PassloomError(f"expected a {kind} handle, got {given}")
        return handle

    def _product(self, name: str, env: int, *words: int) -> ProductCall:
        alpha, beta = (
            complex(*struct.unpack("2d", struct.pack("2q", *words[n : n + 2]))) for n in (0, 4)
        )
        a, b, c = map(self._live, (words[2], words[3], words[6]), _KINDS[name])
        modes = tuple(MODES[word] for word in words[7:])
        left, right = (
            h.shape if m == "none" else h.shape[::-1] for h, m in zip((a, b), modes, strict=True)
        )
        if left[1] != right[0] or c.shape != (left[0], *right[1:]):
            raise PassloomError(f"cannot multiply {left} by {right} into {c.shape}")
        if not a.dtype == b.dtype == c.dtype:
            raise PassloomError(f"the element types differ: {a.dtype}, {b.dtype} and {c.dtype}")
        if c.dtype.kind != "c":  # cuSPARSE refuses to conjugate real numbers.
            modes = tuple(mode.replace("conjugate", "transpose") for mode in modes)
        # An SpGEMM would add what it finds in the buffers that `c` gets afterwards.
        product = ProductCall(
            name, self._live(env, "env"), alpha, a, b, beta if c.size else 0, c, modes
        )
        _require_supported(product)
        return product


def _require_supported(product: ProductCall) -> None:
    """These are cuSPARSE's rules. The host library keeps them, so that it can stand in."""
    name, matrices = product.name, [h for h in (product.a, product.b, product.c) if h.format]
    if len({each for matrix in matrices for each in matrix.index_types}) > 1:
        raise PassloomError("its matrices need one index type")
    if name in ("sddmm", "spgemm") and (others := {m.format for m in matrices} - {"csr"}):
        raise PassloomError(f"it takes only CSR matrices, not {str(min(others, key=str)).upper()}")
    if name == "sddmm" and "conjugate" in product.modes:
        raise PassloomError("it cannot conjugate a factor")
    if name == "spgemm" and set(product.modes) != {"none"}:
        raise PassloomError("it cannot transpose a factor")
    if name == "spgemm" and product.beta:
        raise PassloomError("it cannot add to a matrix that has entries, so beta must be 0")
