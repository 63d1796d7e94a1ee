"""Random sparse formats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passloom.check.generate.dice import Dice
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import (
    BATCH,
    COMPRESSED,
    DENSE,
    LOOSE_COMPRESSED,
    SINGLETON,
    STRUCTURED,
    LevelFormat,
)

_GROUP, _STORED_PER_GROUP = 4, 2  # Of a 2:4 level.


@dataclass(frozen=True)
class Freedom:
    """What a format may have, beyond dense, compressed and COO levels in any dimension order."""

    blocks: bool = True
    unordered: bool = True
    read_only: bool = True
    """Batch and n:m levels, which no op can build."""


def random_encoding(dice: Dice, shape: Sequence[int], freedom: Freedom) -> Encoding:
    """A format whose blocks divide `shape`."""
    order = dice.shuffled(range(len(shape))) if dice.chance(0.3) else list(range(len(shape)))
    if freedom.blocks and freedom.read_only and shape[order[-1]] % _GROUP == 0 and dice.chance(0.1):
        levels = _structured_levels(order)
    else:
        blocked = freedom.blocks and dice.chance(0.2)
        axes = _blocked_axes(dice, order, shape) if blocked else [Axis(each) for each in order]
        levels = _levels(dice, axes, freedom)
    return Encoding(tuple(levels), _width(dice), _width(dice))


def is_read_only(encoding: Encoding) -> bool:
    return any(level.format in (BATCH, STRUCTURED) for level in encoding.levels)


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
        levels[head:] = _coo_region(dice, axes[head:])
    elif len(axes) > 1 and freedom.read_only and not is_blocked and dice.chance(0.08):
        levels[0] = Level(BATCH, axes[0])
    if freedom.unordered and levels[-1].format != DENSE and dice.chance(0.08):
        levels[-1] = replace(levels[-1], ordered=False)
    return levels


def _format(dice: Dice, axis: Axis, number: int) -> LevelFormat:
    dense = 30 if axis.within_block else 5 if number == 0 else 2
    return dice.weighted({DENSE: dense, COMPRESSED: 7, LOOSE_COMPRESSED: 1})


def _coo_region(dice: Dice, axes: list[Axis]) -> list[Level]:
    head, *middle, last = axes
    soa = dice.chance(0.6)
    outer = dice.weighted({COMPRESSED: 9, LOOSE_COMPRESSED: 1})
    return [
        Level(outer, head, unique=False),
        *(Level(SINGLETON, axis, unique=False, soa=soa) for axis in middle),
        Level(SINGLETON, last, soa=soa),
    ]
