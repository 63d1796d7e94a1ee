"""What the targets do to a module on the way to its code."""

from mlir import ir
from mlir.dialects import gpu

from passloom.pipeline.runner import Runner
from passloom.pipeline.steps import expand
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ancestors, body_of, ops_of
from passloom_plugin.tiles.kernels import is_kernel


def run_passes(module: ir.Module | ir.Operation, *passes: str | Pass, verify: bool = False) -> None:
    steps = list(expand(passes, only_ours=True))
    Runner(module.context, verify_each=verify).prepare(steps)(module.operation)


def keep_only(module: ir.Module, kernel: ir.Operation) -> None:
    """Leaves the kernel and what it uses. The rest would cost time, and might not compile."""
    device = next(ancestors(kernel))
    for op in ops_of(body_of(device)):
        if op != kernel and is_kernel(op):
            op.erase()
        elif "sym_name" in op.attributes:
            op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    for op in device, kernel:
        op.attributes["sym_visibility"] = ir.StringAttr.get("public")
    module.body.append(device)
    for op in reversed(ops_of(module.body)[:-1]):
        op.erase()
    run_passes(module, "gpu.module(symbol-dce)")


def code_in(binary: ir.Operation) -> bytes:
    """Of a `gpu.binary` for one target."""
    (compiled,) = ir.ArrayAttr(binary.attributes["objects"])
    return bytes(gpu.ObjectAttr(compiled).object)  # type: ignore[attr-defined]
