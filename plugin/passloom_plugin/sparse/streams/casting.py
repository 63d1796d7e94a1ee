"""Gives a tensor another type of element. Integers count as signed."""

from mlir import ir

from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    emit,
    integer,
)
from passloom_plugin.core.control import for_each_element
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import buffer_for, tensor_view
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import (
    assemble,
    buffers_of,
    copy_buffer,
    level_sizes,
    shape_of,
)


def with_elements(tensor: Value, element: ir.Type, shares_buffers: bool) -> Value:
    old = ir.RankedTensorType(tensor.type)
    if old.element_type == element:
        return tensor
    new = ir.RankedTensorType.get(old.shape, element, old.encoding)
    if not (buffers := buffers_of(tensor)):
        return tensor_view(_cast_all(buffer_for(tensor, read_only=ir.UnitAttr.get()), element), new)
    pattern = buffers[:-1] if shares_buffers else list(map(copy_buffer, buffers[:-1]))
    return assemble(new, level_sizes(tensor), [*pattern, _cast_all(buffers[-1], element)])


def _cast_all(source: Value, element: ir.Type) -> Value:
    target = allocate(shape_of(source), element)

    def move(at: Values) -> None:
        create("memref.store", [_cast(emit("memref.load", source, *at), element), target, *at])

    for_each_element(target, move, facts.parallel())
    return target


def _cast(number: Value, to: ir.Type) -> Value:
    of = number.type
    if of == to:
        return number
    if isinstance(to, ir.ComplexType):
        is_complex = isinstance(of, ir.ComplexType)
        parts = [emit(f"complex.{n}", number) for n in ("re", "im")] if is_complex else []
        parts = [_cast(each, to.element_type) for each in parts or (number, constant(of, 0))]
        return emit("complex.create", *parts, to=to)
    if isinstance(of, ir.IndexType):
        return _cast(emit("arith.index_cast", number, to=integer(64)), to)
    if isinstance(to, ir.IndexType):
        return emit("arith.index_cast", _cast(number, integer(64)), to=to)
    if isinstance(of, ir.FloatType) and isinstance(to, ir.FloatType):
        if of.width == to.width:  # As for f16 and bf16.
            return _cast(_cast(number, ir.F64Type.get()), to)
        return emit("arith.extf" if of.width < to.width else "arith.truncf", number, to=to)
    if _is_signless(of) and isinstance(to, ir.FloatType):
        return emit("arith.sitofp", number, to=to)
    if isinstance(of, ir.FloatType) and _is_signless(to):
        return emit("arith.fptosi", number, to=to)
    if _is_signless(of) and _is_signless(to):
        is_wider = ir.IntegerType(of).width < ir.IntegerType(to).width
        return emit("arith.extsi" if is_wider else "arith.trunci", number, to=to)
    raise PassError(None, f"there is no conversion from {of} to {to}")


def _is_signless(of: ir.Type) -> bool:
    return isinstance(of, ir.IntegerType) and of.is_signless
