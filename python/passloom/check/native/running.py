"""Compiles a program, and calls its functions."""

import ctypes
import functools
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir

from passloom.check.comparison import Observation
from passloom.check.entries import EntryPoint, SignatureChangedError, entry_in
from passloom.check.native.finishing import finish
from passloom.check.native.memory import fill_new_memory
from passloom.check.native.passing import Passing, passing
from passloom.check.native.variables import LOCATOR, GlobalVariable, add_locator, locate
from passloom.check.programs import CONTEXT, collected_errors, load
from passloom.check.values import Value
from passloom.compiler.jit import NativeCode
from passloom.pipeline.parsing import MLIRError
from passloom.pipeline.source import CompileError
from passloom.runtime.abi import LIBC
from passloom.workers import note
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import has_body, ops_in, rename_symbol, symbol_name
from passloom_plugin.dialects.runtime import FAIL
from passloom_plugin.handles.interface import PREFIX

RUNNING = "the compiled program"
"""The note from the moment when a crash is the program's own."""


@dataclass(frozen=True)
class _Function:
    entry: EntryPoint
    parameters: list[Passing]
    results: list[Passing]

    @property
    def caller(self) -> str:
        return f"passloom_check.{self.entry.symbol}"

    @property
    def result_types(self) -> list[str]:
        return [spelling for each in self.results for spelling in each.results]

    @property
    def parameter_types(self) -> list[str]:
        return [spelling for each in self.parameters for spelling in each.parameters]


@dataclass(frozen=True)
class _Compiled:
    code: NativeCode
    functions: dict[str, _Function | PassloomError]
    variables: dict[str, GlobalVariable]
    was_lowered: bool


def compile_program(program: bytes, signatures: bytes) -> bool:
    """Whether that took more lowering. The worker keeps the code for `run_natively`.

    `signatures` are those of the functions to call, pickled, as they come with every call.
    """
    return _compile(program, signatures).was_lowered


def run_natively(
    program: bytes, signatures: bytes, name: str, arguments: Sequence[Value], fill: int
) -> Observation:
    """What the program prints goes to stdout. Memory that it has not written holds `fill`."""
    compiled = _compile(program, signatures)
    function = compiled.functions[name]
    if isinstance(function, PassloomError):
        raise function
    entry = function.entry
    pairs = zip(function.parameters, [*entry.launch_sizes, *arguments], strict=True)
    given = [each.give(value, fill) for each, value in pairs]
    results = [
        np.zeros(each.slot_size, np.uint8) for each in function.results for _ in each.results
    ]
    slots = [*(slot for slots, _ in given for slot in slots), *results]
    table = (ctypes.c_void_p * len(slots))(*(slot.ctypes.data for slot in slots))
    for variable in compiled.variables.values():
        variable.reset()
    note(RUNNING)
    fill_new_memory(fill)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.code.addresses[function.caller])(table)
    fill_new_memory(0)
    unread = iter(results)
    returned = tuple(each.take(unread) for each in function.results)
    buffers = enumerate(buffer for _, buffer in given[len(entry.launch_sizes) :])
    held = {number: buffer.take(f"argument {number}") for number, buffer in buffers if buffer}
    variables = compiled.variables.items()
    left = {name: each.read() for name, each in variables if each.element is not None}
    return Observation(returned, held, left, "", is_native=True)


@functools.lru_cache(maxsize=1)
def _compile(program: bytes, signatures: bytes) -> _Compiled:
    module = load(program)
    functions: dict[str, _Function | PassloomError] = {}
    with CONTEXT, ir.Location.unknown(), collected_errors() as errors:
        entries = {}
        for signature in pickle.loads(signatures):
            try:
                entries[signature.name] = entry_in(module, signature).on_the_host()
            except PassloomError as error:
                functions[signature.name] = error
        try:
            was_lowered = finish(module)
            defined = {symbol_name(op): op for op in ops_in(module.operation, "llvm.func")}
            for name, entry in entries.items():
                try:
                    functions[name] = _add_caller(module, entry, defined.get(entry.symbol))
                except PassloomError as error:
                    functions[name] = error
            _keep_apart_from_libc(defined)
            callers = [each.caller for each in functions.values() if isinstance(each, _Function)]
            elements = add_locator(module)
            code = NativeCode(module, [*callers, LOCATOR], _imports(list(defined)))
        except (CompileError, MLIRError) as error:
            raise PassloomError("\n".join([str(error), *(e.headline for e in errors)])) from None
    return _Compiled(code, functions, locate(code.addresses[LOCATOR], elements), was_lowered)


def _add_caller(module: ir.Module, entry: EntryPoint, lowered: ir.Operation | None) -> _Function:
    """The caller takes a table of pointers: one for each argument, then one for each result."""
    if lowered is None or not has_body(lowered):
        raise PassloomError(f"@{entry.symbol} is gone")
    function = _matching(entry, ir.TypeAttr(lowered.attributes["function_type"]).value)
    parameters, results = function.parameter_types, function.result_types
    with ir.InsertionPoint(module.body):
        block = llvm.define(function.caller, [llvm.pointer_type()])
    with ir.InsertionPoint(block):
        slots = [
            llvm.load(llvm.offset(block.arguments[0], 8 * number), llvm.pointer_type())
            for number in range(len(parameters) + len(results))
        ]
        values = list(map(llvm.load, slots, map(_type, parameters)))
        returned = llvm.call(entry.symbol, values, [_type(_packed(results))] if results else [])
        if len(results) > 1:
            returned = [llvm.extract(returned[0], [n], _type(of)) for n, of in enumerate(results)]
        for value, slot in zip(returned, slots[len(parameters) :], strict=True):
            llvm.store(value, slot)
        create("llvm.return")
    return function


def _matching(entry: EntryPoint, lowered: ir.Type) -> _Function:
    signature = entry.signature
    for has_library in (False, True):
        pass_as = functools.partial(passing, has_runtime_library=has_library)
        parameters = [pass_as(each.type) for each in signature.parameters]
        function = _Function(entry, parameters, list(map(pass_as, signature.results)))
        expected = f"func<{_packed(function.result_types)} ({', '.join(function.parameter_types)})>"
        if lowered == _type(expected):
            return function
    raise SignatureChangedError(signature.name)


def _packed(results: list[str]) -> str:
    return f"struct<({', '.join(results)})>" if len(results) > 1 else "".join(results) or "void"


def _type(spelling: str) -> ir.Type:
    is_llvm = spelling.startswith(("array", "func", "ptr", "struct"))
    return ir.Type.parse(f"!llvm.{spelling}" if is_llvm else spelling)


def _keep_apart_from_libc(functions: dict[str, ir.Operation]) -> None:
    """LLVM would take the program's own `@abs` for the one that it knows."""
    for name, function in functions.items():
        if has_body(function) and hasattr(LIBC, name):
            rename_symbol(function, f"{name}.own")


def _imports(names: list[str]) -> dict[str, int]:
    return _sparse_library()[0] if any(name.startswith(PREFIX) for name in names) else {}


@functools.cache
def _sparse_library() -> tuple[dict[str, int], object]:
    """The addresses of its functions, and what keeps one of them alive."""
    from passloom.runtime.library.library import sparse_library  # SciPy is slow to import.

    library = sparse_library("host")
    library._serving = library._calls  # This process runs nothing else.

    def fail() -> None:
        print(library._error, file=sys.stderr)
        os._exit(1)

    callback = ctypes.CFUNCTYPE(None)(fail)
    return library.addresses | {FAIL: ctypes.cast(callback, ctypes.c_void_p).value or 0}, callback
