"""Compiles a program, and calls its functions."""

import ctypes
import functools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir

from passloom.check.comparison import Observation
from passloom.check.entries import EntryPoint, SignatureChangedError, entry_in
from passloom.check.native.finishing import finish
from passloom.check.native.memory import FencedBuffer, fill_new_memory
from passloom.check.native.passing import Passing, all_arguments, give_all, passing
from passloom.check.native.supplies import Supplies
from passloom.check.native.variables import LOCATOR, GlobalVariable, add_locator, locate
from passloom.check.programs import CONTEXT, collected_errors, load
from passloom.check.values import Value
from passloom.compiler.entry import take_forms
from passloom.compiler.jit import NativeCode
from passloom.pipeline.parsing import MLIRError
from passloom.pipeline.source import CompileError
from passloom.runtime.abi import LIBC
from passloom.workers import note
from passloom_plugin.core import llvm
from passloom_plugin.core.building import create
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import has_body, ops_in, rename_symbol, symbol_name

RUNNING = "the compiled program"
"""The note from the moment when a crash is the program's own."""


@dataclass(frozen=True)
class NativeProgram:
    program: bytes
    signatures: bytes
    """Those of the functions to call, pickled, as they come with every call."""
    plainly: bool
    """Whether what is left to lower is spared the schedule and the guards."""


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
    supplies: Supplies
    functions: dict[str, _Function | PassloomError]
    variables: dict[str, GlobalVariable]
    was_lowered: bool


def compile_program(native: NativeProgram) -> bool:
    """Whether that took more lowering. The worker keeps the code for `run_natively`."""
    return _compile(native).was_lowered


def run_natively(
    native: NativeProgram,
    name: str,
    arguments: Sequence[Value],
    fill: int,
    begin: Callable[[], None] = lambda: note(RUNNING),
) -> Observation:
    """What the program prints goes to stdout. Memory that it has not written holds `fill`."""
    compiled = _compile(native)
    function = compiled.functions[name]
    if isinstance(function, PassloomError):
        raise function
    entry = function.entry
    given = give_all(function.parameters, all_arguments(entry, arguments), fill)
    results = [
        np.zeros(each.slot_size, np.uint8) for each in function.results for _ in each.results
    ]
    slots = [*(slot for slots, _ in given for slot in slots), *results]
    table = (ctypes.c_void_p * len(slots))(*(slot.ctypes.data for slot in slots))
    for variable in compiled.variables.values():
        variable.reset()
    compiled.supplies.launcher.most_threads = 1
    begin()
    fill_new_memory(fill)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.code.addresses[function.caller])(table)
    fill_new_memory(0)
    unread = iter(results)
    returned = tuple(each.take(unread) for each in function.results)
    buffers = enumerate(buffer for _, buffer in given[len(entry.launch_sizes) :])
    held = FencedBuffer.take_all({number: buffer for number, buffer in buffers if buffer})
    variables = compiled.variables.items()
    left = {name: each.read() for name, each in variables if each.element is not None}
    threads = compiled.supplies.launcher.most_threads
    return Observation(returned, held, left, "", is_native=True, threads=threads)


@functools.lru_cache(maxsize=1)
def _compile(native: NativeProgram) -> _Compiled:
    module = load(native.program)
    functions: dict[str, _Function | PassloomError] = {}
    with CONTEXT, ir.Location.unknown(), collected_errors() as errors:
        entries = {}
        for signature in pickle.loads(native.signatures):
            try:
                entries[signature.name] = entry_in(module, signature).on_the_host()
            except PassloomError as error:
                functions[signature.name] = error
        try:
            take_forms(module)
            symbols = {each.symbol for each in entries.values()}
            was_lowered = finish(module, symbols, plainly=native.plainly)
            defined = {symbol_name(op): op for op in ops_in(module.operation, "llvm.func")}
            for name, entry in entries.items():
                try:
                    functions[name] = _add_caller(module, entry, defined.get(entry.symbol))
                except PassloomError as error:
                    functions[name] = error
            _keep_apart_from_libc(defined)
            callers = [each.caller for each in functions.values() if isinstance(each, _Function)]
            elements, supplies = add_locator(module), Supplies(module)
            code = NativeCode(module, [*callers, LOCATOR], supplies.addresses)
        except (CompileError, MLIRError) as error:
            raise PassloomError("\n".join([str(error), *(e.headline for e in errors)])) from None
    variables = locate(code.addresses[LOCATOR], elements)
    return _Compiled(code, supplies, functions, variables, was_lowered)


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
