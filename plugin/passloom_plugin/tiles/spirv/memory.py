"""Rules for buffers and their views, and for loads and stores."""

from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import symbol_name
from passloom_plugin.tiles.kernels import is_workgroup
from passloom_plugin.tiles.spirv.arguments import own_buffer
from passloom_plugin.tiles.spirv.buffers import ShaderBuffer, filled
from passloom_plugin.tiles.spirv.instructions import (
    add,
    as_word,
    from_lanes,
    lanes,
    predicate,
    select,
)
from passloom_plugin.tiles.spirv.structure import count_to
from passloom_plugin.tiles.spirv.translation import Rules, Translated, Translation
from passloom_plugin.tiles.spirv.types import converted, lane_count

RULES = Rules()


def note_store(t: Translation, buffer: ShaderBuffer) -> None:
    if buffer.argument is not None:
        t.shader.interface.written.add(buffer.argument)


@RULES.on("memref.alloc", "memref.alloca")
def _allocate(t: Translation, op: ir.Operation, *_: Value) -> ShaderBuffer:
    if op.name == "memref.alloc" and not is_workgroup(op.result.type):
        raise PassError(op, "a shader has no heap: use workgroup memory, or 'memref.alloca'")
    return own_buffer(t.shader, ir.MemRefType(op.result.type))


@RULES.on("memref.get_global")
def _global(t: Translation, op: ir.Operation) -> ShaderBuffer:
    if not is_workgroup(op.result.type):
        raise PassError(op, "a shader's globals are in workgroup memory: pass this as an argument")
    if (name := symbol_name(op, "name")) not in t.globals:
        with ir.InsertionPoint.at_block_begin(t.shader.body):
            t.globals[name] = own_buffer(t.shader, ir.MemRefType(op.result.type))
    return t.globals[name]


@RULES.on("memref.dealloc")
def _deallocate(_: Translation, op: ir.Operation, buffer: ShaderBuffer) -> None:
    """A shader's buffers last as long as it runs."""


@RULES.on("memref.cast", "memref.assume_alignment", "memref.memory_space_cast")
def _same_buffer(_: Translation, op: ir.Operation, buffer: ShaderBuffer) -> ShaderBuffer:
    return buffer


@RULES.on("memref.reinterpret_cast")
def _reinterpret(
    _: Translation, op: ir.Operation, buffer: ShaderBuffer, *dynamic: Value
) -> ShaderBuffer:
    values = iter(dynamic)
    (offset,), sizes, strides = (
        filled(list(ir.DenseI64ArrayAttr(op.attributes[f"static_{part}"])), values)
        for part in ("offsets", "sizes", "strides")
    )
    return replace(buffer, offset=offset, sizes=sizes, strides=strides)


@RULES.on("memref.extract_strided_metadata")
def _metadata(_: Translation, op: ir.Operation, buffer: ShaderBuffer) -> list[Translated]:
    base = replace(buffer, offset=0, sizes=(), strides=())
    return [base, *map(as_word, (buffer.offset, *buffer.sizes, *buffer.strides))]


@RULES.on("memref.dim")
def _dim(_: Translation, op: ir.Operation, buffer: ShaderBuffer, dimension: Value) -> Value:
    size = as_word(buffer.sizes[0])
    for number, other in enumerate(buffer.sizes[1:], 1):
        size = select(predicate("IEqual", dimension, as_word(number)), as_word(other), size)
    return size


@RULES.on("memref.load", "vector.load")
def _load(_: Translation, op: ir.Operation, buffer: ShaderBuffer, *indices: Value) -> Value:
    start, of = buffer.position(indices), op.result.type
    if of == buffer.element:
        return buffer.load(start)
    converted(of)  # Refuses a vector of several dimensions.
    return from_lanes([buffer.load(add(start, n)) for n in range(lane_count(of))], of)


@RULES.on("memref.store", "vector.store")
def _store(
    t: Translation, op: ir.Operation, value: Value, buffer: ShaderBuffer, *indices: Value
) -> None:
    note_store(t, buffer)
    start, of = buffer.position(indices), op.operands[0].type
    for number, element in enumerate([value] if of == buffer.element else lanes(value, of)):
        buffer.store(add(start, number), element)


@RULES.on("memref.copy")
def _copy(t: Translation, op: ir.Operation, source: ShaderBuffer, target: ShaderBuffer) -> None:
    note_store(t, target)

    def copy_from(*indices: Value) -> None:
        if len(indices) == len(source.sizes):
            target.store(target.position(indices), source.load(source.position(indices)))
        else:
            count_to(as_word(source.sizes[len(indices)]), lambda at: copy_from(*indices, at))

    copy_from()
