"""Counts a kernel's workgroup memory as `ptxas` does."""

import math
from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core.building import read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ancestors, ops_in, symbol_name
from passloom_plugin.tiles.kernels import attributions_of
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT, MOST_SHARED_BYTES, WARP
from passloom_plugin.tiles.nvvm.spaces import SHARED, address_space
from passloom_plugin.tiles.nvvm.transfers import SCRATCH


class CheckSharedMemory(Pass, name="loom-check-shared-memory"):
    """Fail for a kernel with more workgroup memory than CUDA's driver would launch."""

    def run(self, root: ir.Operation) -> None:
        for kernel in ops_in(root, "gpu.func"):
            symbols = ir.SymbolTable(next(ancestors(kernel)))
            ops = list(_reached_from(kernel, symbols))
            names = {symbol_name(op, "name") for op in ops if op.name == "memref.get_global"}
            variables = [symbols[name].operation for name in names]
            shared = [op for op in variables if _shared_bytes(_type_of(op))]
            sizes = [_shared_bytes(_type_of(op)) for op in shared]
            sizes += [_shared_bytes(each.type) for each in attributions_of(kernel)]
            # Upstream reduces a block through one element for each warp.
            sizes += [
                WARP * padded_bytes(op.result.type) for op in ops if op.name == "gpu.all_reduce"
            ]
            # The buffers may lie in any order, so any may be followed by the most aligned.
            alignment = max([ALIGNMENT, *(read_integer(op, "alignment") for op in shared)])
            total = sum(size + -size % alignment for size in sizes)
            if total > MOST_SHARED_BYTES:
                is_wasteful = any(name.startswith(SCRATCH) for name in names)
                advice = "; state 'known_block_size', so that conversions of tiles take less"
                raise PassError(
                    kernel,
                    f"the kernel needs {total} bytes of workgroup memory, but CUDA allows "
                    f"{MOST_SHARED_BYTES}" + advice * is_wasteful,
                )


def _reached_from(kernel: ir.Operation, symbols: ir.SymbolTable) -> Iterator[ir.Operation]:
    """Its ops, and those of the functions that it calls."""
    functions = [kernel]
    for function in functions:
        for call in ops_in(function, "func.call"):
            if (callee := symbols[symbol_name(call, "callee")].operation) not in functions:
                functions.append(callee)
        yield from ops_in(function)


def _type_of(variable: ir.Operation) -> ir.Type:
    return ir.TypeAttr(variable.attributes["type"]).value


def _shared_bytes(buffer: ir.Type) -> int:
    of = ir.MemRefType(buffer)
    return math.prod(of.shape) * padded_bytes(of.element_type) if address_space(of) == SHARED else 0
