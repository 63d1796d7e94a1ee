"""A kernel's arguments and attributions, as the variables of its shader."""

from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core.building import Value, integer, integer_attr
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import body_of, function_type
from passloom_plugin.tiles.kernels import is_workgroup, require_static
from passloom_plugin.tiles.spirv.buffers import (
    Cells,
    ShaderBuffer,
    cell_count,
    filled,
    is_dynamic,
    row_major_strides,
)
from passloom_plugin.tiles.spirv.instructions import (
    Word,
    as_word,
    bitcast,
    from_lanes,
    instruction,
    read,
    resize,
)
from passloom_plugin.tiles.spirv.interface import PushedWord
from passloom_plugin.tiles.spirv.shader import Shader
from passloom_plugin.tiles.spirv.structure import Variable
from passloom_plugin.tiles.spirv.translation import Translated
from passloom_plugin.tiles.spirv.types import (
    FUNCTION,
    STORAGE_BUFFER,
    WORKGROUP,
    array,
    bits_of,
    block,
    converted,
    pointer,
    scalar_of,
    word,
)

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
                arguments.append(own_buffer(shader, of))
    return arguments


def _pushed_words(number: int, of: ir.Type) -> list[PushedWord]:
    if isinstance(of, ir.IndexType):
        return [PushedWord(number, "index")]
    if isinstance(of, ir.IntegerType | ir.FloatType):
        return [PushedWord(number, "bits", n) for n in range(1 + (of.width > 32))]
    if not isinstance(of, ir.MemRefType) or is_workgroup(of):
        raise PassError(None, f"a launch cannot pass argument {number}, of type {of}")
    words = [PushedWord(number, "size", n) for n, size in enumerate(of.shape) if is_dynamic(size)]
    if isinstance(layout := of.layout, ir.StridedLayoutAttr):
        words += [
            PushedWord(number, "stride", n) for n, at in enumerate(layout.strides) if is_dynamic(at)
        ]
        words += [PushedWord(number, "offset")] * is_dynamic(layout.offset)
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
) -> ShaderBuffer:
    cell = Cells.of(of.element_type).type
    shader.require_type(cell)
    if capability := _NARROW_STORAGE.get(bits_of(scalar_of(cell))):
        shader.require(capability)
    address = declare_binding(shader, len(shader.interface.bindings), cell)
    shader.interface.bindings.append(number)
    sizes = filled(of.shape, words)
    offset: Word = 0
    if isinstance(layout := of.layout, ir.StridedLayoutAttr):
        *strides, offset = filled([*layout.strides, layout.offset], words)
    else:
        strides = row_major_strides(sizes)
    return ShaderBuffer(address, STORAGE_BUFFER, of.element_type, offset, sizes, strides, number)


def declare_binding(shader: Shader, binding: int, cell: ir.Type) -> Value:
    return shader.declare(
        "buffer",
        block(cell),
        STORAGE_BUFFER,
        descriptor_set=integer_attr(0, 32),
        binding=integer_attr(binding, 32),
        aliased=ir.UnitAttr.get(),  # Two memrefs may be one array.
    )


def own_buffer(shader: Shader, of: ir.MemRefType) -> ShaderBuffer:
    require_static(of)
    cell, count = Cells.of(of.element_type).type, cell_count(of)
    shader.require_type(cell)
    if is_workgroup(of):
        storage, address = WORKGROUP, shader.declare("shared", array(cell, count), WORKGROUP)
        shader.interface.workgroup_bytes += count * bits_of(cell) // 8
    else:
        storage, address = FUNCTION, Variable.of(array(cell, count)).address
    return ShaderBuffer(address, storage, of.element_type, 0, of.shape, row_major_strides(of.shape))
