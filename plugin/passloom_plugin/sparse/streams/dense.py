"""Reads the entries of a dense tensor, and puts entries into one."""

from collections.abc import Callable, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    emit,
    is_nonzero,
    summed,
)
from passloom_plugin.core.control import for_each_element, for_loop, when
from passloom_plugin.core.memrefs import tensor_view
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import shape_of
from passloom_plugin.formats.axes import axis_size, joined, row_major
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.sparse.sorting import Entries, Visit

Step = Callable[[Values, Value, Values], Values]
"""Maps an entry's coordinates, its value and the carried values to new carried values."""


def walk_elements(tensor: Value, axes: Sequence[Axis], carried: Values, step: Step) -> Values:
    """With a loop for each axis. Along an axis that is left out, it visits only the first."""
    shape = shape_of(tensor)

    def nest(outer: Values, carried: Values) -> Values:
        if len(outer) < len(axes):
            axis = axes[len(outer)]
            size = axis_size(axis, shape[axis.dimension])
            return for_loop(0, size, carried, lambda at, values: nest([*outer, at], values))
        at = [joined(dict(zip(axes, outer, strict=True)), n) for n in range(len(shape))]
        return step(at, emit("tensor.extract", tensor, *at), carried)

    return nest([], carried)


def dense_entries(tensor: Value, axes: Sequence[Axis] | None, keeps_zeros: bool) -> Entries:
    """In the order of `axes`, or else row by row."""
    of = ir.RankedTensorType(tensor.type)
    order = tuple(axes or row_major(of.rank))

    def each(visit: Visit) -> None:
        def step(at: Values, value: Value, _: Values) -> Values:
            when(keeps_zeros or is_nonzero(value), lambda: visit(at, value))
            return []

        walk_elements(tensor, order, [], step)

    return Entries(each, of, shape_of(tensor), order, may_repeat=False, width=0)


def scattered(entries: Entries) -> Value:
    of = entries.tensor
    sizes = zip(entries.shape, of.shape, strict=True)
    shape = [ix.value(size) if of.is_dynamic_size(known) else known for size, known in sizes]
    buffer, zero = allocate(shape, of.element_type), constant(of.element_type, 0)
    for_each_element(
        buffer, lambda at: create("memref.store", [zero, buffer, *at]), facts.parallel()
    )

    def store(at: Values, value: Value) -> None:
        if entries.may_repeat:
            value = summed(emit("memref.load", buffer, *at), value)
        create("memref.store", [value, buffer, *at])

    entries.each(store)
    return tensor_view(buffer, ir.RankedTensorType.get(of.shape, of.element_type))
