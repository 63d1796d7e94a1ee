"""Builds the steps that are no formulas."""

import contextlib
from collections.abc import Callable, Sequence

from mlir import ir

from passloom.array.emitter import rows
from passloom.array.emitter.values import Environment, as_index, tensor_type
from passloom.array.planner.program import Step, Type
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, integer, integer_attr, segments
from passloom_plugin.core.control import require
from passloom_plugin.core.memrefs import buffer_for, tensor_view
from passloom_plugin.formats.assembly import assemble, buffers_of, level_sizes
from passloom_plugin.formats.types import encoding_of, with_format
from passloom_plugin.guards.failures import fail_unless


def build_step(step: Step, types: Sequence[Type], given: Environment) -> Values:
    operands = list(map(given.whole, step.operands))
    if step.op == "require":
        require(operands[0], *step.options)
        return []
    with ir.Location.file(*step.place) if step.place else contextlib.nullcontext():
        return [_STEPS[step.op](types[0], operands, *step.options)]


def _checked(_: Type, operands: Values, template: str) -> Value:
    value, holds, *numbers = operands
    fail_unless(holds, ir.InsertionPoint.current.block.owner, template, [*map(as_index, numbers)])
    return value


def _size(_: Type, operands: Values, axis: int | None) -> Value:
    if axis is None:
        size = emit("sparse_tensor.number_of_entries", *operands)
    else:
        size = ix.size_of(operands[0], axis)
    return emit("arith.index_cast", size, to=integer(64))


def _slice(of: Type, operands: Values, axis: int) -> Value:
    source, start, size, step = operands
    unknown, known_step = ir.ShapedType.get_dynamic_size(), ix.known(step)
    sizes = [as_index(size) if n == axis else ix.size_of(source, n) for n in range(of.rank)]
    steps = [as_index(step)] if known_step is None else []

    def at_axis(number: int, elsewhere: int) -> ir.Attribute:
        return ir.DenseI64ArrayAttr.get(
            [number if n == axis else elsewhere for n in range(of.rank)]
        )

    return emit(
        "tensor.extract_slice",
        source,
        as_index(start),
        *sizes,
        *steps,
        to=tensor_type(of),
        operandSegmentSizes=segments(1, 1, of.rank, len(steps)),
        static_offsets=at_axis(unknown, 0),
        static_sizes=at_axis(unknown, unknown),
        static_strides=at_axis(known_step or unknown, 1),
    )


def _reshape(of: Type, operands: Values) -> Value:
    source, *sizes = operands
    listed = ir.RankedTensorType.get([len(sizes)], ir.IndexType.get())
    shape = emit("tensor.from_elements", *map(as_index, sizes), to=listed)
    # Only the type carries a constant size to the loops, as the shape goes through memory.
    known = [] if of.encoding else list(enumerate(map(ix.known, sizes)))
    fixed = tensor_type(of, ((axis, size) for axis, size in known if size))
    reshaped = emit("tensor.reshape", source, shape, to=fixed)
    return (
        reshaped if fixed == tensor_type(of) else emit("tensor.cast", reshaped, to=tensor_type(of))
    )


def _concatenate(of: Type, operands: Values, axis: int) -> Value:
    return emit("tensor.concat", *operands, to=tensor_type(of), dim=integer_attr(axis))


def _values(of: Type, operands: Values) -> Value:
    return tensor_view(buffers_of(*operands)[-1], tensor_type(of))


def _with_values(of: Type, operands: Values) -> Value:
    model, values = operands
    *pattern, old = buffers_of(model)
    require(ix.equal(ix.size_of(old, 0), ix.size_of(values, 0)), "each entry needs one value")
    own = with_format(tensor_type(of), encoding_of(model.type))
    buffer = buffer_for(values, read_only=ir.UnitAttr.get())
    return rows.as_type(assemble(own, level_sizes(model), [*pattern, buffer]), of)


_STEPS: dict[str, Callable[..., Value]] = {
    "checked": _checked,
    "size": _size,
    "slice": _slice,
    "reshape": _reshape,
    "concatenate": _concatenate,
    "values": _values,
    "with_values": _with_values,
    "selection": rows.selection,
    "solve_triangular": rows.solve_triangular,
    "top_k": rows.top_k,
}
