"""Turns a module in the LLVM dialect into machine code."""

import ctypes
import functools
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mlir import ir
from mlir.execution_engine import ExecutionEngine

from passloom.compiler.builds import ADDRESSES, MachineCode, read_addresses
from passloom.compiler.linking import link_library
from passloom.once import once
from passloom.pipeline.contexts import free_dead_contexts, new_context
from passloom.pipeline.parsing import raising
from passloom.pipeline.progress import activity
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.toolchain import bindings_library, runner_libraries
from passloom.runtime.abi import LIBC, address_of
from passloom.scratch import memory_file, path_of
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import has_body, ops_of, symbol_name

_FLAGS = (
    # The loader patches the code. Position-independent code would lose a register, and 4%.
    *("-z", "notext"),
    # Unless they are named, the loader binds old and slower versions of their functions.
    *("-l:libm.so.6", "-l:libpthread.so.0", "-l:libc.so.6"),
)

# By default a short loop may straddle two lines of the instruction cache, and then loses a fifth.
CODEGEN_OPTIONS = ("-x86-experimental-pref-innermost-loop-alignment=5",) * (
    platform.machine() == "x86_64"
)


# The code generator calls these unasked, and older versions of libgcc lack them.
_ROUND_TO_BF16 = ("__truncsfbf2", "__truncdfbf2")


@once
def _share_system_libraries() -> None:
    """The engine looks in the whole process for what else the code generator calls."""
    for name in "libm.so.6", "libgcc_s.so.1":
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


@once
def _set_codegen_options() -> None:
    """The engine takes none, but LLVM reads its own."""
    words = [b"passloom", *map(str.encode, CODEGEN_OPTIONS)]
    with suppress(OSError):  # Other builds of the bindings have LLVM linked in.
        library = ctypes.PyDLL("libLLVM.so", os.RTLD_NOLOAD)
        library.LLVMParseCommandLineOptions(len(words), (ctypes.c_char_p * len(words))(*words), b"")


class NativeCode:
    """The code lives as long as this object does.

    The engine is given addresses and no libraries. It would make a library's symbols global, and
    with them LLVM's, which crashes any later package that has its own LLVM, such as Triton.
    """

    def __init__(
        self,
        module: ir.Module,
        exported: Sequence[str],
        imported: Mapping[str, int] | None = None,
        libraries: Sequence[ctypes.CDLL] = (),
    ) -> None:
        needed = dict(imported or {})
        for name in sorted({*declared_functions(module), *_ROUND_TO_BF16} - needed.keys()):
            needed[name] = _look_up(name, libraries)
        with module.context, ir.Location.unknown():
            # The engine would compile a second copy of each external function, for `invoke`.
            for function in ops_of(module.body):
                if function.name == "llvm.func" and has_body(function):
                    llvm.make_internal(function)
            _define_address_table(module, exported)
        _share_system_libraries()
        _set_codegen_options()
        try:
            self.engine: Any = ExecutionEngine(module, 2)
        except RuntimeError:
            raise CompileError("the lowered module cannot be translated to LLVM IR") from None
        for name, address in needed.items():
            self.engine.raw_register_runtime(name, ctypes.c_void_p(address))
        if not (fill_table := self.engine.raw_lookup(ADDRESSES)):
            raise CompileError("the module cannot be linked")
        self.addresses = read_addresses(fill_table, exported)

    @staticmethod
    def of(
        lowered: bytes,
        exported: Sequence[str],
        imported: Mapping[str, int],
        libraries: Sequence[ctypes.CDLL] = (),
    ) -> "NativeCode":
        free_dead_contexts()
        with raising(Source(lowered), context := new_context()):
            return NativeCode(ir.Module.parse(lowered, context), exported, imported, libraries)


def machine_code(module: ir.Module, lowered: bytes, symbols: tuple[str, ...]) -> MachineCode:
    """`lowered` is what the JIT gets if there is no library. If this returns, it will not crash."""
    with activity("LLVM's code generator"):
        # What the code calls is for its loader to find, which may have other libraries at hand.
        code = NativeCode(module, symbols, dict.fromkeys(declared_functions(module), 1))
    with suppress(OSError, PassloomError), memory_file() as file:
        file.truncate((1 << 24) + 4 * len(lowered))  # LLVM aborts at a limit on the size of files.
        code.engine.dump_to_object_file(path_of(file))
        compiled = file.read()
        with suppress(PassloomError):
            return MachineCode(lowered, symbols, link_library(compiled, *_FLAGS, "-z", "defs"))
        # It calls more than the C library. MLIR's bindings abort if its runner is loaded first.
        runner = tuple(map(str, runner_libraries()))
        library = link_library(compiled, *runner, *_FLAGS)
        return MachineCode(lowered, symbols, library, (str(bindings_library()), *runner))
    return MachineCode(lowered, symbols, None)


def declared_functions(module: ir.Module) -> set[str]:
    functions = (op for op in ops_of(module.body) if op.name == "llvm.func")
    return {symbol_name(op) for op in functions if not has_body(op)}


def _define_address_table(module: ir.Module, names: Sequence[str]) -> None:
    """The bindings look up only slow wrappers, so one of those reports the real addresses."""
    with ir.InsertionPoint(module.body):
        block = llvm.define(ADDRESSES, [llvm.pointer_type()])
    with ir.InsertionPoint(block):
        for number, name in enumerate(names):
            llvm.store(llvm.address_of(name), llvm.offset(block.arguments[0], 8 * number))
        create("llvm.return")


def _look_up(name: str, libraries: Sequence[ctypes.CDLL]) -> int:
    for library in (*libraries, LIBC, *_runner_handles()):
        with suppress(AttributeError):
            return address_of(library[name])
    raise CompileError(f"the function @{name} is declared but never defined")


@functools.cache
def _runner_handles() -> list[ctypes.CDLL]:
    return [ctypes.CDLL(str(path)) for path in runner_libraries()]
