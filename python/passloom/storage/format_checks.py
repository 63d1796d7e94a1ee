"""Reads back what a user's format has packed, as a kernel will, which checks nothing itself."""

from collections.abc import Sequence

import numpy as np

from passloom.storage.arrays import Array
from passloom.storage.children import Children
from passloom.storage.unpacking import LevelArrays
from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.levels import Packed

Placed = tuple[Children, Packed]


def check_users_levels(
    shape: tuple[int, ...], encoding: Encoding, buffers: Sequence[Array], packed: dict[int, Placed]
) -> None:
    for number, level in enumerate(encoding.levels):
        if not registry.is_ours(type(level.format)):
            stored = LevelArrays(shape, encoding, buffers, number)
            try:
                problem = level.format.validate(stored) or _problem(stored, packed[number])
            except IndexError as error:
                problem = str(error)
            if problem:
                raise PassloomError(f"the format '{level.format}' is inconsistent: {problem}")


def _problem(stored: LevelArrays, placed: Placed) -> str | None:
    children, (_, positions, position_count) = placed
    format, parent_count = stored.traits.format, children.parent_count
    given = children.parents, children.coordinates, positions
    if positions.size and not 0 <= positions.min() <= positions.max() < position_count:
        return f"`pack` gives a position outside the {position_count} that it counts"
    if len(np.unique(positions)) < len(positions):
        return "`pack` gives two children one position"
    parents, coordinates, is_entry, below = stored.slots_under(np.arange(parent_count))
    if coordinates.size and not 0 <= coordinates.min() <= coordinates.max() < stored.size:
        return f"a slot has a coordinate outside the size {stored.size}"
    if format.ordered and np.any((np.diff(parents) == 0) & (np.diff(coordinates) <= 0)):
        return "the coordinates of a parent's slots do not rise: set `ordered = False`"
    found = np.stack([parents[is_entry], coordinates[is_entry], below])
    if not np.array_equal(found[:, np.lexsort(found[1::-1])], given):
        return "its slots do not give back the children and the positions of `pack`"
    if format.defines("locate") and len(parents):
        slots = format.locate(stored, parents, coordinates)
        is_total = len(parents) == parent_count * stored.size
        if not is_total or np.any(format.coordinate(stored, parents, slots) != coordinates):
            return "`locate` does not find a slot for every coordinate"
    return None
