"""cuSPARSE's own calls at their best: descriptors, workspace and preprocessing are made once."""

from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_void_p
from functools import partial

import numpy as np

from benchmarks.gpu_operands import repeated
from benchmarks.gpu_products import Problem
from passloom import PassloomError
from passloom.devices.memory import Device, DeviceArray
from passloom.runtime.library.backend import Handle, ProductCall
from passloom.runtime.library.cusparse import cusparse_on

# The algorithms for CSR, as cusparse.h numbers them.
_SPMV = {"ALG1": 2, "ALG2": 3}
_SPMM = {"ALG1": 4, "ALG2": 6, "ALG3": 12}
_SDDMM = {"default": 0}


def algorithms(problem: Problem) -> dict[str, int]:
    """Those of its last call."""
    if "W" not in problem.dense:
        return _SDDMM
    return _SPMV if len(problem.shape) == 1 else _SPMM


class Baseline(ExitStack):
    """An SDDMM, a product with a dense operand, or one after the other."""

    def __init__(self, device: Device, problem: Problem) -> None:
        super().__init__()
        self._device, self._library, self._problem = device, cusparse_on(device), problem
        self._calls: list[Callable[[], int]] = []
        self._outputs: list[DeviceArray] = []

    def prepare(self, algorithm: int) -> DeviceArray:
        """Where each run leaves its result."""
        dense = {name: self._dense(each.array) for name, each in self._problem.dense.items()}
        result: DeviceArray = self._problem.resident._buffers[-1]
        if "U" in dense:
            result = self._output(result.shape)
            operands = dense["U"], dense["V"], self._sparse(result)
            self._add("SDDMM", operands, "transpose", _SDDMM["default"])
        if "W" in dense:
            matrix, result = self._sparse(result), self._output(self._problem.shape)
            name = "SpMV" if len(result.shape) == 1 else "SpMM"
            self._add(name, (matrix, dense["W"], self._dense(result)), "none", algorithm)
        return result

    def run(self) -> None:
        """The caller keeps the context current, so that this costs as little as it can."""
        for call in self._calls:
            if status := call():
                raise PassloomError(f"cuSPARSE failed with status {status}")

    def _add(self, name: str, operands: tuple[Handle, ...], mode: str, algorithm: int) -> None:
        a, b, c = operands
        product = ProductCall(name.lower(), Handle("env"), 1, a, b, 0, c, ("none", mode))
        arguments, size = self._library._arguments(product, algorithm), c_size_t()
        self._library._call(f"{name}_bufferSize", *arguments, byref(size))
        workspace = self._device.allocate(size.value)
        self.callback(self._device.release, workspace)
        arguments.append(c_void_p(workspace))
        if hasattr(self._library._sparse, f"cusparse{name}_preprocess"):  # SpMV's came with 12.4.
            self._library._call(f"{name}_preprocess", *arguments)
        self._calls.append(partial(getattr(self._library._sparse, f"cusparse{name}"), *arguments))

    def _output(self, shape: tuple[int, ...]) -> DeviceArray:
        """Zeros, as fresh memory may still hold the right answer, or a NaN that survives beta."""
        self._outputs.append(repeated(self._device, np.zeros(1, np.float32), shape))
        return self._outputs[-1]

    def _dense(self, array: DeviceArray) -> Handle:
        kind = "dnvec" if len(array.shape) == 1 else "dnmat"
        return self._described(Handle(kind, array.shape, array.dtype, array.address))

    def _sparse(self, values: DeviceArray) -> Handle:
        indices = self._problem.resident._buffers[:2]
        addresses, types = tuple(x.address for x in indices), tuple(x.dtype for x in indices)
        shape, entries = self._problem.matrix.shape, values.size
        return self._described(
            Handle("spmat", shape, values.dtype, values.address, "csr", entries, addresses, types)
        )

    def _described(self, handle: Handle) -> Handle:
        self._library.create(handle)
        self.callback(self._library.destroy, handle)
        return handle
