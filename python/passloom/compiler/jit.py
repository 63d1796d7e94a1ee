"""Turns a module in the LLVM dialect into machine code."""

import ctypes
import functools
from collections.abc import Mapping, Sequence

from mlir import ir
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import CompileError
from passloom.pipeline.toolchain import runner_libraries
from passloom.runtime.abi import LIBC
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import has_body, ops_of, symbol_name

_ADDRESSES = "loom_addresses"


class NativeCode:
    """The code lives as long as this object does."""

    def __init__(
        self, module: ir.Module, exported: Sequence[str], imported: Mapping[str, int] | None = None
    ) -> None:
        imported = imported or {}
        functions = [op for op in ops_of(module.body) if op.name == "llvm.func"]
        declared = {symbol_name(op) for op in functions if not has_body(op)}
        foreign = {name for name in declared - imported.keys() if not hasattr(LIBC, name)}
        if missing := [name for name in sorted(foreign) if not _runner_defines(name)]:
            raise CompileError(f"the function @{missing[0]} is declared but never defined")
        self.prints = any("print" in name.lower() or name == "puts" for name in declared)
        with module.context, ir.Location.unknown():
            # The engine would compile a second copy of each external function, for `invoke`.
            for function in functions:
                if symbol_name(function) not in declared:
                    llvm.make_internal(function)
            _define_address_table(module, exported)
        libraries = [str(path) for path in runner_libraries()] if declared - imported.keys() else []
        try:
            self._engine = ExecutionEngine(module, 2, libraries)
        except RuntimeError:
            raise CompileError("the lowered module cannot be translated to LLVM IR") from None
        for name in declared & imported.keys():
            self._engine.raw_register_runtime(name, ctypes.c_void_p(imported[name]))
        fill_table = self._engine.raw_lookup(_ADDRESSES)
        if not fill_table:
            raise CompileError("the module cannot be linked")
        table = (ctypes.c_void_p * len(exported))()
        argument = ctypes.pointer(ctypes.c_void_p(ctypes.addressof(table)))
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(fill_table)(ctypes.byref(argument))
        self.addresses: dict[str, int] = dict(zip(exported, table, strict=True))

    @staticmethod
    def from_text(text: str, exported: Sequence[str]) -> "NativeCode":
        """For passloom's own support code, which is written in scf, arith and llvm."""
        with new_context():
            module = ir.Module.parse(text)
            lowering = (
                "builtin.module(convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts)"
            )
            PassManager.parse(lowering).run(module.operation)
        return NativeCode(module, exported)


def _define_address_table(module: ir.Module, names: Sequence[str]) -> None:
    """The bindings look up only slow wrappers, so one of those reports the real addresses."""
    with ir.InsertionPoint(module.body):
        block = llvm.define(_ADDRESSES, [llvm.pointer_type()])
    with ir.InsertionPoint(block):
        for number, name in enumerate(names):
            llvm.store(llvm.address_of(name), llvm.offset(block.arguments[0], 8 * number))
        create("llvm.return")


def _runner_defines(name: str) -> bool:
    return any(hasattr(library, name) for library in _runner_handles())


@functools.cache
def _runner_handles() -> list[ctypes.CDLL]:
    return [ctypes.CDLL(str(path)) for path in runner_libraries()]
