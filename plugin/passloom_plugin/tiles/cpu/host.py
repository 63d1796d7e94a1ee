"""Host code where the device is the CPU: a launch is a call, and nothing is asynchronous."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Values, create, emit, integer, segments
from passloom_plugin.core.control import as_value
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.dialects.handle_types import is_token
from passloom_plugin.dialects.loom import AsyncOp
from passloom_plugin.tiles.cpu.memory import fill
from passloom_plugin.tiles.cpu.modules import host_name


def lower_host_code(root: ir.Operation) -> None:
    """A token becomes a flag that is always true."""
    rules = [call_kernel, allocate, release, copy, set_all, do_nothing]
    convert_types(root, lambda of: integer(1) if is_token(of) else None, rules)


@pattern("gpu.launch_func")
def call_kernel(op: ir.OpView, _: Values) -> Rewrite:
    operands = iter(op.operands)
    counts = ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])
    groups = [[next(operands) for _ in range(count)] for count in counts]
    sizes, cluster, arguments = groups[1:7], groups[7], groups[11]
    if cluster:
        raise PassError(op, "the CPU has no clusters of blocks")
    module, kernel = ir.SymbolRefAttr(op.attributes["kernel"]).value
    indices = [ix.cast(size, ir.IndexType.get()) for (size,) in sizes]
    callee = ir.FlatSymbolRefAttr.get(host_name(module, kernel))
    create("func.call", [*indices, *arguments], callee=callee)
    return _finished(op)


@pattern("gpu.alloc")
def allocate(op: ir.OpView, _: Values) -> Rewrite:
    counts = segments(*list(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"]))[1:])
    buffer = emit(
        "memref.alloc", *AsyncOp(op).operands, to=op.results[0].type, operandSegmentSizes=counts
    )
    return [buffer, *[as_value(True)] * (len(op.results) - 1)]


@pattern("gpu.dealloc")
def release(op: ir.OpView, _: Values) -> Rewrite:
    create("memref.dealloc", AsyncOp(op).operands)
    return _finished(op)


@pattern("gpu.memcpy")
def copy(op: ir.OpView, _: Values) -> Rewrite:
    target, source = AsyncOp(op).operands
    create("memref.copy", [source, target])
    return _finished(op)


@pattern("gpu.memset")
def set_all(op: ir.OpView, _: Values) -> Rewrite:
    buffer, element = AsyncOp(op).operands
    fill(buffer, element)
    return _finished(op)


@pattern("gpu.wait", "gpu.host_register", "gpu.host_unregister", "gpu.set_default_device")
def do_nothing(op: ir.OpView, _: Values) -> Rewrite:
    return _finished(op)


def _finished(op: ir.OpView) -> Rewrite:
    return [as_value(True)] if len(op.results) else ERASE
