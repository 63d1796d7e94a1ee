"""The bufferization dialect. Tensors are values, so crossing to or from a buffer copies."""

import dataclasses
from typing import Any

from passloom.check.interpreter.arrays import Array, require_same_shape
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.tensor import AnyTensor, dense, empty
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import Buffer, View, copy, laid_out
from passloom.check.interpreter.scalars import boolean
from passloom.check.interpreter.storage import StoredTensor


@rule("bufferization.alloc_tensor")
def alloc_tensor(frame: Frame, op: Op, *operands: Any) -> AnyTensor:
    sizes, source, _ = op.segments(operands)
    if not source:
        return empty(frame, op, *sizes)
    tensor: AnyTensor = source[0]
    if isinstance(tensor, StoredTensor):
        buffers = {at: View.holding(each.read(), "tensor") for at, each in tensor.buffers.items()}
        return dataclasses.replace(tensor, buffers=buffers)
    return tensor


@rule("bufferization.dealloc_tensor")
def dealloc_tensor(frame: Frame, op: Op, tensor: AnyTensor) -> None:
    for view in tensor.buffers.values() if isinstance(tensor, StoredTensor) else ():
        view.buffer.free(op, "tensor")


@rule("bufferization.to_tensor")
def to_tensor(frame: Frame, op: Op, view: View) -> Array:
    frame.machine.spend_on(view.shape)
    return view.read()


@rule("bufferization.to_buffer")
def to_buffer(frame: Frame, op: Op, tensor: AnyTensor) -> View:
    array = dense(frame, tensor)
    view = laid_out(op.type, array.shape, None, "tensor")
    view.write(array)
    view.buffer.is_read_only = "read_only" in op.attributes
    return view


@rule("bufferization.materialize_in_destination")
def materialize(frame: Frame, op: Op, tensor: AnyTensor, destination: Any) -> AnyTensor | None:
    if isinstance(destination, View):
        destination.write(dense(frame, tensor))
        return None
    require_same_shape(tensor.shape, destination.shape)
    return tensor


@rule("bufferization.clone")
def clone(frame: Frame, op: Op, view: View) -> View:
    result = laid_out(op.type, view.shape, None, "heap")
    copy(frame, view, result)
    return result


@rule("bufferization.dealloc")
def dealloc(frame: Frame, op: Op, *operands: Any) -> list[int]:
    """Frees each buffer whose condition holds, unless it is retained: then the result owns it."""
    views, conditions, retained = op.segments(operands)
    owned: set[Buffer] = {
        view.buffer for view, holds in zip(views, conditions, strict=True) if holds
    }
    for buffer in owned.difference(view.buffer for view in retained):
        buffer.free(op, "heap")
    return [boolean(view.buffer in owned) for view in retained]
