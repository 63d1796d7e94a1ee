"""Chooses the dynamic sizes of a function's arguments."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from passloom.runtime.signature import Signature
from passloom_plugin.guards.sizes import Size

Sizes = Mapping[Size, int]

_LEVEL_COST = 16  # The interpreter packs a dense level one position at a time.


@dataclass(frozen=True)
class EqualSizes:
    """Sizes that the function needs to be equal."""

    members: tuple[Size, ...]
    fixed: int | None
    block: int
    """What the formats need the size to be a multiple of."""
    narrowest_coordinate: int | None
    """In bits, among the levels that store a coordinate of this size; None for 64."""

    def near(self, size: int) -> int:
        return -(-size // self.block) * self.block if self.fixed is None else self.fixed


def size_groups(signature: Signature) -> list[EqualSizes]:
    groups: list[set[Size | int]] = [
        {Size(each.number, at)}
        for each in signature.parameters
        for at, size in enumerate(each.type.shape or ())
        if size is None
    ]
    for pair in signature.equal_sizes:
        sizes = {each for each in pair if isinstance(each, Size)}
        touched = [group for group in groups if group & sizes]
        groups = [group for group in groups if not group & sizes] + [set(pair).union(*touched)]
    return sorted((_group(group, signature) for group in groups), key=_first_place)


def _first_place(group: EqualSizes) -> tuple[int, int]:
    return min((size.parameter, size.dimension or 0) for size in group.members)


def _group(equal: set[Size | int], signature: Signature) -> EqualSizes:
    members = tuple(each for each in equal if isinstance(each, Size))
    blocks, widths = [], []
    for member in members:
        encoding = signature.parameters[member.parameter].type.encoding
        for level in encoding.levels if encoding else ():
            if encoding and level.axis and level.axis.dimension == member.dimension:
                blocks.append(level.axis.block)
                if not level.is_full and 0 < encoding.coordinate_width < 64:
                    widths.append(encoding.coordinate_width)
    fixed = min((each for each in equal if isinstance(each, int)), default=None)
    return EqualSizes(members, fixed, math.lcm(*blocks), min(widths, default=None))


def assign(groups: list[EqualSizes], wanted: list[int]) -> Sizes:
    pairs = zip(groups, wanted, strict=True)
    return {member: group.near(size) for group, size in pairs for member in group.members}


def all_equal(groups: list[EqualSizes], signature: Signature) -> Sizes:
    """The likeliest to suit a function whose needs are not known: one size, and no short one."""
    shapes = (each.type.shape or () for each in signature.parameters)
    static = [size for shape in shapes for size in shape if size is not None and size <= 64]
    block = math.lcm(*(group.block for group in groups))
    return assign(groups, [-(-max([4, *static]) // block) * block] * len(groups))


def shape_of(signature: Signature, number: int, sizes: Sizes) -> tuple[int, ...]:
    declared = signature.parameters[number].type.shape or ()
    return tuple(sizes[Size(number, at)] if n is None else n for at, n in enumerate(declared))


def dense_elements(signature: Signature, sizes: Sizes) -> int:
    """The most that an argument costs even when it is empty, in elements of an array."""
    counts = [1]
    for parameter in signature.parameters:
        shape, encoding = shape_of(signature, parameter.number, sizes), parameter.type.encoding
        if encoding is None:
            counts.append(math.prod(shape))
        else:
            full = (level.axis for level in encoding.levels if level.is_full)
            counts.append(_LEVEL_COST * math.prod(axis.size(shape) for axis in full if axis))
    return max(counts)
