"""The driver's functions as C callbacks. They check their calls, and can be made to fail."""
# ruff: noqa: N802 (the methods have the names of the driver's functions)

import ctypes
import itertools
import math
import shutil
import subprocess
import threading
import time
from collections import Counter
from ctypes import POINTER, c_int, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import pytest

from passloom.devices.cuda import driver as cuda
from support.cuda.memory import FaultError, Memory
from support.cuda.simulator import Program

needs_ptxas = pytest.mark.skipif(
    not shutil.which("ptxas"), reason="needs ptxas, from CUDA's toolkit, on the PATH"
)

_INVALID, _FULL, _FAULT = 1, 2, 700
_NAMES = {
    _INVALID: b"CUDA_ERROR_INVALID_VALUE",
    _FULL: b"CUDA_ERROR_OUT_OF_MEMORY",
    _FAULT: b"CUDA_ERROR_ILLEGAL_ADDRESS",
}
_POOL = 8192
_WITHOUT_CONTEXT = ("cuInit", "cuDevice", "cuCtxPush")
# MLIR's runtime library calls these too.
_PARAMETERS = cuda.PARAMETERS | {
    "cuModuleLoadData": [POINTER(c_void_p), ctypes.c_char_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuStreamCreate": [POINTER(c_void_p), c_uint],
    "cuStreamDestroy_v2": [c_void_p],
    "cuMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_void_p],
}


class StandIn:
    def __init__(self, size=1 << 24):
        self.memory, self.objects, self.calls = Memory(size), {}, []
        self.copies = []
        """Of each `cuMemcpy`, its direction ("HtoD", "DtoH" or "DtoD") and its bytes."""
        self.waits = []
        """The streams that were made to wait for the default one."""
        self.kept_bytes, self._depths = 0, Counter()
        self.failing = None
        """A function's name, and how many of its calls succeed first."""
        self._handles, self._fault, self._reason = itertools.count(1), None, b""
        self.library = SimpleNamespace(**{name: self._callback(name) for name in _PARAMETERS})

    def install(self, monkeypatch):
        driver = cuda.Driver(self.library)
        monkeypatch.setattr(cuda, "the_driver", lambda: driver)
        return self

    @property
    def depth(self):
        """How often this thread has pushed the context, and not popped it."""
        return self._depths[threading.get_ident()]

    @property
    def held(self):
        """What has not been released, but for modules and their functions."""
        others = [each for each in self.objects.values() if not isinstance(each, str | Program)]
        return [*self.memory.sizes, *others, *["context"] * self._depths.total()]

    def _callback(self, name):
        def serve(*arguments):
            if name.startswith("cuGetError"):
                status, text = arguments
                text[0] = _NAMES[status] if name.endswith("Name") else self._reason
                return 0
            self.calls.append(name)
            try:
                if self.failing and self.failing == (name, self.calls.count(name) - 1):
                    raise ValueError("out of order")
                assert self.depth or name.startswith(_WITHOUT_CONTEXT), "there is no context"
                getattr(self, name.removeprefix("cu").removesuffix("_v2"))(*arguments)
            except Exception as error:
                self._reason = repr(error).encode()
                return {FaultError: _FAULT, MemoryError: _FULL}.get(type(error), _INVALID)
            return 0

        return ctypes.CFUNCTYPE(c_int, *_PARAMETERS[name])(serve)

    def _new(self, result, content):
        result[0] = handle = next(self._handles)
        self.objects[handle] = content

    def _destroy(self, handle):
        del self.objects[handle]

    def _synchronize(self, *_):
        if self._fault:
            raise self._fault

    ModuleUnload = EventDestroy = StreamDestroy = _destroy
    CtxSynchronize = EventSynchronize = StreamSynchronize = _synchronize

    def Init(self, flags):
        assert flags == 0

    def DeviceGet(self, device, number):
        device[0] = number

    def DeviceGetName(self, name, size, device):
        ctypes.memmove(name, b"simulator\0", 10)

    def DevicePrimaryCtxRetain(self, context, device):
        context[0] = 4096

    def CtxPushCurrent(self, context):
        assert context == 4096
        self._depths[threading.get_ident()] += 1

    def CtxPopCurrent(self, context):
        self._depths[threading.get_ident()] -= 1

    def ModuleLoadData(self, module, ptx):
        self._new(module, ptx.decode())

    def ModuleLoadDataEx(self, module, ptx, count, options, values):
        if b".version" not in ptx:
            given = dict(zip(options[:count], values[:count], strict=True))
            ctypes.memmove(given[cuda.CU_JIT_ERROR_LOG_BUFFER], b"Missing .version", 16)
            raise ValueError("invalid PTX")
        self.ModuleLoadData(module, ptx)

    def ModuleGetFunction(self, function, module, name):
        self._new(function, Program(self.objects[module], name.decode()))

    def FuncSetAttribute(self, *_):
        raise NotImplementedError("dynamic shared memory")

    def MemAlloc(self, address, size):
        assert size > 0
        address[0] = self.memory.allocate(size)

    def MemFree(self, address):
        self.memory.free(address)

    def DeviceGetDefaultMemPool(self, pool, device):
        pool[0] = _POOL

    def MemPoolGetAttribute(self, pool, attribute, value):
        assert (pool, attribute) == (_POOL, cuda.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        c_uint64.from_address(value).value = self.kept_bytes

    def MemPoolSetAttribute(self, pool, attribute, value):
        assert (pool, attribute) == (_POOL, cuda.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        self.kept_bytes = c_uint64.from_address(value).value

    def MemAllocAsync(self, address, size, stream):
        assert stream is None
        self.MemAlloc(address, size)

    def MemFreeAsync(self, address, stream):
        assert stream is None
        self.MemFree(address)

    def Memcpy(self, target, source, size):
        self._synchronize()
        for address in filter(self.memory.__contains__, (source, target)):
            self.memory.check(address, size)
        sides = ["D" if address in self.memory else "H" for address in (source, target)]
        self.copies.append(("to".join(sides), size))
        ctypes.memmove(target, source, size)

    def MemcpyAsync(self, target, source, size, stream):
        ctypes.memmove(target, source, size)

    def LaunchKernel(self, function, *rest):
        *sizes, _shared, _stream, pointers, _extra = rest
        program, grid, block = self.objects[function], sizes[:3], sizes[3:]
        assert math.prod(block) <= 1024, "too many threads"
        arguments = [
            int.from_bytes(ctypes.string_at(pointers[number], size), "little")
            for number, size in enumerate(program.parameters.values())
        ]
        try:
            program.launch(self.memory, arguments, grid, block)
        except FaultError as fault:  # A launch returns before the kernel runs.
            self._fault = fault

    def StreamCreate(self, stream, flags):
        self._new(stream, ["stream"])

    def StreamWaitEvent(self, stream, event, flags):
        assert self.objects[event], "the event was never recorded"
        self.waits.append(stream)

    def EventCreate(self, event, flags):
        self._new(event, [])

    def EventRecord(self, event, stream):
        self.objects[event][:] = [time.perf_counter()]

    def EventElapsedTime(self, milliseconds, start, stop):
        milliseconds[0] = 1e3 * (self.objects[stop][0] - self.objects[start][0])


def assemble(kernel, directory, chip="sm_80"):
    """What `ptxas` says about the kernel's PTX."""
    kernel.export(directory)
    (ptx,) = directory.glob("*.ptx")
    command = ["ptxas", "-v", f"-arch={chip}", ptx, "-o", directory / "kernel.cubin"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr
