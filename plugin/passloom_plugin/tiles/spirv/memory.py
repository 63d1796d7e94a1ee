"""Rules for a kernel's arguments, its own buffers, and loads and stores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects.arith import AtomicRMWKind

from passloom_plugin.core.building import Value, emit, integer, integer_attr, read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import body_of, function_type, symbol_name
from passloom_plugin.tiles.kernels import is_workgroup, require_static
from passloom_plugin.tiles.spirv.buffers import Buffer, Cells, cell_count, row_major_strides
from passloom_plugin.tiles.spirv.instructions import (
    Word,
    add,
    as_word,
    bitcast,
    from_lanes,
    instruction,
    lanes,
    predicate,
    read,
    resize,
    select,
)
from passloom_plugin.tiles.spirv.interface import PushedWord
from passloom_plugin.tiles.spirv.shader import Shader
from passloom_plugin.tiles.spirv.structure import Variable, count_to
from passloom_plugin.tiles.spirv.translation import Rules, Translated, Translation
from passloom_plugin.tiles.spirv.types import (
    FUNCTION,
    STORAGE_BUFFER,
    WORKGROUP,
    array,
    bits_of,
    block,
    converted,
    enum,
    lane_count,
    pointer,
    scalar_of,
    word,
)

RULES = Rules()

_NARROW_STORAGE = {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"}


def kernel_arguments(shader: Shader, kernel: ir.Operation) -> list[Translated]:
    """Memrefs are storage buffers. Scalars and what a memref's type leaves open are pushed."""
    inputs = list(function_type(kernel).inputs)
    pushed = shader.interface.pushed
    pushed += [each for number, of in enumerate(inputs) for each in _pushed_words(number, of)]
    words = iter(_push_constants(shader, len(pushed)))
    arguments: list[Translated] = []
    for number, argument in enumerate(body_of(kernel).arguments):
        of = argument.type
        with argument.location:
            if not isinstance(of, ir.MemRefType):
                arguments.append(_scalar_argument(of, words))
            elif number < len(inputs):
                arguments.append(_storage_buffer(shader, number, of, words))
            else:
                arguments.append(_own_buffer(shader, of))
    return arguments


def _pushed_words(number: int, of: ir.Type) -> list[PushedWord]:
    if isinstance(of, ir.IndexType):
        return [PushedWord(number, "index")]
    if isinstance(of, ir.IntegerType | ir.FloatType):
        return [PushedWord(number, "bits", n) for n in range(1 + (of.width > 32))]
    if not isinstance(of, ir.MemRefType) or is_workgroup(of):
        raise PassError(None, f"a launch cannot pass argument {number}, of type {of}")
    words = [PushedWord(number, "size", n) for n, size in enumerate(of.shape) if _is_open(size)]
    if isinstance(layout := of.layout, ir.StridedLayoutAttr):
        words += [
            PushedWord(number, "stride", n) for n, at in enumerate(layout.strides) if _is_open(at)
        ]
        words += [PushedWord(number, "offset")] * _is_open(layout.offset)
    elif not is_plain(of):
        raise PassError(None, f"argument {number}, of type {of}, is not a strided buffer")
    return words


def _push_constants(shader: Shader, count: int) -> list[Value]:
    if not count:
        return []
    address = shader.declare("pushed", block(word(), count), "PushConstant")
    to = pointer(word(), "PushConstant")
    return [
        read(instruction("AccessChain", address, as_word(0), as_word(n), to=to), word())
        for n in range(count)
    ]


def _scalar_argument(source_type: ir.Type, words: Iterator[Value]) -> Value:
    of = converted(source_type)
    if bits_of(of) == 64:
        return bitcast(from_lanes([next(words), next(words)], ir.VectorType.get([2], word())), of)
    return bitcast(resize(next(words), integer(bits_of(of))), of)


def _storage_buffer(
    shader: Shader, number: int, of: ir.MemRefType, words: Iterator[Value]
) -> Buffer:
    cell = Cells.of(of.element_type).type
    shader.require_type(cell)
    if capability := _NARROW_STORAGE.get(bits_of(scalar_of(cell))):
        shader.require(capability)
    address = shader.declare(
        "buffer",
        block(cell),
        STORAGE_BUFFER,
        descriptor_set=integer_attr(0, 32),
        binding=integer_attr(len(shader.interface.bindings), 32),
        aliased=ir.UnitAttr.get(),  # Two memrefs may be one array.
    )
    shader.interface.bindings.append(number)
    sizes = _filled(of.shape, words)
    offset: Word = 0
    if isinstance(layout := of.layout, ir.StridedLayoutAttr):
        *strides, offset = _filled([*layout.strides, layout.offset], words)
    else:
        strides = row_major_strides(sizes)
    return Buffer(address, STORAGE_BUFFER, of.element_type, offset, sizes, strides, number)


def _own_buffer(shader: Shader, of: ir.MemRefType) -> Buffer:
    require_static(of)
    cell, count = Cells.of(of.element_type).type, cell_count(of)
    shader.require_type(cell)
    if is_workgroup(of):
        storage, address = WORKGROUP, shader.declare("shared", array(cell, count), WORKGROUP)
        shader.interface.workgroup_bytes += count * bits_of(cell) // 8
    else:
        storage, address = FUNCTION, Variable.of(array(cell, count)).address
    return Buffer(address, storage, of.element_type, 0, of.shape, row_major_strides(of.shape))


def _is_open(number: int) -> bool:
    return number == ir.ShapedType.get_dynamic_size()


def _filled(numbers: Sequence[int], values: Iterator[Value]) -> list[Word]:
    return [next(values) if _is_open(number) else number for number in numbers]


def note_store(t: Translation, buffer: Buffer) -> None:
    if buffer.argument is not None:
        t.shader.interface.written.add(buffer.argument)


@RULES.on("memref.alloc", "memref.alloca")
def _allocate(t: Translation, op: ir.Operation, *_: Value) -> Buffer:
    if op.name == "memref.alloc" and not is_workgroup(op.result.type):
        raise PassError(op, "a shader has no heap: use workgroup memory, or 'memref.alloca'")
    return _own_buffer(t.shader, ir.MemRefType(op.result.type))


@RULES.on("memref.get_global")
def _global(t: Translation, op: ir.Operation) -> Buffer:
    if not is_workgroup(op.result.type):
        raise PassError(op, "a shader's globals are in workgroup memory: pass this as an argument")
    if (name := symbol_name(op, "name")) not in t.globals:
        with ir.InsertionPoint.at_block_begin(t.shader.body):
            t.globals[name] = _own_buffer(t.shader, ir.MemRefType(op.result.type))
    return t.globals[name]


@RULES.on("memref.dealloc")
def _deallocate(_: Translation, op: ir.Operation, buffer: Buffer) -> None:
    """A shader's buffers last as long as it runs."""


@RULES.on("memref.cast", "memref.assume_alignment", "memref.memory_space_cast")
def _same_buffer(_: Translation, op: ir.Operation, buffer: Buffer) -> Buffer:
    return buffer


@RULES.on("memref.reinterpret_cast")
def _reinterpret(_: Translation, op: ir.Operation, buffer: Buffer, *dynamic: Value) -> Buffer:
    values = iter(dynamic)
    (offset,), sizes, strides = (
        _filled(list(ir.DenseI64ArrayAttr(op.attributes[f"static_{part}"])), values)
        for part in ("offsets", "sizes", "strides")
    )
    return replace(buffer, offset=offset, sizes=sizes, strides=strides)


@RULES.on("memref.extract_strided_metadata")
def _metadata(_: Translation, op: ir.Operation, buffer: Buffer) -> list[Translated]:
    base = replace(buffer, offset=0, sizes=(), strides=())
    return [base, *map(as_word, (buffer.offset, *buffer.sizes, *buffer.strides))]


@RULES.on("memref.dim")
def _dim(_: Translation, op: ir.Operation, buffer: Buffer, dimension: Value) -> Value:
    size = as_word(buffer.sizes[0])
    for number, other in enumerate(buffer.sizes[1:], 1):
        size = select(predicate("IEqual", dimension, as_word(number)), as_word(other), size)
    return size


@RULES.on("memref.load", "vector.load")
def _load(_: Translation, op: ir.Operation, buffer: Buffer, *indices: Value) -> Value:
    start, of = buffer.position(indices), op.result.type
    if of == buffer.element:
        return buffer.load(start)
    converted(of)  # Refuses a vector of several dimensions.
    return from_lanes([buffer.load(add(start, n)) for n in range(lane_count(of))], of)


@RULES.on("memref.store", "vector.store")
def _store(t: Translation, op: ir.Operation, value: Value, buffer: Buffer, *indices: Value) -> None:
    note_store(t, buffer)
    start, of = buffer.position(indices), op.operands[0].type
    for number, element in enumerate([value] if of == buffer.element else lanes(value, of)):
        buffer.store(add(start, number), element)


@RULES.on("memref.copy")
def _copy(t: Translation, op: ir.Operation, source: Buffer, target: Buffer) -> None:
    note_store(t, target)

    def copy_from(*indices: Value) -> None:
        if len(indices) == len(source.sizes):
            target.store(target.position(indices), source.load(source.position(indices)))
        else:
            count_to(as_word(source.sizes[len(indices)]), lambda at: copy_from(*indices, at))

    copy_from()


_ATOMICS = {
    "addi": "IAdd",
    "andi": "And",
    "ori": "Or",
    "xori": "Xor",
    "maxs": "SMax",
    "maxu": "UMax",
    "mins": "SMin",
    "minu": "UMin",
}


@RULES.on("memref.atomic_rmw")
def _atomic(t: Translation, op: ir.Operation, value: Value, buffer: Buffer, *at: Value) -> Value:
    kind = AtomicRMWKind(read_integer(op, "kind")).name
    if kind not in _ATOMICS or buffer.element != word() or buffer.storage == FUNCTION:
        raise PassError(op, f"Vulkan's atomics are {', '.join(_ATOMICS)} on shared buffers of i32")
    note_store(t, buffer)
    return emit(
        f"spirv.Atomic{_ATOMICS[kind]}",
        buffer.pointer(buffer.position(at)),
        value,
        to=word(),
        memory_scope=enum("scope", "Workgroup" if buffer.storage == WORKGROUP else "QueueFamily"),
        semantics=enum("memory_semantics", "None"),
    )
