"""Lets a target call on upstream's passes, several of which know only `func.func`."""

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core.building import create, declare_function
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import blocks_of, body_of, ops_in, symbol_name


def run_upstream(pipeline: str, op: ir.Operation) -> None:
    try:
        PassManager.parse(pipeline).run(op)
    except ir.MLIRError:  # type: ignore[attr-defined]
        raise PassError(op, f"cannot prepare this for its target with '{pipeline}'") from None


def move_body_to_function(kernel: ir.Operation) -> ir.Operation:
    """Leaves `kernel` with no block. The function's arguments include the attributions."""
    for op in ops_in(kernel, "gpu.return"):
        with ir.InsertionPoint(op), op.location:
            create("func.return")
        op.erase()
    inputs = [argument.type for argument in body_of(kernel).arguments]
    with ir.InsertionPoint(kernel), kernel.location:
        function = declare_function(f"{symbol_name(kernel)} body", inputs, [])
    for block in list(blocks_of(kernel)):
        block.append_to(function.regions[0])
    return function
