"""Levels that store neighbouring rows side by side, so that one vector holds an entry of each."""

from typing import Any

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.levels.base import COORDINATES, POSITIONS, Index, LevelFormat, Packed

HEIGHT = 8
"""The rows in a slice. A slot has a place for each, and a byte that says which are entries."""

FEW_COLUMNS = 4
"""Up to so many dense columns, vectors across a slice's rows beat vectors along each row."""

FEWEST_IN_RUN = 4


class Slices(LevelFormat, name="slices"):
    """Slot n of a slice holds entry n of each of its rows.

    A coordinate is an offset of 32 bits from the least in its slice, or of those that the parameter
    says. `slices(0)` stores whole coordinates, for gather instructions.
    """

    ordered, slice_height = False, HEIGHT

    def __init__(self, bits: int = 32) -> None:
        super().__init__(bits)
        if bits not in (0, 8, 16, 32):
            raise PassloomError(f"an offset has 8, 16 or 32 bits, or 0 for no base, not {bits}")
        self.buffers = {"starts": POSITIONS, "mask": 8, "offsets": bits or COORDINATES}
        if bits:
            self.buffers = {**self.buffers, "bases": COORDINATES}

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.starts[parent // HEIGHT]

    def end_slot(self, level: Any, parent: Index) -> Index:
        return level.starts[parent // HEIGHT + 1]

    def is_entry(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.mask[slot] & (1 << parent % HEIGHT) != 0

    def position(self, level: Any, parent: Index, slot: Index) -> Index:
        return slot * HEIGHT + parent % HEIGHT

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        offset = level.offsets[self.position(level, parent, slot)]
        return level.bases[parent // HEIGHT] + offset if "bases" in self.buffers else offset

    def pack(self, children: Any) -> Packed:
        np, offsets = children.numpy, children.coordinates
        counts = children.counts_by(HEIGHT)
        starts = np.concatenate([[0], counts.max(axis=1).cumsum()])
        firsts = (starts[:-1, None] * HEIGHT + np.arange(HEIGHT)).ravel()
        positions, count = children.counted_from(firsts, HEIGHT), starts[-1] * HEIGHT
        mask = np.packbits(children.spread(True, positions, count), bitorder="little")
        buffers = {"starts": starts, "mask": mask}
        if "bases" in self.buffers:
            buffers["bases"], offsets = children.as_offsets(HEIGHT, *self.parameters)
        buffers["offsets"] = children.spread(offsets, positions, count)
        return Packed(buffers, positions, count)


class _Diagonal(LevelFormat):
    """The runs of `Runs`. Their values come after those of its other entries."""

    ordered, slice_height = False, HEIGHT

    def first_slot(self, level: Any, parent: Index) -> Index:
        return level.run_starts[parent // HEIGHT]

    def end_slot(self, level: Any, parent: Index) -> Index:
        return level.run_starts[parent // HEIGHT + 1]

    def is_entry(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.run_mask[slot] & (1 << parent % HEIGHT) != 0

    def position(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.offsets.size + slot * HEIGHT + parent % HEIGHT

    def coordinate(self, level: Any, parent: Index, slot: Index) -> Index:
        return level.run_bases[slot] + parent % HEIGHT


class Runs(LevelFormat, name="runs"):
    """Where half the rows of a slice have an entry on one diagonal, a slot has one coordinate.

    The other entries are `slices`, which get its parameter.
    """

    ordered = False

    def __init__(self, bits: int = 32) -> None:
        super().__init__(bits)
        self._rest = Slices(bits)
        self.parts = (_Diagonal(), self._rest)
        self.buffers = dict(
            self._rest.buffers, run_starts=POSITIONS, run_mask=8, run_bases=COORDINATES
        )

    def pack(self, children: Any) -> Packed:
        np = children.numpy
        own, members, others = runs_in(children)
        buffers, other_positions, offset = self._rest.pack(children.only(others))
        positions = np.empty(1 + len(children.coordinates), np.int64)
        positions[members] = np.arange(offset, offset + len(members))
        positions[1 + others] = other_positions
        return Packed({**buffers, **own}, positions[1:], offset + len(members))


def runs_in(children: Any) -> tuple[dict[str, Any], Any, Any]:
    """Their buffers; for each place in them 1 + its child, or else 0; and the other children."""
    np = children.numpy
    starts, bases, members = children.by_diagonal(HEIGHT)
    mask = np.packbits(members != 0, bitorder="little")
    # Padding is read too, so a run must not stick out of the matrix.
    is_inside = (bases >= 0) & (bases <= children.size - HEIGHT)
    is_run = is_inside & (np.bitwise_count(mask) >= FEWEST_IN_RUN)
    buffers = {
        "run_starts": np.concatenate([[0], is_run.cumsum()])[starts],
        "run_mask": mask[is_run],
        "run_bases": bases[is_run],
    }
    others = members.compress(~is_run, axis=0)
    return buffers, members.compress(is_run, axis=0).ravel(), np.sort(others[others != 0]) - 1
