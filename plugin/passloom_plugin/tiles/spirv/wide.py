"""Gives a generated kernel the CPU's `index`, of 64 bits."""

from mlir import ir

from passloom_plugin.core.building import Value, emit, integer
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.traversal import blocks_of, body_of, ops_in

_MOVE_DATA = ("memref.load", "memref.atomic_rmw", "gpu.shuffle")


def widen_indices(kernel: ir.Operation) -> None:
    """Only `translate` may read the result, as its constants and casts no longer verify.

    Thread ids and places in a buffer keep 32 bits, which is all that a buffer can need.
    """
    for op in ops_in(kernel):
        is_narrow = op.name.startswith(("memref.", "gpu.")) and op.name not in _MOVE_DATA
        for value in (*op.results, *(each for block in blocks_of(op) for each in block.arguments)):
            if is_narrow and value in op.results and isinstance(value.type, ir.IndexType):
                _extend(value, op)
            else:
                value.set_type(_wide(value.type))
    for op in ops_in(kernel):
        after_buffer = False  # Such operands are places, sizes and strides.
        for number, operand in enumerate(op.operands):
            if after_buffer and not is_buffer(operand):
                with ir.InsertionPoint(op), op.location:
                    op.operands[number] = emit("arith.index_cast", operand, to=ir.IndexType.get())
            after_buffer |= is_buffer(operand)
    inputs = [each.type for each in body_of(kernel).arguments]
    kernel.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))


def _extend(result: Value, op: ir.Operation) -> None:
    with ir.InsertionPoint.after(op), op.location:
        wide = emit("arith.index_cast", result, to=integer(64))
    result.replace_all_uses_except(wide, wide.owner.operation)


def _wide(of: ir.Type) -> ir.Type:
    if isinstance(of, ir.MemRefType):
        return ir.MemRefType.get(of.shape, _wide(of.element_type), of.layout, of.memory_space)
    if isinstance(of, ir.VectorType):
        return ir.VectorType.get(of.shape, _wide(of.element_type), scalable=of.scalable_dims)
    return integer(64) if isinstance(of, ir.IndexType) else of
