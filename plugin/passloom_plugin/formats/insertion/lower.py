"""Lowers `tensor.insert`, `compress` and `load`, with checks on order and index widths."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    declare_function,
    element_type,
    emit,
)
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import enclosing, fresh_symbol
from passloom_plugin.formats.assembly import copy_of
from passloom_plugin.formats.axes import axes_of, split
from passloom_plugin.formats.insertion.flow import (
    LOAD,
    insertions_in,
    reads_after_insertion,
    uses_needing_a_copy,
)
from passloom_plugin.formats.insertion.growing import GrowingTensor
from passloom_plugin.formats.ordering import sort
from passloom_plugin.formats.types import encoding_of

Insert = Callable[[ir.OpView, Value, Values, Value], Value]


def lower_insertions(root: ir.Operation) -> None:
    if not insertions_in(root):
        return
    for op, number in reads_after_insertion(root):
        if "hasInserts" not in op.attributes:
            with ir.InsertionPoint(op), op.location:
                tensor = op.operands[number]
                op.operands[number] = emit(LOAD, tensor, hasInserts=ir.UnitAttr.get())
    for op, number in uses_needing_a_copy(root):
        with ir.InsertionPoint(op), op.location:
            op.operands[number] = copy_of(op.operands[number])
    insert = _define_functions(root)
    apply_once(root, [lower_insert.given(insert), lower_compress.given(insert), lower_load])


def _define_functions(root: ir.Operation) -> Insert:
    """One for each type of tensor, as a program may have many insertions."""
    places: dict[tuple[ir.Operation, ir.Type], list[ir.Location]] = {}
    for op in insertions_in(root):
        places.setdefault((_module_of(op), op.result.type), []).append(op.location)
    names = {}
    for (module, tensor), (first, *others) in places.items():
        location = first if all(each == first for each in others) else ir.Location.unknown()
        names[module, tensor] = name = fresh_symbol(module, "loom_insert")
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]), location:
            _define(name, ir.RankedTensorType(tensor))

    def insert(op: ir.OpView, tensor: Value, coordinates: Values, value: Value) -> Value:
        callee = ir.FlatSymbolRefAttr.get(names[_module_of(op), tensor.type])
        return emit("func.call", tensor, *coordinates, value, to=tensor.type, callee=callee)

    return insert


def _define(name: str, of: ir.RankedTensorType) -> None:
    encoding = encoding_of(of)
    assert encoding is not None
    inputs = [of, *[ir.IndexType.get()] * len(encoding.levels), of.element_type]
    block = declare_function(name, inputs, [of]).regions[0].blocks.append(*inputs)
    tensor, *coordinates, value = block.arguments
    with ir.InsertionPoint(block):
        create("func.return", [GrowingTensor(tensor).insert(list(coordinates), value)])


def _module_of(op: ir.Operation | ir.OpView) -> ir.Operation:
    module = enclosing(op, "builtin.module")
    assert module is not None
    return module


@pattern("tensor.insert")
def lower_insert(op: ir.OpView, insert: Insert) -> Rewrite:
    value, tensor, *indices = op.operands
    if (encoding := encoding_of(tensor.type)) is None:
        return None
    coordinates = [split(axis, indices[axis.dimension]) for axis in axes_of(encoding)]
    return insert(op, tensor, coordinates, value)


@pattern("sparse_tensor.compress")
def lower_compress(op: ir.OpView, insert: Insert) -> Rewrite:
    """Moves the entries of a dense row into the tensor, and leaves the row blank."""
    values, filled, added, count, tensor, *row = op.operands
    encoding = encoding_of(tensor.type)
    if encoding and encoding.levels[-1].ordered:
        sort(added, count)

    def move(at: Value, carried: Values) -> Values:
        column = ix.load(added, [at])
        value = emit("memref.load", values, column)
        for buffer in (values, filled):
            create("memref.store", [constant(element_type(buffer), 0), buffer, column])
        return [insert(op, carried[0], [*row, column], value)]

    return for_loop(0, count, [tensor], move)


@pattern(LOAD)
def lower_load(op: ir.OpView) -> Rewrite:
    return GrowingTensor(op.operands[0]).finish() if "hasInserts" in op.attributes else None
