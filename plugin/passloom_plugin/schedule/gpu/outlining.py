"""Turns launches into kernels."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import CONSTANTS, Value, create, segments
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    body_of,
    captured_values,
    clone,
    defining_op,
    is_used,
    ops_in,
    ops_of,
)

KERNELS = "loom_kernels"


class OutlineKernels(Pass, name="loom-outline-kernels", anchor="builtin.module"):
    """Move the body of each `gpu.launch` of `loom-map-to-gpu` into a `gpu.func` kernel.

    Unlike upstream's outlining, this puts them all in one module, which is loaded once.
    """

    def run(self, root: ir.Operation) -> None:
        if not (launches := ops_in(root, "gpu.launch")):
            return
        root.attributes["gpu.container_module"] = ir.UnitAttr.get()
        with ir.InsertionPoint.at_block_begin(body_of(root)):
            module = create("gpu.module", regions=1, sym_name=ir.StringAttr.get(KERNELS))
        block = module.regions[0].blocks.append()
        for number, launch in enumerate(launches):
            with launch.location:
                _outline(launch, block, f"kernel_{number}")


def _outline(launch: ir.Operation, module: ir.Block, name: str) -> None:
    sizes, ops = list(launch.operands), ops_of(body_of(launch))[:-1]
    block_size = [ix.known(each) or 0 for each in sizes[3:]]
    if len(sizes) != 6 or 0 in block_size or any(map(is_used, body_of(launch).arguments)):
        raise PassError(launch, "this launch is not of the schedule: use 'gpu-kernel-outlining'")
    own = {result for op in ops for result in op.results}
    used = dict.fromkeys(each for op in ops for each in captured_values(op) if each not in own)
    constants = {value: op for value in used if (op := defining_op(value, *CONSTANTS))}
    passed = [value for value in used if value not in constants]
    types = [value.type for value in passed]
    with ir.InsertionPoint(module):
        kernel = create(
            "gpu.func",
            regions=1,
            sym_name=ir.StringAttr.get(name),
            function_type=ir.TypeAttr.get(ir.FunctionType.get(types, [])),
            known_block_size=ir.DenseI32ArrayAttr.get(block_size),
        )
    kernel.attributes["gpu.kernel"] = ir.UnitAttr.get()
    body = kernel.regions[0].blocks.append(*types)
    with ir.InsertionPoint(body):
        copies: dict[Value, Value] = dict(zip(passed, body.arguments, strict=True))
        for op in (*constants.values(), *ops):
            clone(op, copies)
        create("gpu.return")
    with ir.InsertionPoint(launch):
        create(
            "gpu.launch_func",
            [*sizes, *passed],
            kernel=ir.SymbolRefAttr.get([KERNELS, name]),
            operandSegmentSizes=segments(0, *[1] * 6, 0, 0, 0, 0, len(passed), 0),
        )
    launch.erase()
