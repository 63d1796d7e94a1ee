"""Lowers `loom` ops, and the gpu dialect's memory ops, to calls on the library interface."""

import functools
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    declare_function,
    element_bytes,
    element_type,
    emit,
    integer,
    strided_metadata,
)
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control import when
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import has_no_gaps, is_plain, padded_bytes
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import pattern
from passloom_plugin.core.traversal import AnyOp, body_of, ops_in, symbol_name
from passloom_plugin.dialects.handle_types import HandleType, is_token
from passloom_plugin.dialects.loom import MIRROR, AsyncOp, check_version
from passloom_plugin.dialects.runtime import FAIL, LIBRARY_FAILURE
from passloom_plugin.handles import interface


class HandlesToLLVM(Pass, name="loom-handles-to-llvm", anchor="builtin.module"):
    """Turn handles into opaque pointers, and their ops into calls on the library interface.

    `gpu.alloc`, `memcpy`, `dealloc` and `wait` become calls too. The library runs everything in
    program order, which satisfies every token.
    """

    def run(self, root: ir.Operation) -> None:
        check_version(root)
        rules = [lower_library_op, lower_alloc, lower_memcpy, lower_dealloc, lower_wait]
        convert_types(root, _converted, rules)
        declare_callees(root)


def declare_callees(root: ir.Operation) -> None:
    defined = {symbol_name(op) for op in ops_in(root, "func.func")}
    calls = {symbol_name(op, "callee"): op for op in ops_in(root, "func.call")}
    with ir.InsertionPoint.at_block_begin(body_of(root)):
        for name, call in calls.items():
            if name not in defined:
                inputs = [operand.type for operand in call.operands]
                declare_function(name, inputs, call.results.types)


def _converted(old: ir.Type) -> ir.Type | None:
    return llvm.pointer_type() if is_token(old) or HandleType.of(old) else None


@pattern(*(f"loom.{name}" for name in interface.OPS))
def lower_library_op(op: ir.OpView, operands: Values) -> Values:
    name, view = op.operation.name.removeprefix("loom."), AsyncOp(op)
    operands = operands[len(view.dependencies) :]
    words = [word for operand in operands for word in _words(operand)]
    if name == "spmat_size":
        return [call_library(name, *words, which) for which in range(3)] + _token(op)
    if name.startswith("create_") and operands:
        *indices, values = (each for each in operands if isinstance(each.type, ir.MemRefType))
        words += [interface.ELEMENTS.index(str(element_type(values))), *map(element_bytes, indices)]
    elif "transpose_a" in op.attributes:
        at = interface.PARAMETERS[name].index("mode_a")  # The modes precede any workspace.
        words[at:at] = (_mode(op, f"transpose_{operand}") for operand in "ab")
    result = call_library(name, *words)
    if name.startswith("create_"):
        address = emit("arith.index_cast", result, to=integer(64))
        result = emit("llvm.inttoptr", address, to=llvm.pointer_type())
    return [result] * len(view.results) + _token(op)


@pattern("gpu.alloc")
def lower_alloc(op: ir.OpView, _: Values) -> Values:
    buffer, sizes = ir.MemRefType(op.results[0].type), iter(AsyncOp(op).operands)
    if "hostShared" in op.attributes or not is_plain(buffer) or buffer.memory_space is not None:
        raise PassError(op, "the library allocates only plain device buffers, with no layout")
    shape: list[Index] = [
        next(sizes) if buffer.is_dynamic_dim(n) else size for n, size in enumerate(buffer.shape)
    ]
    size = _bytes_in(shape, buffer.element_type)
    mirrors = [use.owner for use in op.results[0].uses if MIRROR in use.owner.attributes]
    if mirrors:
        address = call_library("upload", _address(AsyncOp(mirrors[0]).operands[1]), size)
    else:
        address = call_library("allocate", size)
    return [_buffer_at(address, shape, buffer), *_token(op)]


