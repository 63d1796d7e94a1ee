"""From a seed to the text of a program."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom.check.defaults import FAMILIES, FAMILY_SHARES
from passloom.check.generate.algebra import linalg_program, long_program, pattern_program
from passloom.check.generate.dice import Dice
from passloom.check.generate.function import FunctionBuilder
from passloom.check.generate.loops import coiterate_program, iterate_program
from passloom.check.generate.movement import movement_program
from passloom.check.generate.specifiers import specifier_program
from passloom.check.generate.subscripts import subscripts_program
from passloom.check.generate.tensors import Tensors
from passloom.check.generate.views import views_program
from passloom.check.module_text import text_of
from passloom.check.programs import CONTEXT
from passloom_plugin.core.building import Values

_Builder = Callable[[Dice, FunctionBuilder], Values]


def _on_tensors(
    *programs: Callable[[Tensors], Values], own_formats: float = 0, sparse_results: bool = True
) -> _Builder:
    """It builds one of the `programs`. That share of them may have `own_formats`."""

    def build(dice: Dice, function: FunctionBuilder) -> Values:
        is_own = dice.chance(own_formats)
        tensors = Tensors.random(dice, function, own_formats=is_own, sparse_results=sparse_results)
        return dice.choice(programs)(tensors)

    return build


_BUILDERS: dict[str, _Builder] = {
    "iterate": iterate_program,
    "coiterate": coiterate_program,
    "linalg": _on_tensors(*[linalg_program] * 3, pattern_program),
    "specifier": specifier_program,
    "subscripts": _on_tensors(subscripts_program),
    "movement": _on_tensors(movement_program),
    "views": _on_tensors(views_program),
    "long": _on_tensors(long_program),
    "formats": _on_tensors(
        *[linalg_program, subscripts_program, movement_program] * 2, long_program, own_formats=1
    ),
    "gpu": _on_tensors(
        *[linalg_program] * 3, subscripts_program, own_formats=0.3, sparse_results=False
    ),
}
_SEED_BITS = 40


@dataclass(frozen=True)
class GeneratedProgram:
    seed: int
    family: str
    text: str


def program_seeds(seed: int, count: int) -> Iterator[int]:
    """The first is `seed` itself, so that a campaign of one repeats any program."""
    others = random.Random(f"campaign {seed}")
    for number in range(count):
        yield others.getrandbits(_SEED_BITS) if number else seed


def generate(seed: int, families: Sequence[str] = FAMILIES) -> GeneratedProgram:
    """The program depends on `families` only if they leave out the one that `seed` would pick."""
    dice = Dice(f"family {seed}")
    family = dice.weighted(FAMILY_SHARES)
    if family not in families:
        family = dice.weighted({name: FAMILY_SHARES[name] for name in FAMILIES if name in families})
    with CONTEXT, ir.Location.unknown():
        module = ir.Module.create()
        kernel = FunctionBuilder(module, "kernel", is_public=True)
        kernel.define(lambda: _BUILDERS[family](Dice(f"program {seed}"), kernel))
        module.operation.verify()
        return GeneratedProgram(seed, family, text_of(module))
