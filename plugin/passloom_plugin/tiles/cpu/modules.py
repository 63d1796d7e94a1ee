"""Dissolves a `gpu.module` into functions of the module around it."""

from mlir import ir

from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    ancestors,
    body_of,
    clone_block,
    has_body,
    ops_of,
    rename_symbol,
    symbol_name,
)
from passloom_plugin.tiles.cpu.calls import DeviceFunctions
from passloom_plugin.tiles.cpu.checks import CHECKS
from passloom_plugin.tiles.cpu.grid import ThreadLoops, build_nest
from passloom_plugin.tiles.kernels import is_workgroup, kernels_in
from passloom_plugin.tiles.upstream import move_body_to_function, run_upstream


def host_name(module: str, symbol: str) -> str:
    return f"{module}.{symbol}"


def dissolve(module: ir.Operation, subgroup_size: int) -> list[ThreadLoops]:
    prefix = symbol_name(module)
    bodies = [(kernel, move_body_to_function(kernel)) for kernel in kernels_in(module)]
    # Only structured control flow can be split at barriers.
    for function in ops_of(body_of(module)):
        if function.name == "func.func":
            run_upstream("func.func(lower-affine,lift-cf-to-scf)", function)
            apply_once(function, [inline_region])
    functions = DeviceFunctions(module)
    for _, body in bodies:
        functions.inline_into(body)
    dropped = functions.inlined | {symbol_name(body) for _, body in bodies}
    kept = [op for op in ops_of(body_of(module)) if _is_kept(op, dropped)]
    for op in kept:
        if op.name == "memref.global" or has_body(op):
            name = host_name(prefix, symbol_name(op))
            rename_symbol(op, name)
    for op in kept:
        # The host may declare the same external function.
        if symbol_name(op) not in ir.SymbolTable(next(ancestors(module))):
            apply_once(op, CHECKS)
            op.move_before(module)
    nests = []
    for kernel, body in bodies:
        with ir.InsertionPoint(module), kernel.location:
            name = host_name(prefix, symbol_name(kernel))
            nests.append(build_nest(kernel, body, name, subgroup_size))
    module.erase()
    return nests


@pattern("scf.execute_region")
def inline_region(op: ir.OpView) -> Rewrite:
    if len(op.regions[0].blocks) > 1:
        return None
    return clone_block(body_of(op), []) or ERASE


def _is_kept(op: ir.Operation, dropped: set[str]) -> bool:
    if op.name == "memref.global":
        return not is_workgroup(ir.TypeAttr(op.attributes["type"]).value)
    return op.name in ("func.func", "llvm.func") and symbol_name(op) not in dropped
