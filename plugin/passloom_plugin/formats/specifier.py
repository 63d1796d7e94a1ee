"""Lowers `!sparse_tensor.storage_specifier` to an LLVM struct of i64 arrays."""

import functools
from collections.abc import Callable

from mlir import ir

from passloom_plugin.core.building import Value, Values, constant, emit, integer, read_integer
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.llvm import array_type, extract, insert, struct_type
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import pattern
from passloom_plugin.formats.assembly import SIZE_KEYWORDS
from passloom_plugin.formats.layout import Layout, SpecifierArray, layout_of
from passloom_plugin.formats.types import specifier_encoding, specifier_kind

Layouts = Callable[[ir.Type], Layout]

_BUFFER_SIZES = {keyword: kind for kind, keyword in SIZE_KEYWORDS.items()}
_SLICING = {"dim_offset": SpecifierArray.SLICE_OFFSETS, "dim_stride": SpecifierArray.SLICE_STRIDES}


class SpecifierToLLVM(Pass, name="loom-specifier-to-llvm"):
    """Lower storage specifiers to LLVM structs.

    The struct holds the level sizes, then the size in use of each buffer, then a slice's offsets
    and strides. The type is converted through func, scf and cf ops and `arith.select`; any other
    op keeps it, behind a cast.
    """

    def run(self, root: ir.Operation) -> None:
        layouts = functools.cache(_layout)
        rules = (lower_init, lower_get, lower_set)
        convert_types(root, _converted, [rule.given(layouts) for rule in rules])


@pattern("sparse_tensor.storage_specifier.init")
def lower_init(op: ir.OpView, operands: Values, layouts: Layouts) -> Value:
    layout = layouts(op.result.type)
    struct = emit("llvm.mlir.poison", to=specifier_struct(layout))
    if operands:
        if len(layouts(op.operands[0].type).fields) != len(layout.fields):
            raise PassError(op, "the source specifier describes another number of buffers")
        sizes = extract(operands[0], [SpecifierArray.BUFFER_SIZES], _sizes(len(layout.fields)))
        return insert(struct, [SpecifierArray.BUFFER_SIZES], sizes)
    zero = constant(integer(64), 0)
    for number in range(len(layout.fields)):
        struct = insert(struct, [SpecifierArray.BUFFER_SIZES, number], zero)
    return struct


@pattern("sparse_tensor.storage_specifier.get")
def lower_get(op: ir.OpView, operands: Values, layouts: Layouts) -> Value:
    size = extract(operands[0], _slot(op, layouts(op.operands[0].type)), integer(64))
    return emit("arith.index_cast", size, to=ir.IndexType.get())


@pattern("sparse_tensor.storage_specifier.set")
def lower_set(op: ir.OpView, operands: Values, layouts: Layouts) -> Value:
    struct, size = operands
    slot = _slot(op, layouts(op.operands[0].type))
    return insert(struct, slot, emit("arith.index_cast", size, to=integer(64)))


def _slot(op: ir.OpView, layout: Layout) -> list[int]:
    """Where in the struct the field lies that a get or a set names."""
    keyword = specifier_kind(op.attributes["specifierKind"])
    level = read_integer(op, "level") if "level" in op.attributes else 0
    if not 0 <= level < layout.level_rank:
        raise PassError(op, f"'{keyword}' does not exist: the format has no level {level}")
    if keyword in _SLICING:
        if not layout.is_slice:
            raise PassError(op, f"'{keyword}' does not exist: the tensor is not a slice")
        return [_SLICING[keyword], level]
    if kind := _BUFFER_SIZES.get(keyword):
        number = layout.find(kind, level)
        if number is None:
            raise PassError(op, f"'{keyword}' does not exist: level {level} stores no {kind.value}")
        return [SpecifierArray.BUFFER_SIZES, number]
    return [SpecifierArray.LEVEL_SIZES, level]


def _converted(old: ir.Type) -> ir.Type | None:
    encoding = specifier_encoding(old)
    return None if encoding is None else specifier_struct(layout_of(encoding))


def _layout(specifier: ir.Type) -> Layout:
    encoding = specifier_encoding(specifier)
    assert encoding is not None, "the verifier admits only specifiers here"
    return layout_of(encoding)


def specifier_struct(layout: Layout) -> ir.Type:
    return struct_type([_sizes(length) for length in layout.specifier_arrays])


def _sizes(length: int) -> ir.Type:
    return array_type(length, integer(64))
