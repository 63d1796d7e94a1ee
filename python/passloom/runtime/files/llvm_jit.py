"""Compiles LLVM IR through the C API of the LLVM wheel, which starts far sooner than MLIR."""

import ctypes
import os
import platform
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from passloom.runtime.abi import LIBC

_TARGETS = {"x86_64": "X86", "aarch64": "AArch64"}
_SLOW_CALLS = {"GetFunctionAddress"}
"""The others keep the GIL, which guards the list of targets against MLIR's bindings."""


class JitError(Exception):
    pass


def compile_function(source: str, name: str, optimization_level: int) -> int:
    """The address of the function, in code for this processor that is never unloaded."""
    llvm, text = _Library(), source.encode()
    engine, module, message = c_void_p(), c_void_p(), c_char_p()
    context = llvm.handle("ContextCreate")
    buffer = llvm.handle("CreateMemoryBufferWithMemoryRangeCopy", text, c_size_t(len(text)), b"")
    if llvm.call("ParseIRInContext", c_int, context, buffer, byref(module), byref(message)):
        raise JitError(message.value)
    function = llvm.handle("GetNamedFunction", module, name.encode())
    for key, query in (b"target-cpu", "GetHostCPUName"), (b"target-features", "GetHostCPUFeatures"):
        llvm.call("AddTargetDependentFunctionAttr", None, function, key, llvm.handle(query))
    arguments = byref(engine), module, optimization_level, byref(message)
    if llvm.call("CreateJITCompilerForModule", c_int, *arguments):
        raise JitError(message.value)
    if not (address := llvm.handle("GetFunctionAddress", engine, name.encode()).value):
        raise JitError(f"@{name} has no machine code")
    return address


class _Library:
    def __init__(self) -> None:
        spec, target = find_spec("llvm"), _TARGETS.get(platform.machine())
        if not (spec and spec.origin and target):
            raise JitError("there is no LLVM wheel for this machine")
        path = Path(spec.origin).parent / "lib" / "libLLVM.so"
        LIBC.dlopen(bytes(path), os.RTLD_NOW)  # `CDLL(path)` would keep the GIL.
        try:
            self._with_gil, self._without_gil = ctypes.PyDLL(str(path)), ctypes.CDLL(str(path))
        except OSError as error:
            raise JitError(error) from None
        for part in "TargetInfo", "Target", "TargetMC", "AsmPrinter":
            self.call(f"Initialize{target}{part}", None)

    def call(self, name: str, result_type: Any, *arguments: object) -> Any:
        function = (self._without_gil if name in _SLOW_CALLS else self._with_gil)[f"LLVM{name}"]
        function.restype = result_type
        return function(*arguments)

    def handle(self, name: str, *arguments: object) -> c_void_p:
        return c_void_p(self.call(name, c_void_p, *arguments))
