"""Sparse tensors as buffers. The interpreter stores and reads them, so both sides see the same."""

import sys
from collections.abc import Sequence

import numpy as np

from passloom.check.interpreter import UndefinedBehaviourError
from passloom.check.interpreter.boundary import give_out, take_in
from passloom.check.interpreter.machine import RunState
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.scalars import type_of
from passloom.check.interpreter.storage import (
    VALUES,
    StoredField,
    StoredTensor,
    fields_of,
    index_type,
    shape_of_levels,
)
from passloom.check.interpreter.types import TensorType
from passloom.check.native.memory import MalformedError, copied
from passloom.check.values import Value
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array, DType


class SparseType:
    def __init__(self, declared: DataType) -> None:
        assert declared.encoding is not None
        self.encoding, self.dtype = declared.encoding.plain, declared.dtype
        self.fields = fields_of(self.encoding)
        self._type = TensorType(declared.shape, type_of(declared.dtype), self.encoding)

    def dtype_of(self, field: StoredField) -> DType:
        if field == VALUES:
            return self.dtype
        return np.dtype(f"u{index_type(self.encoding, field.kind).dtype.itemsize}")

    def store(self, value: Value) -> StoredTensor:
        storage: StoredTensor = take_in(RunState(sys.maxsize), self._type, value)
        return storage

    def as_stored(self, value: Value) -> Value:
        """With the zeros that fill its dense levels."""
        return give_out(self._type, self.store(value), "an argument")

    def buffers(self, storage: StoredTensor) -> list[Array]:
        return [self.numbers(storage.buffers[each].read(), each) for each in self.fields]

    def numbers(self, cells: Array, field: StoredField) -> Array:
        dtype = self.dtype_of(field)
        # The interpreter holds every integer as a signed one.
        return cells.astype(f"i{dtype.itemsize}" if dtype.kind == "u" else dtype).view(dtype)

    def load(self, level_sizes: Sequence[int], buffers: Sequence[Array]) -> Value:
        views = {}
        for field, buffer in zip(self.fields, buffers, strict=True):
            of = self._type.element if field == VALUES else index_type(self.encoding, field.kind)
            cells = map(of.fit, copied(buffer).ravel().tolist())
            views[field] = View.of(buffer.shape, cells, "tensor")
        shape = shape_of_levels(self.encoding, level_sizes)
        try:
            if min(level_sizes) < 0:
                raise UndefinedBehaviourError(f"its levels have the sizes {list(level_sizes)}")
            storage = StoredTensor(self.encoding, self._type.element, shape, views)
            storage.check()
            return give_out(self._type, storage, "the result")
        except UndefinedBehaviourError as error:
            raise MalformedError(f"it returns a broken sparse tensor: {error.reason}") from None
