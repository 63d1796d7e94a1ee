"""The CUDA driver through ctypes, on the primary context of the first visible GPU."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from passloom.once import once
from passloom_plugin.core.errors import PassloomError

LIBRARY = "libcuda.so.1"

_Handle = c_void_p
_Address = c_uint64
PARAMETERS: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_void_p, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(_Handle), c_int],
    "cuCtxPushCurrent_v2": [_Handle],
    "cuCtxPopCurrent_v2": [POINTER(_Handle)],
    "cuCtxSynchronize": [],
    "cuModuleLoadDataEx": [POINTER(_Handle), c_char_p, c_uint, POINTER(c_int), POINTER(c_void_p)],
    "cuModuleGetFunction": [POINTER(_Handle), _Handle, c_char_p],
    "cuModuleUnload": [_Handle],
    "cuFuncSetAttribute": [_Handle, c_int, c_int],
    "cuDeviceGetDefaultMemPool": [POINTER(_Handle), c_int],
    "cuMemPoolGetAttribute": [_Handle, c_int, c_void_p],
    "cuMemPoolSetAttribute": [_Handle, c_int, c_void_p],
    "cuMemAllocAsync": [POINTER(_Address), c_size_t, _Handle],
    "cuMemFreeAsync": [_Address, _Handle],
    "cuMemcpy": [_Address, _Address, c_size_t],
    "cuLaunchKernel": [_Handle, *[c_uint] * 7, _Handle, POINTER(c_void_p), POINTER(c_void_p)],
    "cuStreamSynchronize": [_Handle],
    "cuStreamWaitEvent": [_Handle, _Handle, c_uint],
    "cuEventCreate": [POINTER(_Handle), c_uint],
    "cuEventRecord": [_Handle, _Handle],
    "cuEventSynchronize": [_Handle],
    "cuEventElapsedTime": [POINTER(c_float), _Handle, _Handle],
    "cuEventDestroy_v2": [_Handle],
}
"""As cuda.h declares them. Each function returns a status, which is 0 for success."""

CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 5, 6
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4
CU_EVENT_DISABLE_TIMING = 2
CUDA_ERROR_OUT_OF_MEMORY = 2

_NEEDS = "the target 'cuda' needs an NVIDIA GPU and its driver"


@once
def the_driver() -> "Driver":
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise PassloomError(f"{_NEEDS}, but there is no driver: {error}") from None
    return Driver(library)


class Driver:
    """All methods but `current`, `call_in_context` and `unload` need the context to be current."""

    def __init__(self, library: Any) -> None:
        self._functions = {}
        for name, parameters in PARAMETERS.items():
            if not hasattr(library, name):
                raise PassloomError(f"{_NEEDS}, but {LIBRARY} lacks {name}")
            self._functions[name] = getattr(library, name)
            self._functions[name].argtypes = parameters
        self.device, self._context = c_int(), _Handle()
        self._entries = _ContextEntries(self)
        try:
            self.call("cuInit", 0)
            self.call("cuDeviceGet", byref(self.device), 0)
            self.call("cuDevicePrimaryCtxRetain", byref(self._context), self.device)
        except PassloomError as error:
            raise PassloomError(f"{_NEEDS}, but no GPU can be used: {error}") from None

    def call(self, name: str, *arguments: object) -> None:
        if status := self._functions[name](*arguments):
            raise self._error(name, status)

    def _error(self, name: str, status: int) -> Exception:
        code, meaning = c_char_p(), c_char_p()
        self._functions["cuGetErrorName"](status, byref(code))
        self._functions["cuGetErrorString"](status, byref(meaning))
        reason = b": ".join(filter(None, (code.value, meaning.value))).decode()
        error = MemoryError if status == CUDA_ERROR_OUT_OF_MEMORY else PassloomError
        return error(f"{name.removesuffix('_v2')} failed with {reason or status}")

    def call_in_context(self, name: str, *arguments: object) -> None:
        if not self._entries.depth:
            with self._entries:
                self.call(name, *arguments)
        elif status := self._functions[name](*arguments):
            raise self._error(name, status)

    @property
    def device_name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self.device)
        return name.value.decode()

    def current(self) -> AbstractContextManager[None]:
        """Nothing inside may make another context current."""
        return self._entries

    def load(self, ptx: bytes) -> _Handle:
        """Compiles `ptx` for the GPU. The caller unloads the module."""
        module, log = _Handle(), ctypes.create_string_buffer(4096)
        options = (c_int * 2)(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            self.call("cuModuleLoadDataEx", byref(module), ptx, len(options), options, values)
        except PassloomError as error:
            raise PassloomError(f"{error}\n{log.value.decode(errors='replace')}".strip()) from None
        return module

    def unload(self, module: _Handle) -> None:
        with suppress(PassloomError), self.current():
            self.call("cuModuleUnload", module)

    def seconds_of(self, enqueue: Callable[[], object]) -> float:
        """How long the GPU takes over what `enqueue` puts on the default stream."""
        milliseconds = c_float()
        with self.event() as start, self.event() as stop:
            self.call("cuEventRecord", start, None)
            enqueue()
            self.call("cuEventRecord", stop, None)
            self.call("cuEventSynchronize", stop)
            self.call("cuEventElapsedTime", byref(milliseconds), start, stop)
        return milliseconds.value / 1e3

    @contextmanager
    def event(self, flags: int = 0) -> Iterator[_Handle]:
        event = _Handle()
        self.call("cuEventCreate", byref(event), flags)
        with self._finally("cuEventDestroy_v2", event):
            yield event

    @contextmanager
    def _finally(self, name: str, *arguments: object) -> Iterator[None]:
        """After a fault every call fails, and must not hide the first error."""
        try:
            yield
        except BaseException:
            with suppress(PassloomError):
                self.call(name, *arguments)
            raise
        self.call(name, *arguments)


class _ContextEntries(threading.local):
    """Only a thread's outermost entry pushes the context, which costs more than most calls."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._popped, self.depth = driver, byref(_Handle()), 0

    def __enter__(self) -> None:
        if not self.depth:
            self._driver.call("cuCtxPushCurrent_v2", self._driver._context)
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:  # After a fault this fails too, and must not hide the first error.
            self._driver._functions["cuCtxPopCurrent_v2"](self._popped)
