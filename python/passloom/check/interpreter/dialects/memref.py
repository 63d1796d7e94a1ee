"""The memref dialect."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from contextvars import Context
from typing import Any

from passloom.check.interpreter.arrays import kept_dimensions, window
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.dialects.tensor import (
    collapsed_shape,
    expanded_shape,
    require_same_count,
    slice_of,
)
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.literals import Literal
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View, allocate, copy, row_major
from passloom.check.interpreter.poison import defined, read_by
from passloom.check.interpreter.types import MemRef, agrees


@rule("memref.alloc")
def alloc(frame: Frame, op: Op, *operands: int) -> View:
    sizes, symbols = op.segments(operands)
    if symbols:
        raise NotCoveredError("there are no allocations with a dynamic layout")
    if frame.thread and op.type.is_workgroup:
        shared: View = frame.thread.shared(
            op, lambda: allocate(frame, op, op.type, sizes, "workgroup")
        )
        return shared
    return allocate(frame, op, op.type, sizes, "heap")


@rule("memref.alloca")
def alloca(frame: Frame, op: Op, *operands: int) -> View:
    view = allocate(frame, op, op.type, op.segments(operands)[0], "stack")
    frame.stack.append(view.buffer)
    return view


@rule("memref.alloca_scope")
def alloca_scope(frame: Frame, op: Op) -> list[Any]:
    depth = len(frame.stack)
    results = frame.run(op.regions[0])
    frame.release_stack(keep=depth)
    return results


@rule("memref.dealloc")
def dealloc(frame: Frame, op: Op, view: View) -> None:
    if view.buffer.owner != "workgroup":  # That lasts as long as its block.
        view.buffer.free(op, "heap")


@rule("memref.realloc")
def realloc(frame: Frame, op: Op, old: View, *size: int) -> View:
    new = allocate(frame, op, op.type, size, "heap")
    for index in range(min(*old.shape, *new.shape)):
        new[index,] = old[index,]
    old.buffer.free(op, "heap")
    return new


@rule("memref.get_global")
def get_global(frame: Frame, op: Op) -> Any:
    return global_view(frame, op.symbol("name"))


def global_view(frame: Frame, declared: Op) -> Any:
    of = declared.attributes["type"]

    def make() -> View:
        if "initial_value" not in declared.attributes:
            raise NotCoveredError("the global is defined outside the module")
        view = allocate(frame, declared, of, (), "global")
        if isinstance(initial := declared.attributes["initial_value"], Literal):
            # In a context with no watch for races, as no thread makes these stores.
            Context().run(view.write, initial.array(view.shape, of.element))
        elif initial != "unit":
            raise NotCoveredError(f"cannot read the constant {initial}")
        view.buffer.is_read_only = "constant" in declared.attributes
        return view

    if frame.thread and of.is_workgroup:
        return frame.thread.shared(declared, make)
    if declared not in frame.machine.globals:
        frame.machine.globals[declared] = make()
    return frame.machine.globals[declared]


@rule("memref.load")
def load(frame: Frame, op: Op, view: View, *indices: int) -> Any:
    return read_by(op, view[indices])


@rule("memref.store", takes_poison=True)
def store(frame: Frame, op: Op, element: Any, view: View, *indices: int) -> None:
    defined(view)[indices] = element


@rule("memref.atomic_rmw")
def atomic_rmw(frame: Frame, op: Op, operand: Any, view: View, *indices: int) -> Any:
    old, kind = read_by(op, view[indices]), arith.RMW_KINDS[op.attributes["kind"]]
    view[indices] = arith.combine(kind, op, op.type, old, operand)
    return old


@rule("memref.generic_atomic_rmw")
def generic_atomic_rmw(frame: Frame, op: Op, view: View, *indices: int) -> Any:
    old = read_by(op, view[indices])
    (view[indices],) = frame.run(op.regions[0], old)
    return old


rule("memref.copy")(lambda frame, op, source, target: copy(frame, source, target))
rule("memref.prefetch", takes_poison=True)(lambda frame, op, *operands: None)
rule("memref.assume_alignment")(lambda frame, op, view: view)


@rule("memref.distinct_objects")
def distinct_objects(frame: Frame, op: Op, *views: View) -> list[View]:
    for (first, one), (second, other) in itertools.combinations(enumerate(views), 2):
        if one.overlaps(other):
            raise UndefinedBehaviourError(f"its operands {first} and {second} overlap")
    return list(views)


# Views


def typed(of: MemRef, view: View) -> View:
    """Compiled code believes the type, so a view that differs from it has no meaning."""
    of.require(view.shape)
    if of.shape is not None and 0 not in view.shape:
        offset, *strides = of.layout or (0, *row_major(view.shape))
        stepped = [n for n, size in enumerate(view.shape) if size > 1]
        known = [offset, *(strides[n] for n in stepped)]
        if not agrees(known, [view.offset, *(view.strides[n] for n in stepped)]):
            raise UndefinedBehaviourError(
                f"the offset {view.offset} and the strides {view.strides} are not the type's"
            )
    return view


def _viewed(op: Op, view: View, shape: Sequence[int], strides: Sequence[int]) -> View:
    return typed(op.type, dataclasses.replace(view, shape=tuple(shape), strides=tuple(strides)))


@rule("memref.cast", "memref.memory_space_cast")
def cast(frame: Frame, op: Op, view: View) -> View:
    return typed(op.type, view)


@rule("memref.subview")
def subview(frame: Frame, op: Op, view: View, *operands: int) -> View:
    offsets, sizes, steps = slice_of(op, operands)
    window(view.shape, offsets, sizes, steps)
    start = view.offset + sum(map(math.prod, zip(offsets, view.strides, strict=True)))
    kept = kept_dimensions(op.attributes["static_sizes"], op.type.shape)
    strides = [view.strides[each] * steps[each] for each in kept]
    return View(view.buffer, start, tuple(sizes[each] for each in kept), tuple(strides))


@rule("memref.reinterpret_cast")
def reinterpret_cast(frame: Frame, op: Op, view: View, *operands: int) -> View:
    (offset,), sizes, strides = slice_of(op, operands)
    return View(view.buffer, offset, tuple(sizes), tuple(strides))


@rule("memref.extract_strided_metadata")
def extract_strided_metadata(frame: Frame, op: Op, view: View) -> list[Any]:
    return [View(view.buffer, 0, (), ()), view.offset, *view.shape, *view.strides]


@rule("memref.extract_aligned_pointer_as_index")
def extract_aligned_pointer_as_index(frame: Frame, op: Op, view: View) -> int:
    """Good only for asking whether two memrefs share memory."""
    addresses, (memory, start) = frame.machine.addresses, view.buffer.cell(0)
    size = op.operands[0].type.element.dtype.itemsize if start else 0
    return addresses.setdefault(memory, len(addresses) + 1 << 32) + start * size


@rule("memref.transpose")
def transpose(frame: Frame, op: Op, view: View) -> View:
    permute = op.attributes["permutation"]
    return _viewed(op, view, permute(view.shape), permute(view.strides))


@rule("memref.reshape")
def reshape(frame: Frame, op: Op, view: View, shape: View) -> View:
    sizes = list(map(defined, shape.read()))
    require_same_count(view.shape, sizes)
    return _viewed(op, view, sizes, row_major(sizes))


@rule("memref.expand_shape")
def expand_shape(frame: Frame, op: Op, view: View, *sizes: int) -> View:
    shape, groups = expanded_shape(op, view.shape, sizes), op.attributes["reassociation"]
    strides = [
        stride * inner
        for group, stride in zip(groups, view.strides, strict=True)
        for inner in row_major([shape[each] for each in group])
    ]
    return _viewed(op, view, shape, strides or [1] * len(shape))


@rule("memref.collapse_shape")
def collapse_shape(frame: Frame, op: Op, view: View) -> View:
    strides = []
    for group in op.attributes["reassociation"]:
        stepped = [each for each in group if view.shape[each] > 1] or group[-1:]
        strides.append(view.strides[stepped[-1]])
        expected = [strides[-1] * each for each in row_major([view.shape[n] for n in stepped])]
        if 0 not in view.shape and [view.strides[each] for each in stepped] != expected:
            raise UndefinedBehaviourError(f"the dimensions {group} are not contiguous")
    return _viewed(op, view, collapsed_shape(op, view.shape), strides)
