"""The native code that all kernels of a process share: calls, failures, threads, quick checks."""

from collections.abc import Iterable
from importlib.resources import files

from mlir import ir

from passloom.compiler.builds import MachineCode
from passloom.compiler.jit import machine_code
from passloom.compiler.modules import run_passes
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import Source
from passloom.runtime.abi import SET_UP, SHARED
from passloom.runtime.quick_check import CHECK_ALL_ROWS
from passloom.runtime.threads import POOL_FUNCTIONS
from passloom_plugin.core.llvm import link
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.schedule.cpu.tasks import pool_source
from passloom_plugin.sparse.numbering import numbering_source


def build() -> MachineCode:
    symbols = (*SHARED, SET_UP, CHECK_ALL_ROWS, *POOL_FUNCTIONS)
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        link_support(module, [pool_source(), lowered_numbering(), *lowered_row_checks()])
        lower_support(module)
        return machine_code(module, Source.of(module).content, symbols)


def link_support(module: ir.Module, others: Iterable[str]) -> None:
    with ir.InsertionPoint(module.body):
        for text in resource("support.mlir"), *others:
            link(module.operation, ir.Module.parse(text))
    # A destructor would stop the pool at exit, while other threads may still be calling.
    for op in ops_in(module.operation, "llvm.mlir.global_dtors"):
        op.erase()


def lower_support(module: ir.Module) -> None:
    """For passloom's own code, which is written in scf, arith and llvm."""
    run_passes(module, "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts", verify=True)


def lowered_numbering() -> str:
    return _lowered(numbering_source())


def lowered_row_checks() -> list[str]:
    template = resource("quick_check.mlir")
    by_width = (f"!int = i{bits}\n" + template.replace("@", f"@i{bits}_") for bits in (32, 64))
    return list(map(_lowered, [*by_width, resource("row_checks.mlir")]))


def _lowered(source: str) -> str:
    module = ir.Module.parse(source)
    run_passes(module, "arith-expand", verify=False)
    lower_support(module)
    return str(module)


def resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
