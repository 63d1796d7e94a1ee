"""Stores a list of entries in a sparse format."""

import itertools
from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.arrays import Array, points
from passloom.check.interpreter.errors import AbortError, UndefinedBehaviourError
from passloom.check.interpreter.machine import RunState
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import defined
from passloom.check.interpreter.storage import (
    VALUES,
    Entry,
    StoredField,
    StoredTensor,
    axes_of,
    fields_of,
    index_type,
    level_sizes,
    sharers,
    summed,
    to_levels,
)
from passloom.check.interpreter.types import TensorType
from passloom_plugin.formats.encoding import Encoding, Level
from passloom_plugin.formats.levels import LOOSE_COMPRESSED, SINGLETON, STRUCTURED

Group = list[Entry]
"""The entries under one position, by their level coordinates."""


def from_dense(machine: RunState, of: TensorType, dense: Array) -> StoredTensor:
    """Stores the elements that are not zero."""
    elements = zip(points(dense.shape), dense.flat, strict=True)
    return pack(machine, of, dense.shape, [each for each in elements if defined(each[1]) != 0])


def pack(
    machine: RunState, of: TensorType, shape: Sequence[int], entries: Sequence[Entry]
) -> StoredTensor:
    """Ordered levels sort the entries. Repeated ones are summed if the last level is unique."""
    encoding = of.encoding
    assert encoding is not None
    machine.spend(len(entries))
    axes = axes_of(encoding)
    sizes = level_sizes(axes, shape)
    if encoding.levels[-1].unique:
        entries = list(summed(of.element, entries).items())
    by_level = [(to_levels(axes, point), value) for point, value in entries]
    batch_shape = sizes[: encoding.batch_rank]
    machine.spend_on(batch_shape)
    batches = [
        _fields(machine, of, sizes, [each for each in by_level if each[0][: len(batch)] == batch])
        for batch in points(batch_shape)
    ]
    buffers = {}
    for field in fields_of(encoding):  # Batches are padded to one length.
        length = max((len(each[field]) for each in batches), default=0)
        padding = of.element.zero if field == VALUES else 0
        rows = (each[field] + [padding] * (length - len(each[field])) for each in batches)
        buffers[field] = View.of((*batch_shape, length), itertools.chain(*rows), "tensor")
    return StoredTensor(encoding, of.element, tuple(shape), buffers)


def _fields(
    machine: RunState, of: TensorType, sizes: Sequence[int], entries: Group
) -> dict[StoredField, list[Any]]:
    """The buffers of one batch. Each level splits the groups of the level above."""
    encoding = of.encoding
    assert encoding is not None
    fields: dict[StoredField, list[Any]] = {}
    coordinates: dict[int, list[int]] = {}
    groups = [entries]
    for number in range(encoding.batch_rank, len(sizes)):
        level = encoding.levels[number]
        if level.is_full:
            machine.spend(len(groups) * sizes[number])
        families = [_children(encoding, number, sizes[number], group) for group in groups]
        if level.has_positions:
            fields[StoredField("positions", number)] = _positions(level, list(map(len, families)))
        coordinates[number] = [coordinate for family in families for coordinate, _ in family]
        groups = [group for family in families for _, group in family]
    for field in fields_of(encoding)[:-1]:
        assert field.level is not None
        if field.kind == "coordinates":
            columns = [coordinates[each] for each in sharers(encoding, field.level)]
            fields[field] = list(itertools.chain(*zip(*columns, strict=True)))
        fields[field] = _narrowed(encoding, field.kind, fields[field])
    return fields | {VALUES: [group[0][1] if group else of.element.zero for group in groups]}


def _children(encoding: Encoding, number: int, size: int, group: Group) -> list[tuple[int, Group]]:
    level = encoding.levels[number]
    if level.format == SINGLETON:
        if len({coordinates[number] for coordinates, _ in group}) > 1:
            raise UndefinedBehaviourError(f"the singleton level {number} needs several coordinates")
        return [(group[0][0][number] if group else 0, group)]
    if not level.unique:
        return _repeating_children(encoding, number, group)
    children: dict[int, Group] = {each: [] for each in range(size)} if level.is_full else {}
    for entry in group:
        children.setdefault(entry[0][number], []).append(entry)
    if level.format == STRUCTURED:
        if (spare := level.stored_per_block - len(children)) < 0:
            raise UndefinedBehaviourError(
                f"a block has {len(children)} entries, but may store {level.stored_per_block}"
            )
        children |= {each: [] for each in [n for n in range(size) if n not in children][:spare]}
    return sorted(children.items()) if level.ordered else list(children.items())


def _repeating_children(encoding: Encoding, number: int, group: Group) -> list[tuple[int, Group]]:
    """A coordinate is stored once for each entry of the singleton levels below it."""
    stop = number + 1
    while stop < len(encoding.levels) and encoding.levels[stop].format == SINGLETON:
        stop += 1
    children: dict[object, Group] = {}
    for count, entry in enumerate(group):
        is_repeatable = stop == len(encoding.levels) and not encoding.levels[-1].unique
        children.setdefault(count if is_repeatable else entry[0][number:stop], []).append(entry)
    ordered = [each for each in range(number, stop) if encoding.levels[each].ordered]
    in_order = sorted(children.values(), key=lambda child: [child[0][0][each] for each in ordered])
    return [(child[0][0][number], child) for child in in_order]


def _positions(level: Level, counts: list[int]) -> list[int]:
    ends = [0, *itertools.accumulate(counts)]
    if level.format == LOOSE_COMPRESSED:  # A begin and an end for each parent, and a spare.
        return [*itertools.chain(*itertools.pairwise(ends)), 0]
    return ends


def _narrowed(encoding: Encoding, kind: str, indices: list[int]) -> list[int]:
    of = index_type(encoding, kind)
    if max(indices, default=0) > of.mask:
        raise AbortError(
            f"the {kind} of a sparse tensor do not fit its index width of {of.width} bits"
        )
    return indices if max(indices, default=0) < -of.lowest else list(map(of.fit, indices))
