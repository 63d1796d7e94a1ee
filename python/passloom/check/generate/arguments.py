"""A few inputs for a generated program.

More programs find more faults than more inputs do, so each program gets a sample of its own.
"""

import math

from passloom.check.generate.dice import Dice
from passloom.check.generate.programs import Program
from passloom.check.inputs import recipes
from passloom.check.survey import survey
from passloom.check.values import Value
from passloom.pipeline.source import Source

_COUNT = 4
_SMALL = 100  # Elements in an argument. A larger input costs as much as several programs.


def sampled_arguments(program: Program) -> list[tuple[Value, ...]]:
    """Some of the inputs that the checker would try, in its order."""
    found = survey(Source.of(program.text), None, frozenset())
    signature = found.functions[0].signature
    assert not isinstance(signature, str), signature
    kinds = enumerate(recipes.generate(signature, found.traits, program.seed))
    dice, chosen = Dice(f"inputs {program.seed}"), {}
    takes_large = dice.chance(0.03)
    for number, attempts in dice.shuffled(kinds):
        arguments = next(attempts).arguments
        is_small = all(math.prod(each.shape) <= _SMALL for each in arguments)
        if is_small or takes_large or number < _COUNT:
            chosen[number] = arguments
        if len(chosen) == _COUNT:
            break
    return [chosen[number] for number in sorted(chosen)]
