"""The questions that every level format answers. See docs/formats.md."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError

Index = Any
"""An integer with Python's operators: a value in the IR, or an array of them in NumPy."""


class FieldKind(enum.Enum):
    POSITIONS = "positions"
    COORDINATES = "coordinates"
    VALUES = "values"
    OTHER = "numbers"


POSITIONS, COORDINATES = FieldKind.POSITIONS, FieldKind.COORDINATES


class Packed(NamedTuple):
    buffers: Mapping[str, Any]
    positions: Any
    """That of each child."""
    position_count: int


class LevelFormat:
    """How one level stores the children of each position of the level above, their parent.

    A parent has a range of slots. Each has a coordinate, and is padding or a child with a position.
    The methods read buffers through `level`. They build a kernel's loops, and also run on arrays.
    """

    name: ClassVar[str]
    buffers: Mapping[str, FieldKind | int] = {}
    """What the numbers of each are, which the encoding gives a width, or else their bits."""
    ordered: ClassVar[bool] = True
    """Whether the coordinates rise from slot to slot."""
    parts: Sequence["LevelFormat"] = ()
    """If it has some, each gives the slots of some children, from this format's buffers."""
    slice_height: ClassVar[int] = 0
    """Parents come in slices of so many, which have the same slots and may run in lockstep."""

    # Only our own formats have these, which let passes do more than read a level.
    bits: ClassVar[int] = 0
    """In MLIR's level type."""
    is_full: ClassVar[bool] = False
    """Every coordinate is a child."""
    is_batch: ClassVar[bool] = False
    """Its coordinate selects a set of buffers, in which positions start again at the root."""
    shares_positions: ClassVar[bool] = False
    """Each parent has one child, at the parent's own position."""
    positions_per_parent: ClassVar[int] = 0
    """Children are appended to a list. This many positions say where those of a parent lie."""
    consecutive: ClassVar[bool] = False
    """A parent's slots end where the next one's begin, and each is a child."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is None:
            return
        for buffer, kind in cls.buffers.items():
            if buffer in _RESERVED or not buffer.isidentifier():
                raise PassloomError(f"'{buffer}' cannot name a buffer of the format '{name}'")
            if kind not in (POSITIONS, COORDINATES, 8, 16, 32, 64):
                expected = "POSITIONS, COORDINATES, or 8, 16, 32 or 64 bits"
                raise PassloomError(f"the buffer '{buffer}' must have {expected}, not {kind!r}")
        cls.name, cls.ordered = name, cls.ordered and not cls.parts
        if isinstance(parts := cls.parts, Sequence):
            cls.parts = [each() if isinstance(each, type) else each for each in parts]
        registry.register_format(cls)

    def __init__(self, *parameters: int) -> None:
        self.parameters = parameters

    def first_slot(self, level: Any, parent: Index) -> Index:
        raise NotImplementedError(f"the format '{self.name}' has no `first_slot`")

    def end_slot(self, level: Any, parent: Index) -> Index:
        return self.first_slot(level, parent + 1)

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        raise NotImplementedError(f"the format '{self.name}' has no `coordinate`")

    def is_entry(self, level: Any, parent: Index, slot: Index) -> Index:
        """False for padding."""
        return True

    def position(self, level: Any, parent: Index, slot: Index) -> Index:
        """The place of a child's value, or the parent that it is in the next level."""
        return slot

    def locate(self, level: Any, parent: Index, coordinate: Index) -> Index:
        """The slot of any coordinate, for a format that has one for each."""
        raise NotImplementedError

    def pack(self, children: Any) -> Packed:
        raise NotImplementedError(f"the format '{self.name}' has no `pack`")

    def validate(self, level: Any) -> str | None:
        """What is wrong with packed buffers, beyond what reading them all back would show."""
        return None

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(LevelFormat, method)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), self.parameters))

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.parameters))
        return f"{self.name}({listed})" if listed else self.name

    def __repr__(self) -> str:
        """Caches go by it, so it tells a user's class from one that has replaced it."""
        return str(self) if registry.is_ours(type(self)) else f"{self} at {id(type(self)):#x}"


_RESERVED = ("size", "traits", "where", "minimum", "maximum", "popcount")
