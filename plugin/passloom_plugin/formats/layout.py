"""The buffers that store a sparse tensor, in the order that MLIR's sparse codegen passes them.

The specifier lowering, the level lowerings and the runtime's marshalling all read this one model.
"""

import enum
import functools
from dataclasses import dataclass

from passloom_plugin.formats.encoding import Encoding, Format


class FieldKind(enum.Enum):
    POSITIONS = "positions"
    COORDINATES = "coordinates"
    VALUES = "values"


@dataclass(frozen=True)
class Field:
    """One buffer. Its length is its capacity; the specifier holds the size in use."""

    kind: FieldKind
    levels: range
    """The levels it serves: several for the interleaved coordinates of array-of-structs COO."""
    width: int | None
    """Bits of an element, with 0 for `index`; None for the tensor's element type."""


@dataclass(frozen=True)
class Layout:
    """Encodings that differ only in ordering, uniqueness or dimension order have equal layouts."""

    level_rank: int
    batch_rank: int
    """Each buffer has one leading dimension for each batch level."""
    fields: tuple[Field, ...]
    is_slice: bool

    def find(self, kind: FieldKind, level: int | None = None) -> int | None:
        """The number of the field of that kind at that level, if there is one."""
        for number, field in enumerate(self.fields):
            if field.kind is kind and (kind is FieldKind.VALUES or level in field.levels):
                return number
        return None

    def positions(self, level: int) -> Field:
        return next(f for f in self.fields if f.kind is FieldKind.POSITIONS and level in f.levels)

    def coordinates(self, level: int) -> Field:
        return next(f for f in self.fields if f.kind is FieldKind.COORDINATES and level in f.levels)

    @property
    def specifier_arrays(self) -> tuple[int, ...]:
        """The lengths of the specifier's i64 arrays, which `SpecifierArray` names."""
        slicing = (self.level_rank, self.level_rank) if self.is_slice else ()
        return (self.level_rank, len(self.fields), *slicing)


class SpecifierArray(enum.IntEnum):
    LEVEL_SIZES = 0
    BUFFER_SIZES = 1
    SLICE_OFFSETS = 2
    SLICE_STRIDES = 3


@functools.cache
def layout_of(encoding: Encoding) -> Layout:
    fields: list[Field] = []
    for number, level in enumerate(encoding.levels):
        own = range(number, number + 1)
        if level.has_positions:
            fields.append(Field(FieldKind.POSITIONS, own, encoding.position_width))
        head = encoding.region_start(number)
        if head != number and not level.soa and encoding.levels[head].has_positions:
            fields[-1] = Field(
                FieldKind.COORDINATES, range(head, own.stop), encoding.coordinate_width
            )
        elif level.format not in (Format.DENSE, Format.BATCH):
            fields.append(Field(FieldKind.COORDINATES, own, encoding.coordinate_width))
    fields.append(Field(FieldKind.VALUES, range(0), None))
    return Layout(len(encoding.levels), encoding.batch_rank, tuple(fields), encoding.is_slice)
