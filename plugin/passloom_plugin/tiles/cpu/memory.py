"""Memory on the CPU: scratch buffers for the lowering itself, and one space for all."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, allocate, create, element_type, integer_attr
from passloom_plugin.core.casts import CAST
from passloom_plugin.core.control import for_each_element
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import padded_bytes
from passloom_plugin.core.traversal import blocks_of, body_of, enclosing, ops_in, ops_of


def scratch(shape: Sequence[int], element: ir.Type) -> Value:
    """A buffer that lives as long as the function being built. The stack could overflow."""
    function = enclosing(ir.InsertionPoint.current.block.owner, "func.func")
    if function is None:
        raise PassError(None, "on the CPU, a tile op must be in a 'func.func' or a 'gpu.func'")
    with ir.InsertionPoint.at_block_begin(body_of(function)):
        buffer = allocate(shape, element)
    for block in blocks_of(function):
        if (last := block.operations[-1]).operation.name == "func.return":
            with ir.InsertionPoint(last):
                create("memref.dealloc", [buffer])
    return buffer


def fill(buffer: Value, element: Value) -> None:
    for_each_element(buffer, lambda at: create("memref.store", [element, buffer, *at]))


def drop_memory_spaces(root: ir.Operation) -> None:
    convert_types(root, without_space, retype=lambda name: name != CAST)
    for op in ops_of(body_of(root)):
        if op.name == "memref.global":
            of = ir.TypeAttr(op.attributes["type"]).value
            op.attributes["type"] = ir.TypeAttr.get(without_space(of) or of)


def relax_alignment(root: ir.Operation) -> None:
    """LLVM expects a vector at a multiple of its size, which neither NumPy nor malloc promises."""
    for op in ops_in(root, "memref.load", "memref.store", "vector.load", "vector.store"):
        element = element_type(op.operands[op.name.endswith("store")])
        if isinstance(element, ir.VectorType):
            op.attributes["alignment"] = integer_attr(padded_bytes(element.element_type))


def without_space(of: ir.Type) -> ir.Type | None:
    if isinstance(of, ir.MemRefType):
        return ir.MemRefType.get(of.shape, of.element_type, of.layout)
    if isinstance(of, ir.UnrankedMemRefType):
        return ir.UnrankedMemRefType.get(of.element_type, None)
    return None
