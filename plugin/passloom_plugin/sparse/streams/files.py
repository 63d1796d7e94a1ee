"""Reads and writes files of entries, through upstream's runtime library."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    declare_function,
    element_type,
    emit,
    integer,
    types_of,
)
from passloom_plugin.core.control import for_each, require
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.llvm import pointer_type
from passloom_plugin.core.traversal import AnyOp, body_of, enclosing
from passloom_plugin.formats.assembly import shape_of
from passloom_plugin.sparse.sorting import Entries, Visit
from passloom_plugin.sparse.streams.foreach import each_stored

# The ends of the library's names, in the order of its codes, which start at 1.
_SUFFIXES = {
    **{name: name.upper() for name in ("f64", "f32", "f16", "bf16", "i64", "i32", "i16", "i8")},
    "complex<f64>": "C64",
    "complex<f32>": "C32",
}


def read_entries(op: AnyOp) -> Entries:
    """For `sparse_tensor.new`."""
    of, index = ir.RankedTensorType(op.result.type), ir.IndexType.get()
    suffix = _suffix(op, of.element_type)
    code = constant(integer(32), list(_SUFFIXES.values()).index(suffix) + 1)
    expected = _listed([0 if of.is_dynamic_size(size) else size for size in of.shape])
    given = [op.operands[0], expected, code]
    (reader,) = _call(op, "createCheckedSparseTensorReader", given, pointer_type())
    (sizes,) = _call(op, "getSparseTensorReaderDimSizes", [reader], expected.type)
    shape = [ix.load(sizes, [at]) for at in range(of.rank)]
    (count,) = _call(op, "getSparseTensorReaderNSE", [reader], index)
    points = allocate([ix.value(ix.mul(count, of.rank))], index)
    values, identity = allocate([count], of.element_type), _listed(range(of.rank))
    given = [reader, identity, identity, points, values]
    _call(op, f"getSparseTensorReaderReadToBuffers0{suffix}", given, integer(1))
    _call(op, "delSparseTensorReader", [reader])

    def point(entry: Value) -> Values:
        return [ix.load(points, [ix.add(ix.mul(entry, of.rank), at)]) for at in range(of.rank)]

    def check(entry: Value) -> None:
        for coordinate, size in zip(point(entry), shape, strict=True):
            require(ix.less(coordinate, size), "an entry of the file lies outside its sizes")

    def each(visit: Visit) -> None:
        for_each(0, count, lambda entry: visit(point(entry), emit("memref.load", values, entry)))

    for_each(0, count, check)
    return Entries(each, of, shape, order=(), may_repeat=True, width=0)


def write_entries(op: AnyOp) -> None:
    """For `sparse_tensor.out`."""
    tensor, path = op.operands
    suffix, numbers = _suffix(op, element_type(tensor)), _listed(shape_of(tensor))
    rank, cell = ix.size_of(numbers, 0), allocate([], element_type(tensor))
    count = emit("sparse_tensor.number_of_entries", tensor)
    (writer,) = _call(op, "createSparseTensorWriter", [path], pointer_type())
    _call(op, "outSparseTensorWriterMetaData", [writer, rank, count, numbers])

    def write(at: Values, value: Value) -> None:
        for dimension, index in enumerate(at):
            ix.store(index, numbers, [dimension])
        create("memref.store", [value, cell])
        _call(op, f"outSparseTensorWriterNext{suffix}", [writer, rank, numbers, cell])

    each_stored(tensor, write)
    _call(op, "delSparseTensorWriter", [writer])


def _suffix(op: AnyOp, element: ir.Type) -> str:
    if str(element) not in _SUFFIXES:
        raise PassError(op, f"a file cannot hold elements of type {element}")
    return _SUFFIXES[str(element)]


def _listed(numbers: Sequence[Index]) -> Value:
    buffer = allocate([ix.value(len(numbers))], ir.IndexType.get())
    for at, number in enumerate(numbers):
        ix.store(number, buffer, [at])
    return buffer


def _call(op: AnyOp, name: str, arguments: Values, *results: ir.Type) -> Values:
    module, inputs = enclosing(op, "builtin.module"), types_of(arguments)
    assert module is not None
    if name not in ir.SymbolTable(module):
        with ir.InsertionPoint.at_block_begin(body_of(module)):
            function = declare_function(name, inputs, results)
        if any(isinstance(of, ir.MemRefType) for of in (*inputs, *results)):
            function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
    callee = ir.FlatSymbolRefAttr.get(name)
    return list(create("func.call", arguments, results, callee=callee).results)
