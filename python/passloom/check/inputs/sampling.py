"""A few of a function's inputs.

More programs find more faults than more inputs do, so each generated program gets a sample.
"""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace

from passloom.check.inputs.patterns import room
from passloom.check.inputs.recipes import Input

_COUNT = 4
_SMALL = 100  # Elements in an argument. A larger input costs as much as several programs.
_SHARE_WITH_LARGE = 0.03


def sample(kinds: Iterable[Iterator[Input]], seed: int) -> list[Input]:
    """In their order. They count as given, so that no difference on them is excused."""
    pool, dice, chosen = list(enumerate(kinds)), random.Random(f"inputs {seed}"), {}
    takes_large = dice.random() < _SHARE_WITH_LARGE
    for number, attempts in dice.sample(pool, len(pool)):
        first = next(attempts)
        is_small = all(math.prod(room(each.shape)) <= _SMALL for each in first.arguments)
        if is_small or takes_large or number < _COUNT:
            chosen[number] = replace(first, is_given=True)
        if len(chosen) == _COUNT:
            break
    return [chosen[number] for number in sorted(chosen)]
