"""The sparse_tensor ops on whole tensors and their entries."""

import dataclasses
import itertools
from typing import Any

from passloom.check.interpreter.arrays import array_of, filled, inside, points, size_of
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.arith import apply
from passloom.check.interpreter.dialects.tensor import AnyTensor, kept_entries, listed_entries
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.packing import pack
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.scalars import FALSE, Complex, Float, Integer
from passloom.check.interpreter.storage import (
    Entry,
    StoredTensor,
    axes_of,
    shape_of_levels,
    to_dimensions,
    to_levels,
)
from passloom.check.interpreter.types import Type, is_sparse


def _result(frame: Frame, op: Op, shape: tuple[int, ...], entries: list[Entry]) -> AnyTensor:
    op.type.require(shape)
    if is_sparse(op.type):
        return pack(frame.machine, op.type, shape, entries)
    frame.machine.spend_on(shape)
    array = filled(shape, op.type.element.zero)
    for point, value in entries:
        array[point] = value
    return array


@rule("sparse_tensor.convert")
def convert(frame: Frame, op: Op, tensor: AnyTensor) -> AnyTensor:
    source, target = op.operands[0].type, op.type

    def cast(value: Any) -> Any:
        return _cast(op, source.element, target.element, value)

    if not isinstance(tensor, StoredTensor) and not is_sparse(target):
        target.require(tensor.shape)
        return array_of(tensor.shape, map(cast, tensor.flat))
    if isinstance(tensor, StoredTensor) and source.encoding == target.encoding:
        entries = tensor.entries()  # A plain copy keeps repeated entries apart.
    else:
        entries = kept_entries(op.operands[0], tensor)
    return _result(frame, op, tensor.shape, [(point, cast(value)) for point, value in entries])


def _cast(op: Op, source: Type, target: Type, value: Any) -> Any:
    """Integers count as signed."""
    if source == target or type(value) is Poison:
        return value
    match source, target:
        case (Integer(), Integer()) | (Float(), Float()) | (Complex(), Complex()):
            return target.fit(value)
        case Integer(), Float():
            return target.nearest(value)
        case Float(), Integer():
            return apply("arith.fptosi", op, target, value)
    raise NotCoveredError(f"there is no conversion from {source} to {target}")


@rule("sparse_tensor.reorder_coo")
def reorder_coo(frame: Frame, op: Op, tensor: StoredTensor) -> AnyTensor:
    return _result(frame, op, tensor.shape, tensor.entries())


@rule("sparse_tensor.foreach", takes_poison=True)
def foreach(frame: Frame, op: Op, tensor: AnyTensor, *carried: Any) -> list[Any]:
    """Visits a sparse tensor's entries in storage order, and all elements of a dense one."""
    if isinstance(tensor, StoredTensor):
        entries = tensor.entries()
    elif (listed := listed_entries(op.operands[0])) is not None:
        entries = listed
    else:
        entries = [(point, tensor[point]) for point in points(defined(tensor).shape)]
    if order := op.attributes.get("order"):
        entries.sort(key=lambda entry: order(entry[0]))
    state = list(carried)
    for point, value in entries:
        state = frame.run(op.regions[0], *point, value, *state)
    return state


@rule("sparse_tensor.slice.offset", "sparse_tensor.slice.stride")
def slicing(frame: Frame, op: Op, tensor: StoredTensor) -> int:
    if tensor.origin is None:
        raise NotCoveredError("the slice does not come from a sparse tensor")
    numbers = tensor.origin.offsets if op.name.endswith("offset") else tensor.origin.strides
    return size_of(numbers, op.attributes["dim"])


# Levels


@rule("sparse_tensor.lvl")
def lvl(frame: Frame, op: Op, tensor: StoredTensor, level: int) -> int:
    return size_of(tensor.sizes, level)


@rule("sparse_tensor.reinterpret_map")
def reinterpret_map(frame: Frame, op: Op, tensor: StoredTensor) -> StoredTensor:
    """The same levels, as other dimensions."""
    old, new = tensor.axes, axes_of(op.type.encoding)
    inserted = tuple((to_dimensions(new, to_levels(old, at)), each) for at, each in tensor.inserted)
    shape = shape_of_levels(op.type.encoding, tensor.sizes)
    return dataclasses.replace(tensor, encoding=op.type.encoding, shape=shape, inserted=inserted)


@rule("sparse_tensor.crd_translate")
def crd_translate(frame: Frame, op: Op, *coordinates: int) -> list[int]:
    translate = to_levels if "dim_to_lvl" in op.attributes["direction"] else to_dimensions
    return list(translate(axes_of(op.attributes["encoder"]), coordinates))


rule("sparse_tensor.has_runtime_library")(lambda frame, op: FALSE)


# Insertion, which starts with `tensor.insert` or `compress`


@rule("sparse_tensor.expand")
def expand(frame: Frame, op: Op, tensor: StoredTensor) -> list[Any]:
    """A workspace for the last level: values, which are filled, their list, and its length."""
    size = tensor.sizes[-1]
    frame.machine.spend_on([3, size])
    blanks = tensor.element.zero, FALSE, Poison.uninitialised(op)
    return [*(View.of([size], [blank] * size, "tensor") for blank in blanks), 0]


@rule("sparse_tensor.compress")
def compress(
    frame: Frame,
    op: Op,
    values: View,
    is_filled: View,
    added: View,
    count: int,
    tensor: StoredTensor,
    *above: int,
) -> StoredTensor:
    """Inserts what the workspace holds, and clears it."""
    frame.machine.spend(max(count, 0))
    entries = []
    for coordinate in sorted(defined(added[number,]) for number in range(count)):
        point = inside(tensor.shape, to_dimensions(tensor.axes, (*above, coordinate)))
        entries.append((point, values[coordinate,]))
        values[coordinate,], is_filled[coordinate,] = tensor.element.zero, FALSE
    return dataclasses.replace(tensor, inserted=(*tensor.inserted, *entries))


@rule("sparse_tensor.load")
def load(frame: Frame, op: Op, tensor: StoredTensor) -> StoredTensor:
    if "hasInserts" not in op.attributes or not tensor.inserted:
        return tensor
    encoding = tensor.encoding
    if all(level.ordered for level in encoding.levels) and not all(
        level.is_full for level in encoding.levels
    ):
        for (before, _), (after, _) in itertools.pairwise(tensor.inserted):
            if to_levels(tensor.axes, before) > to_levels(tensor.axes, after):
                raise UndefinedBehaviourError(f"{list(after)} was inserted after {list(before)}")
    new = dict(tensor.inserted)
    old = [
        each for each in dataclasses.replace(tensor, inserted=()).entries() if each[0] not in new
    ]
    added = new.items() if encoding.levels[-1].unique else tensor.inserted
    return pack(frame.machine, op.type, tensor.shape, [*old, *added])
