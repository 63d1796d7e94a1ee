"""Asks each level's format to pack its children, and collects the buffers."""

from typing import Any

import numpy as np

from passloom.storage.arrays import Array, DType
from passloom.storage.children import Children
from passloom.storage.format_checks import Placed, check_users_levels
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import Field, FieldKind, layout_of
from passloom_plugin.formats.levels import Packed


class Packer:
    """It takes the levels from the top."""

    def __init__(self, shape: tuple[int, ...], encoding: Encoding) -> None:
        self._shape, self._encoding = shape, encoding
        self._stored: dict[tuple[str, int], Any] = {}
        self._placed: dict[int, Placed] = {}
        self._entries = self.position_count = 1

    def add_level(
        self, number: int, counts: Array, coordinates: Array, weights: Array | int = 1
    ) -> Array:
        """The position of each child."""
        level = self._encoding.levels[number]
        assert level.axis is not None
        children = Children(counts, coordinates, level.axis.size(self._shape), level, weights)
        buffers, positions, count = level.format.pack(children)
        if set(buffers) != set(level.format.buffers):
            names = ", ".join(level.format.buffers)
            raise PassloomError(f"`pack` of the format '{level.format}' must fill {names}")
        self._stored |= {(name, number): buffer for name, buffer in buffers.items()}
        self._placed[number] = (
            children,
            Packed(buffers, np.asarray(positions, np.int64), int(count)),
        )
        self._entries = self._entries * children.size if level.is_full else len(coordinates)
        self.position_count = int(count)
        return np.asarray(positions, np.int64)

    def finish(self, values: Array, dtype: DType) -> list[Array]:
        """Full levels that were not added need no buffers."""
        for number in range(max(self._placed, default=-1) + 1, len(self._encoding.levels)):
            axis = self._encoding.levels[number].axis
            self._entries *= axis.size(self._shape) if axis else 1
        stored = self._stored | {("entries", -1): [self._entries]}
        if self._encoding.narrow:
            stored["narrow", -1], values = values.view(f"u{values.itemsize}"), np.empty(0, dtype)
        indices = [
            _numbers([stored[field.name, level] for level in field.levels or [-1]], field)
            for field in layout_of(self._encoding).fields[:-1]
        ]
        check_users_levels(self._shape, self._encoding, indices, self._placed)
        return [*indices, values]


def _numbers(columns: list[Any], field: Field) -> Array:
    """The coordinates of several levels may share a buffer."""
    numbers = np.stack(columns, axis=1) if columns[1:] else np.asarray(columns[0])[..., None]
    if numbers.ndim != 2 or (numbers.size and numbers.dtype.kind not in "biu"):
        raise PassloomError(f"the buffer '{field.name}' must be a vector of integers")
    numbers, width = numbers.ravel(), field.width or 64
    if field.kind is not FieldKind.OTHER or width == 64:
        return (
            numbers if numbers.dtype == f"i{width // 8}" else numbers.astype(np.int64, copy=False)
        )
    dtype = np.dtype(f"u{width // 8}")
    if (
        numbers.dtype != dtype
        and numbers.size
        and not 0 <= int(numbers.min()) <= int(numbers.max()) < 2**width
    ):
        raise PassloomError(f"the buffer '{field.name}' does not fit {width} unsigned bits")
    return numbers.astype(dtype, copy=False)