@pattern("gpu.memcpy")
def lower_memcpy(op: ir.OpView, _: Values) -> Values:
    target, source = AsyncOp(op).operands
    if MIRROR not in op.attributes:
        shape = [ix.size_of(source, at) for at in range(ir.MemRefType(source.type).rank)]
        call_library(
            "copy", _address(target), _address(source), _bytes_in(shape, element_type(source))
        )
    return _token(op)


@pattern("gpu.dealloc")
def lower_dealloc(op: ir.OpView, _: Values) -> Values:
    call_library("release", _address(AsyncOp(op).operands[0]))
    return _token(op)


@pattern("gpu.wait")
def lower_wait(op: ir.OpView, _: Values) -> Values:
    if AsyncOp(op).token is None:
        call_library("synchronize")
    return _token(op)


def call_library(name: str, *words: Index) -> Value:
    callee = ir.FlatSymbolRefAttr.get(interface.PREFIX + name)
    result = emit("func.call", *ix.values(words), to=ir.IndexType.get(), callee=callee)

    def fail() -> None:
        arguments = ix.values([LIBRARY_FAILURE, 0, 0])
        create("func.call", arguments, callee=ir.FlatSymbolRefAttr.get(FAIL))

    when(ix.equal(result, interface.FAILED), fail)
    return result


def _token(op: AnyOp) -> Values:
    return [] if AsyncOp(op).token is None else [emit("llvm.mlir.zero", to=llvm.pointer_type())]


def _mode(op: AnyOp, name: str) -> int:
    is_given = name in op.attributes
    return interface.MODES.index(ir.StringAttr(op.attributes[name]).value) if is_given else 0


def _words(value: Value) -> list[Index]:
    if isinstance(value.type, ir.IndexType):
        return [value]
    if isinstance(value.type, ir.MemRefType):
        return [_address(value)]
    if value.type == llvm.pointer_type():
        bits = [emit("llvm.ptrtoint", value, to=integer(64))]
    else:
        parts = [value, constant(value.type, 0)]
        if isinstance(value.type, ir.ComplexType):
            parts = [emit("complex.re", value), emit("complex.im", value)]
        double = ir.F64Type.get()
        parts = [
            each if each.type == double else emit("arith.extf", each, to=double) for each in parts
        ]
        bits = [emit("arith.bitcast", each, to=integer(64)) for each in parts]
    return [emit("arith.index_cast", each, to=ir.IndexType.get()) for each in bits]


def _bytes_in(shape: Sequence[Index], element: ir.Type) -> Index:
    return functools.reduce(ix.mul, shape, padded_bytes(element))


def _address(buffer: Value) -> Index:
    """Of the first element: unlike upstream's lowering, this honours the offset."""
    memory = ir.MemRefType(buffer.type)
    if not has_no_gaps(memory):
        raise PassError(None, f"the library cannot use a strided buffer, {memory}")
    base = emit("memref.extract_aligned_pointer_as_index", buffer)
    if not isinstance(memory.layout, ir.StridedLayoutAttr):
        return base
    return ix.add(base, ix.mul(strided_metadata(buffer)[1], padded_bytes(memory.element_type)))


def _buffer_at(address: Value, shape: list[Index], buffer: ir.MemRefType) -> Value:
    def word(index: Index) -> Value:
        return emit("arith.index_cast", ix.value(index), to=integer(64))

    arrays = [llvm.array_type(len(shape), integer(64))] * 2 if shape else []
    members = [llvm.pointer_type(), llvm.pointer_type(), integer(64), *arrays]
    descriptor = emit("llvm.mlir.poison", to=llvm.struct_type(members))
    pointer = emit("llvm.inttoptr", word(address), to=llvm.pointer_type())
    for number, member in enumerate([pointer, pointer, word(0)]):
        descriptor = llvm.insert(descriptor, [number], member)
    for number, size in enumerate(shape):
        stride = functools.reduce(ix.mul, shape[number + 1 :], 1)
        descriptor = llvm.insert(descriptor, [3, number], word(size))
        descriptor = llvm.insert(descriptor, [4, number], word(stride))
    return cast([descriptor], [buffer])[0]
