"""cuSPARSE's generic API through ctypes, on the default stream."""

import ctypes
from ctypes import byref, c_int64, c_size_t, c_void_p
from functools import partial
from importlib import metadata
from itertools import repeat
from typing import Any

from passloom.devices.cuda.device import CudaDevice
from passloom.devices.memory import Device
from passloom.once import once
from passloom.runtime.library.backend import Handle, ProductCall
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.handles.interface import MODES

# The enumerations of cusparse.h and library_types.h. MODES is in their order too.
_DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}
_INDEX_TYPES = {4: 2, 8: 3}
_BASE_ZERO, _ORDER_ROW, _DEFAULT_ALGORITHM, _SPGEMM_IN_CHUNKS = 0, 2, 0, 5
_ALLOCATION_FAILED, _INSUFFICIENT_RESOURCES = 2, 11

_TERMS_IN_A_CHUNK = 2**27
_WHEELS = {"nvJitLink": "nvidia-nvjitlink", "cusparse": "nvidia-cusparse"}
_NAMES = {"spmv": "SpMV", "spmm": "SpMM", "sddmm": "SDDMM"}
_DESTROYERS = {"dnvec": "DestroyDnVec", "dnmat": "DestroyDnMat", "spmat": "DestroySpMat"}


class _ExhaustedError(PassloomError):
    """The work is too large for the algorithm."""


_ERRORS = {_ALLOCATION_FAILED: MemoryError, _INSUFFICIENT_RESOURCES: _ExhaustedError}


@once
def cusparse_on(device: Device) -> "CuSparse":
    if not isinstance(device, CudaDevice):
        raise PassloomError(f"'{device.name}' has no sparse library")
    return CuSparse(device, load_library())


def load_library() -> ctypes.CDLL:
    """The cuSPARSE of CUDA 13 or 12, from NVIDIA's wheels or else from the system."""
    wheels, system = (
        [list(map(find, _WHEELS, repeat(major))) for major in (13, 12)]
        for find in (_in_wheel, _file_name)
    )
    failure = None
    for paths in filter(all, wheels + system):
        try:
            _, sparse = (ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in paths)
        except OSError as error:
            failure = failure or error
            continue
        sparse.cusparseGetErrorString.restype = ctypes.c_char_p
        return sparse
    raise PassloomError(f"cannot load cuSPARSE ({failure}): pip install 'passloom[cuda]'")


def _file_name(library: str, major: int) -> str:
    return f"lib{library}.so.{12 if library == 'cusparse' else major}"


def _in_wheel(library: str, major: int) -> str:
    """Empty if the wheel is not installed. From CUDA 13 on, its name has no suffix."""
    try:
        files = metadata.files(_WHEELS[library] + ("-cu12" if major == 12 else "")) or []
    except metadata.PackageNotFoundError:
        return ""
    return next(
        (str(file.locate()) for file in files if file.name == _file_name(library, major)), ""
    )


