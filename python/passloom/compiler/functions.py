"""Builds the kernel of a `func.func`: first down to the LLVM dialect, then to machine code."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from mlir import ir

from passloom.compiler.entry import find_entry, read_signature
from passloom.compiler.export import export_bundle
from passloom.compiler.guards.guards import Guards
from passloom.compiler.guards.hazards import Hazards
from passloom.compiler.guards.shapes import require_equal_sizes
from passloom.compiler.guards.sparse_buffers import guard_sparse_buffers
from passloom.compiler.guards.sparse_writes import check_no_sparse_writes
from passloom.compiler.guards.stack import guard_stack
from passloom.compiler.jit import NativeCode
from passloom.compiler.quick_check import canonical_buffers
from passloom.compiler.support import pool_addresses, support_addresses
from passloom.compiler.vetting import RiskyError, vet_module, vet_sizes, vet_sparsified
from passloom.compiler.wrapper import add_caller, add_packed_caller, hide_functions
from passloom.pipeline.contexts import new_context
from passloom.pipeline.progress import activity
from passloom.pipeline.runner import Runner
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.steps import Step, expand
from passloom.runtime.abi import CALL, PACKED, Machine
from passloom.runtime.description import Description
from passloom.runtime.kernel import Kernel
from passloom.runtime.library.library import SparseLibrary, new_kernel
from passloom.runtime.signature import Signature
from passloom_plugin.core.diagnostics import Diagnostic, collect_diagnostics, report
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import has_body, ops_in, ops_of, symbol_name
from passloom_plugin.dialects.runtime import LAUNCH
from passloom_plugin.lowering.lower import ELEMENTWISE, Lower
from passloom_plugin.tiles.cpu.to_vector import TilesToVector


@dataclass(frozen=True)
class Lowered:
    """A function in the LLVM dialect, as data that can leave the process."""

    code: Source
    signature: Signature
    failures: tuple[str, ...]


def build_kernel(
    source: Source,
    entry_name: str | None,
    lowering: str | Lower,
    library: SparseLibrary | None = None,
    *,
    is_cautious: bool = False,
) -> Kernel:
    """In this process. If cautious, it raises RiskyError rather than risk a crash.

    `lowering` may be any pipeline that ends in the LLVM dialect, but only `Lower` gets all guards.
    """
    with _inside_new_context(source) as context:
        module = _parse(source, context)
        lowered = _lower(module, source, entry_name, lowering, library is not None, is_cautious)
        return _link(lowered, module, library)


def try_out(source: Source, entry_name: str | None, lowering: Lower) -> Lowered:
    """For a child process. If this returns, `link` will not crash on its result."""
    with _inside_new_context(source) as context:
        module = _parse(source, context)
        lowered = _lower(module, source, entry_name, lowering, lowering.library, False)
    with _inside_new_context(source) as context:
        module = _parse(lowered.code, context)
        functions = (op for op in ops_of(module.body) if op.name == "llvm.func")
        # What the code calls is for the parent to find, which may have loaded other libraries.
        with suppress(CompileError):
            _machine_code(module, {symbol_name(op): 1 for op in functions if not has_body(op)})
    return lowered


def link(source: Source, lowered: Lowered, library: SparseLibrary | None) -> Kernel:
    with _inside_new_context(source) as context:
        return _link(lowered, _parse(lowered.code, context), library)


@contextmanager
def _inside_new_context(source: Source) -> Iterator[ir.Context]:
    """Diagnostics wait for the end, as a child process that takes over gives them again."""
    context, held = new_context(), list[Diagnostic]()
    with source.raising(context), context, ir.Location.unknown():
        try:
            with collect_diagnostics(context, held.append):
                yield context
        except RiskyError:
            held.clear()
            raise
        except RecursionError:
            raise CompileError("the module is nested too deeply to compile") from None
        finally:
            for diagnostic in held:
                report(diagnostic)


def _parse(source: Source, context: ir.Context) -> ir.Module:
    with activity("MLIR's parser"):
        return source.parse(context)


def _lower(
    module: ir.Module,
    source: Source,
    entry_name: str | None,
    lowering: str | Lower,
    has_library: bool,
    is_cautious: bool,
) -> Lowered:
    entry = find_entry(module, entry_name)
    vet_module(module, is_cautious)
    signature = read_signature(entry, source)
    check_no_sparse_writes(module, entry, signature.parameters)
    _run(module, TilesToVector())  # Its assertions become guards, like the program's own.
    if not has_library and any(
        op.name.startswith(("loom.", "gpu.")) for op in ops_in(module.operation)
    ):
        raise PassloomError("the module uses the gpu or loom dialect: name a library to run it")
    hide_functions(module, entry)
    # Both steps lay bare what the sizes of the arguments must satisfy.
    _run(module, "inline{default-pipeline=}", *ELEMENTWISE)
    if is_cautious:
        vet_sizes(module)
    guards = Guards(module, source)
    guards.replace_assertions()
    equal_sizes, likely = require_equal_sizes(module, entry, signature.parameters, guards)
    guard_stack(module, guards)
    hazards = Hazards.marked_in(module)
    guard_sparse_buffers(module, guards)
    add_caller(module, entry)
    _run(module, "symbol-dce")
    if isinstance(lowering, str):
        _run(module, lowering)
    else:
        _run(module, *lowering.to_sparse_loops())
        if is_cautious:
            vet_sparsified(module)
        hazards.mark_again(module)
        _run(module, *lowering.to_scheduled_loops())
        guards.guard_lowered_code(hazards.patterns(guards))
        _run(module, *lowering.to_llvm())
    guards.finish()
    add_packed_caller(module)
    _run(module, "symbol-dce", verify=True)
    signature = replace(signature, equal_sizes=equal_sizes, likely_equal_sizes=likely)
    return Lowered(Source.of(module), signature, tuple(guards.messages))


def _link(lowered: Lowered, module: ir.Module, library: SparseLibrary | None) -> Kernel:
    pool = pool_addresses() if LAUNCH in ir.SymbolTable(module.operation) else {}
    code = _machine_code(
        module, support_addresses() | pool | (library.addresses if library else {})
    )
    machine = Machine(
        code, code.addresses[PACKED], support_addresses()[CALL], code.prints, canonical_buffers
    )
    signature, failures = lowered.signature, lowered.failures
    description = Description(signature, failures, library.name if library else None)
    exporter = functools.partial(export_bundle, lowered.code, description)
    return new_kernel(signature, machine, failures, library, exporter)


def _machine_code(module: ir.Module, imported: dict[str, int]) -> NativeCode:
    with activity("LLVM's code generator"):
        return NativeCode(module, [PACKED], imported)


def _run(module: ir.Module, *passes: str | Step, verify: bool = False) -> None:
    Runner(module.context, verify_each=verify).prepare(list(expand(passes)))(module.operation)
