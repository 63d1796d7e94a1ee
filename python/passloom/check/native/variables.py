"""The mutable globals of compiled code. Each run starts from their initial values."""

import ctypes
import re
from dataclasses import dataclass

import numpy as np
from mlir import ir

from passloom.check.native.memory import view
from passloom.runtime.signature import DTYPES
from passloom.storage.arrays import Array, DType
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import ops_of, symbol_name

LOCATOR = "passloom_check_variables"
_THREAD_POOL = "loom_pool_"  # Its threads outlive a run.
_BYTE = np.dtype(np.uint8)


def add_locator(module: ir.Module) -> dict[str, DType | None]:
    """Adds a function that lists where each global begins and ends. Returns their elements."""
    found = [op for op in ops_of(module.body) if _is_variable(op)]
    with ir.InsertionPoint(module.body):
        block = llvm.define(LOCATOR, [llvm.pointer_type()])
    with ir.InsertionPoint(block):
        for number, op in enumerate(found):
            start = llvm.address_of(symbol_name(op))
            end = llvm.offset(start, 1, ir.TypeAttr(op.attributes["global_type"]).value)
            llvm.store(start, llvm.offset(block.arguments[0], 16 * number))
            llvm.store(end, llvm.offset(block.arguments[0], 16 * number + 8))
        create("llvm.return")
    return {symbol_name(op): _element(op) for op in found}


def _is_variable(op: ir.Operation) -> bool:
    return (
        op.name == "llvm.mlir.global"
        and "constant" not in op.attributes
        and not symbol_name(op).startswith(_THREAD_POOL)
        and ir.IntegerAttr(op.attributes["addr_space"]).value == 0
        and ("value" in op.attributes or len(op.regions[0].blocks) > 0)
    )


def _element(variable: ir.Operation) -> DType | None:
    spelling = str(variable.attributes["global_type"])
    return DTYPES.get(re.sub(r"(!llvm\.)?array<\d+ x |>", "", spelling))


@dataclass(frozen=True)
class GlobalVariable:
    memory: Array
    initial: Array
    element: DType | None
    """None if it is no plain number. Such a global is reset, but not compared."""

    def reset(self) -> None:
        self.memory[:] = self.initial

    def read(self) -> Array:
        return self.memory.copy().view(_BYTE if self.element is None else self.element)


def locate(locator: int, elements: dict[str, DType | None]) -> dict[str, GlobalVariable]:
    bounds = np.zeros((len(elements), 2), np.int64)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(locator)(bounds.ctypes.data)
    memories = (view(start, [end - start], [1], _BYTE) for start, end in bounds.tolist())
    return {
        name: GlobalVariable(memory, memory.copy(), element)
        for (name, element), memory in zip(elements.items(), memories, strict=True)
    }