class CuSparse:
    def __init__(self, device: CudaDevice, sparse: Any) -> None:
        self._device, self._sparse = device, sparse
        # Creating a context is slow, so all environments share one.
        self._context = c_void_p()
        self._call("Create", byref(self._context))

    def create(self, handle: Handle) -> None:
        if handle.kind == "env":
            return
        native, sizes = c_void_p(), list(map(c_int64, handle.shape))
        values, element = c_void_p(handle.values), _DATA_TYPES[handle.dtype.name]
        if handle.kind == "dnvec":
            self._call("CreateDnVec", byref(native), *sizes, values, element)
        elif handle.kind == "dnmat":
            stride = c_int64(handle.pitch or max(handle.shape[1], 1))
            self._call("CreateDnMat", byref(native), *sizes, stride, values, element, _ORDER_ROW)
        else:
            types = [_INDEX_TYPES[each.itemsize] for each in handle.index_types]
            types = types[:1] if handle.format == "coo" else types
            buffers = [*map(c_void_p, handle.indices), values]
            name, entries = f"Create{str(handle.format).title()}", c_int64(handle.entries)
            self._call(name, byref(native), *sizes, entries, *buffers, *types, _BASE_ZERO, element)
        handle.native = native

    def destroy(self, handle: Handle) -> None:
        self._drop_pending(handle)
        if handle.native is not None:
            self._call(_DESTROYERS[handle.kind], handle.native)

    def rebind(self, matrix: Handle) -> None:
        self._call(
            "CsrSetPointers", matrix.native, *map(c_void_p, (*matrix.indices, matrix.values))
        )

    def workspace_size(self, product: ProductCall) -> int:
        size = c_size_t()
        self._call(f"{_NAMES[product.name]}_bufferSize", *self._arguments(product), byref(size))
        return size.value

    def multiply(self, product: ProductCall, workspace: int) -> None:
        self._call(_NAMES[product.name], *self._arguments(product), c_void_p(workspace))

    def spgemm(self, product: ProductCall) -> int:
        """The default algorithm is quickest, but holds all terms at once."""
        try:
            self._compute_spgemm(product, _DEFAULT_ALGORITHM)
        except (_ExhaustedError, MemoryError):
            self._compute_spgemm(product, _SPGEMM_IN_CHUNKS)
        sizes = [c_int64() for _ in range(3)]
        self._call("SpMatGetSize", product.c.native, *map(byref, sizes))
        return sizes[2].value

    def _compute_spgemm(self, product: ProductCall, algorithm: int) -> None:
        self._drop_pending(product.c)
        descriptor, workspaces = c_void_p(), list[int]()
        self._call("SpGEMM_createDescr", byref(descriptor))
        arguments = [*self._arguments(product, algorithm), descriptor]
        product.c.pending = arguments, workspaces

        def workspace(size: c_size_t) -> c_void_p:
            workspaces.append(self._device.allocate(size.value))
            return c_void_p(workspaces[-1])

        # A phase that is given no workspace tells the size that it needs.
        estimate, bound, compute = (
            partial(self._call, f"SpGEMM_{phase}", *arguments)
            for phase in ("workEstimation", "estimateMemory", "compute")
        )
        size, needed = c_size_t(), c_size_t()
        estimate(byref(size), None)
        estimate(byref(size), workspace(size))
        if algorithm == _DEFAULT_ALGORITHM:
            compute(byref(needed), None)
        else:
            self._call("SpGEMM_getNumProducts", descriptor, byref(terms := c_int64()))
            share = ctypes.c_float(_TERMS_IN_A_CHUNK / max(terms.value, _TERMS_IN_A_CHUNK))
            bound(share, byref(size), None, None)
            bound(share, byref(size), workspace(size), byref(needed))
            self._device.release(workspaces.pop())
        compute(byref(needed), workspace(needed))

    def spgemm_copy(self, matrix: Handle) -> None:
        self._call("SpGEMM_copy", *matrix.pending[0])

    def _drop_pending(self, matrix: Handle) -> None:
        if matrix.pending is not None:
            (arguments, workspaces), matrix.pending = matrix.pending, None
            for workspace in workspaces:
                self._device.release(workspace)
            self._call("SpGEMM_destroyDescr", arguments[-1])

    def _arguments(self, product: ProductCall, algorithm: int = _DEFAULT_ALGORITHM) -> list[Any]:
        """What all products' functions begin with."""
        alpha, beta = (ctypes.create_string_buffer(each.tobytes(), 16) for each in product.scalars)
        modes = [MODES.index(mode) for mode in product.modes[: 1 if product.name == "spmv" else 2]]
        a, b, c = (each.native for each in (product.a, product.b, product.c))
        element = _DATA_TYPES[product.c.dtype.name]
        return [self._context, *modes, alpha, a, b, beta, c, element, algorithm]

    def _call(self, name: str, *arguments: object) -> None:
        with self._device.driver.current():  # cuSPARSE works in the context that it finds.
            status = getattr(self._sparse, f"cusparse{name}")(*arguments)
        if status:
            error = _ERRORS.get(status, PassloomError)
            raise error(f"cusparse{name}: {self._sparse.cusparseGetErrorString(status).decode()}")
