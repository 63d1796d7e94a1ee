"""Another library's arrays on the stand-in's GPU, with CuPy's names.

NumPy makes and reads the capsules, so that no struct is declared here as the product declares it.
"""

import ctypes
import sys
import weakref
from types import SimpleNamespace

import numpy as np

_pointer = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def words_of(capsule):
    """The 32-bit words of the managed tensor, and the place of its `DLTensor` among them."""
    is_versioned = "versioned" in repr(capsule)
    address = _pointer(capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
    return (ctypes.c_int32 * 20).from_address(address), 8 * is_versioned


def moved(capsule, source, target):
    words, start = words_of(capsule)
    assert tuple(words[start + 2 : start + 4]) == source
    words[start + 2 : start + 4] = target
    return capsule


def in_device_memory(stand_in, values):
    """A NumPy array whose memory is freed with its last view."""
    values = np.asarray(values)
    address = stand_in.memory.allocate(max(values.nbytes, 1))
    memory = (ctypes.c_uint8 * max(values.nbytes, 1)).from_address(address)
    weakref.finalize(memory, stand_in.memory.free, address)
    array = np.ndarray(values.shape, values.dtype, memory)
    array[...] = values
    return array


class Dense:
    def __init__(self, view, device=(2, 0), is_legacy=False):
        self.view, self.device, self.is_legacy, self.streams = view, device, is_legacy, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, **newer):
        if self.is_legacy and newer:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return moved(self.view.__dlpack__(**newer), (1, 0), self.device)


class Sparse(SimpleNamespace):
    pass


def install_cupy(monkeypatch, stand_in):
    """Returns what puts a NumPy or SciPy array on the GPU as it is, valid or not."""

    class CuPyArray(Dense):
        flags = property(lambda self: self.view.flags)

        def copy(self, order):
            return put(self.view.copy(order))

    def put(data):
        if not hasattr(data, "format"):
            return CuPyArray(in_device_memory(stand_in, data))
        names = ("data",) if data.format == "coo" else ("data", "indices", "indptr")
        arrays = {name: put(getattr(data, name)) for name in names}
        return Sparse(format=data.format, shape=data.shape, get=data.copy, **arrays)

    sparse = SimpleNamespace(issparse=lambda data: isinstance(data, Sparse))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", sparse)
    return put


def consume(producer, library=np, **options):
    """What `from_dlpack` of a library for GPUs would give, as a view of the stand-in's memory."""
    assert producer.__dlpack_device__() == (2, 0)
    capsule = moved(producer.__dlpack__(**options), (2, 0), (1, 0))
    on_host = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))
    return library.from_dlpack(on_host)
