"""A sparse tensor's format as plain data, with no reference to an MLIR context."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.levels import COMPRESSED, DENSE, LevelFormat

NARROW_TYPES = {"i8": "int8", "i16": "int16", "f32": "float32"}
"""With their names in NumPy, narrowest first."""


@dataclass(frozen=True)
class Axis:
    """What a level's coordinate is: `d`, `d floordiv block` or `d mod block` for a dimension d."""

    dimension: int
    block: int = 1
    within_block: bool = False

    def size(self, shape: Sequence[int]) -> int:
        return self.block if self.within_block else shape[self.dimension] // self.block


@dataclass(frozen=True)
class Level:
    format: LevelFormat
    axis: Axis | None
    """None where the level map is neither a permutation nor a blocking."""
    unique: bool = True
    ordered: bool = True
    soa: bool = False
    stored_per_block: int = 0
    """The n of an n:m level."""

    @property
    def is_full(self) -> bool:
        """Whether the level stores every coordinate."""
        return self.format.is_full

    @property
    def has_positions(self) -> bool:
        return self.format.positions_per_parent > 0


@dataclass(frozen=True)
class Encoding:
    levels: tuple[Level, ...]
    position_width: int = 0
    """In bits; 0 stands for `index`."""
    coordinate_width: int = 0
    is_slice: bool = False
    narrow: str | None = None
    """One of `NARROW_TYPES`, in which the values are stored in place of their own type."""

    def __getstate__(self) -> dict[str, object]:
        """Without the cached properties, so that a pickle does not change with use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @functools.cached_property
    def is_upstreams(self) -> bool:
        """Whether upstream's attribute can spell it. If not, `#loom.format` does."""
        return not self.narrow and all(level.format.bits for level in self.levels)

    @property
    def plain(self) -> "Encoding":
        """Upstream's format with the same entries in the same order."""
        levels = (
            each
            if each.format.bits
            else replace(each, format=DENSE if each.is_full else COMPRESSED)
            for each in self.levels
        )
        return replace(self, levels=tuple(levels), narrow=None)

    @property
    def batch_rank(self) -> int:
        return sum(level.format.is_batch for level in self.levels)

    @property
    def axes(self) -> tuple[Axis, ...] | None:
        """Each level's axis, or None unless they cover each dimension exactly once."""
        axes = tuple(level.axis for level in self.levels if level.axis is not None)
        for axis in axes:
            partner = Axis(axis.dimension, axis.block, not axis.within_block)
            siblings = [other for other in axes if other.dimension == axis.dimension]
            expected = [axis] if axis == Axis(axis.dimension) else [axis, partner]
            if siblings not in (expected, expected[::-1]):
                return None
        return axes if len(axes) == len(self.levels) else None

    @property
    def may_scatter_repeats(self) -> bool:
        """Whether an entry may be stored several times, and not in one run."""
        return (
            not self.levels[-1].unique and not all(each.ordered for each in self.levels)
        ) or any(
            not above.unique and not below.format.shares_positions
            for above, below in itertools.pairwise(self.levels)
        )

    @property
    def pads(self) -> bool:
        """Whether it fills blocks or rows with zeros."""
        return self.levels[-1].is_full or bool(self.levels[-1].stored_per_block)

    @property
    def is_packed(self) -> bool:
        """Whether there are no gaps between the entries of one parent and those of the next."""
        return all(level.format.consecutive or level.is_full for level in self.levels)

    @property
    def has_compressed_rows(self) -> bool:
        """Whether it has the buffers of CSR, perhaps with a dense block for each entry."""
        formats = [level.format for level in self.levels]
        is_unique = all(level.unique for level in self.levels)
        return is_unique and formats == [DENSE, COMPRESSED, *[DENSE] * (len(formats) - 2)]

    @property
    def regions(self) -> list[range]:
        """Each level that has positions, with the singleton levels that share them."""
        heads = [self.region_start(number) for number in range(len(self.levels))]
        return [
            range(number, number + heads.count(number))
            for number, level in enumerate(self.levels)
            if level.has_positions
        ]

    @property
    def groups(self) -> list[range]:
        """All the levels, with each run of singleton levels joined to a sparse level above it."""
        starts = [
            number
            for number, level in enumerate(self.levels)
            if number == 0 or not level.format.shares_positions or self.levels[number - 1].is_full
        ]
        return [range(*ends) for ends in itertools.pairwise([*starts, len(self.levels)])]

    def check_blocks(self, shape: Sequence[int]) -> None:
        for axis in (level.axis for level in self.levels if level.axis):
            if shape[axis.dimension] % axis.block:
                raise PassloomError(
                    f"dimension {axis.dimension} is {shape[axis.dimension]}, "
                    f"which the block size {axis.block} does not divide"
                )

    def region_start(self, level: int) -> int:
        """The nearest level at or above `level` that is no singleton; they share positions."""
        while level > 0 and self.levels[level].format.shares_positions:
            level -= 1
        return level
