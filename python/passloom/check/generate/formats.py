"""Random sparse formats."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from passloom.check.generate.dice import Dice
from passloom.check.inputs.patterns import is_long
from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import (
    BATCH,
    COMPRESSED,
    DENSE,
    LOOSE_COMPRESSED,
    MASKED,
    SINGLETON,
    STRUCTURED,
    LevelFormat,
)

_GROUP, _STORED_PER_GROUP = 4, 2  # Of a 2:4 level.
_PARAMETERS = (0, 2, 8, 16)
_COO_HEADS = {COMPRESSED: 9, LOOSE_COMPRESSED: 1}


@dataclass(frozen=True)
class Freedom:
    """What a format may have, beyond dense, batch, compressed and COO levels in any order."""

    blocks: bool = True
    unordered: bool = True
    structured: bool = True
    """An n:m level, which few results would fit."""
    own: bool = False
    """The levels of a `#loom.format`."""
    narrow: Sequence[str] = ()
    """The types in which that may store the values."""


def random_encoding(dice: Dice, shape: Sequence[int], freedom: Freedom) -> Encoding:
    """A format whose blocks divide `shape`, and that stores no long dimension densely."""
    while True:
        levels = _any_levels(dice, shape, freedom)
        roomy = (each.axis for each in levels if each.is_full or each.format == MASKED)
        if not has_long_side([shape[x.dimension] for x in roomy if x and not x.within_block]):
            break
    # A parameter is mostly a width, which a side at the limit of another width would outgrow.
    is_wide = has_long_side(shape) or any(each.format.parameters for each in levels)
    encoding = Encoding(tuple(levels), _width(dice), 0 if is_wide else _width(dice))
    if freedom.narrow and not encoding.is_upstreams and dice.chance(0.2):
        return replace(encoding, narrow=dice.choice(freedom.narrow))
    return encoding


def coo_encoding(dice: Dice, rank: int) -> Encoding:
    axes = list(map(Axis, _order(dice, rank)))
    levels = _coo_region(dice, axes, COMPRESSED) if rank > 1 else [Level(COMPRESSED, axes[0])]
    return Encoding(tuple(levels), _width(dice), _width(dice))


def has_long_side(shape: Sequence[int]) -> bool:
    return any(map(is_long, shape))


def _order(dice: Dice, rank: int) -> list[int]:
    return dice.shuffled(range(rank)) if dice.chance(0.3) else list(range(rank))


def _any_levels(dice: Dice, shape: Sequence[int], freedom: Freedom) -> list[Level]:
    order = _order(dice, len(shape))
    has_groups = freedom.blocks and freedom.structured and shape[order[-1]] % _GROUP == 0
    if has_groups and dice.chance(0.1):
        return _structured_levels(order)
    blocked = freedom.blocks and dice.chance(0.2)
    axes = _blocked_axes(dice, order, shape) if blocked else [Axis(each) for each in order]
    if freedom.own and dice.chance(0.7):
        return _own_levels(dice, axes, _own_formats(has_long_side(shape)))
    return _levels(dice, axes, freedom)


def _own_levels(dice: Dice, axes: list[Axis], choices: list[list[LevelFormat]]) -> list[Level]:
    """Mostly with the padding in the last level, as DIA, ELL and masked blocks have it."""

    def padded(axis: Axis) -> LevelFormat:
        is_masked = axis.within_block and dice.chance(0.6)
        return MASKED if is_masked else dice.choice(dice.choice(choices))

    *outer, last = axes
    formats = [
        padded(x) if dice.chance(0.2) else dice.pick(DENSE, DENSE, COMPRESSED) for x in outer
    ]
    is_plain = all(each.bits for each in formats)
    formats.append(padded(last) if is_plain or dice.chance(0.4) else dice.pick(DENSE, COMPRESSED))
    return [
        Level(each, axis, ordered=each.ordered) for each, axis in zip(formats, axes, strict=True)
    ]


def _own_formats(is_long: bool) -> list[list[LevelFormat]]:
    """The variants of each that passloom adds. A user's would change what a seed gives."""
    classes = (cls for _, cls in sorted(registry.formats().items()))
    usual = [cls() for cls in classes if registry.is_ours(cls) and not cls.bits]
    return [list(_variants(each)) for each in usual if not (is_long and each.parameters)]


def _variants(usual: LevelFormat) -> Iterator[LevelFormat]:
    yield usual
    for parameter in _PARAMETERS if usual.parameters else ():
        with suppress(PassloomError):
            yield type(usual)(parameter)


def _width(dice: Dice) -> int:
    return dice.pick(8, 16, 32, 64) if dice.chance(0.3) else 0


def _structured_levels(order: list[int]) -> list[Level]:
    *outer, last = order
    return [
        *(Level(DENSE, Axis(dimension)) for dimension in outer),
        Level(DENSE, Axis(last, _GROUP)),
        Level(STRUCTURED, Axis(last, _GROUP, True), stored_per_block=_STORED_PER_GROUP),
    ]


def _blocked_axes(dice: Dice, order: list[int], shape: Sequence[int]) -> list[Axis]:
    outer: list[Axis] = []
    inner: list[Axis] = []
    for dimension in order:
        blocks = [block for block in (2, 3, 4) if shape[dimension] % block == 0]
        block = dice.choice(blocks) if blocks and len(inner) < 2 and dice.chance(0.8) else 1
        outer.append(Axis(dimension, block))
        if block > 1:
            inner.append(Axis(dimension, block, within_block=True))
    return outer + (dice.shuffled(inner) if dice.chance(0.3) else inner)


def _levels(dice: Dice, axes: list[Axis], freedom: Freedom) -> list[Level]:
    levels = [Level(_format(dice, axis, number), axis) for number, axis in enumerate(axes)]
    is_blocked = any(axis.block > 1 for axis in axes)
    if len(axes) > 1 and not is_blocked and dice.chance(0.3):
        head = dice.randrange(len(axes) - 1)
        levels[head:] = _coo_region(dice, axes[head:], dice.weighted(_COO_HEADS))
    elif len(axes) > 1 and not is_blocked and dice.chance(0.08):
        levels[0] = Level(BATCH, axes[0])
    if freedom.unordered and levels[-1].format != DENSE and dice.chance(0.08):
        levels[-1] = replace(levels[-1], ordered=False)
    return levels


def _format(dice: Dice, axis: Axis, number: int) -> LevelFormat:
    dense = 30 if axis.within_block else 5 if number == 0 else 2
    return dice.weighted({DENSE: dense, COMPRESSED: 7, LOOSE_COMPRESSED: 1})


def _coo_region(dice: Dice, axes: list[Axis], outer: LevelFormat) -> list[Level]:
    head, *middle, last = axes
    soa = dice.chance(0.6)
    return [
        Level(outer, head, unique=False),
        *(Level(SINGLETON, axis, unique=False, soa=soa) for axis in middle),
        Level(SINGLETON, last, soa=soa),
    ]
