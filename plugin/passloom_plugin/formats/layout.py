"""The buffers that store a sparse tensor, in the order in which functions pass them.

The specifier lowering, the level lowerings and the runtime's marshalling all read this one model.
"""

import enum
import functools
from dataclasses import dataclass, replace

from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels.base import FieldKind as FieldKind


@dataclass(frozen=True)
class Field:
    """One buffer. Its length is its capacity; the specifier holds the size in use."""

    kind: FieldKind
    levels: range
    """The levels it serves: several for the interleaved coordinates of array-of-structs COO."""
    width: int | None
    """Bits of an element, with 0 for `index`; None for the tensor's element type."""
    name: str


ENTRY_COUNT = Field(FieldKind.OTHER, range(0), 64, "entries")
"""One number, in a format that upstream lacks: its values may include padding."""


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

    def named(self, name: str, level: int) -> Field:
        for field in self.fields:
            if field.name == name and level in field.levels:
                return field
        raise AttributeError(f"the format has no buffer '{name}'")

    def positions(self, level: int) -> Field:
        return next(f for f in self.fields if f.kind is FieldKind.POSITIONS and level in f.levels)

    def coordinates(self, level: int) -> Field:
        return next(f for f in self.fields if f.kind is FieldKind.COORDINATES and level in f.levels)

    @property
    def narrow_values(self) -> Field:
        return self.fields[-3]

    @property
    def specifier_arrays(self) -> tuple[int, ...]:
        """The lengths of the specifier's i64 arrays, which `SpecifierArray` names."""
        slicing = (self.level_rank, self.level_rank) if self.is_slice else ()
        # Buffers that only `pack` fills are always full.
        return (self.level_rank, 1 if ENTRY_COUNT in self.fields else len(self.fields), *slicing)


class SpecifierArray(enum.IntEnum):
    LEVEL_SIZES = 0
    BUFFER_SIZES = 1
    SLICE_OFFSETS = 2
    SLICE_STRIDES = 3


@functools.cache
def layout_of(encoding: Encoding) -> Layout:
    widths = {
        FieldKind.POSITIONS: encoding.position_width,
        FieldKind.COORDINATES: encoding.coordinate_width,
    }
    fields: list[Field] = []
    for number, level in enumerate(encoding.levels):
        own, head = range(number, number + 1), encoding.region_start(number)
        if head != number and not level.soa and encoding.levels[head].has_positions:
            fields[-1] = replace(fields[-1], levels=range(head, own.stop))
            continue
        for name, kind in level.format.buffers.items():
            is_sized = isinstance(kind, int)
            role, width = (FieldKind.OTHER, kind) if is_sized else (kind, widths[kind])  # type: ignore[index]
            fields.append(Field(role, own, width, name))  # type: ignore[arg-type]
    values = Field(FieldKind.VALUES, range(0), None, "values")
    if not encoding.is_upstreams:
        if encoding.narrow:  # `values` is then empty, and only says their type.
            fields.append(Field(FieldKind.OTHER, range(0), int(encoding.narrow[1:]), "narrow"))
        return Layout(len(encoding.levels), 0, (*fields, ENTRY_COUNT, values), False)
    return Layout(len(encoding.levels), encoding.batch_rank, (*fields, values), encoding.is_slice)
