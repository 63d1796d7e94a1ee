"""Which sparse operands a kernel runs on, and at what size."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks import matrices

Generator = Callable[[float], Any]
"""Makes an operand with about that many times the standard number of entries."""


@dataclass(frozen=True)
class Family:
    """The operands that suit a kernel."""

    generators: Mapping[str, Generator]
    takes_files: bool


def _poisson(scale: float) -> Any:
    return matrices.poisson(round(1000 * scale ** (1 / 2)))


def _power_law(rows: int, entries: int) -> Generator:
    return lambda scale: matrices.power_law(round(rows * scale), round(entries * scale))


def _fem(scale: float) -> Any:
    return matrices.fem(round(35 * scale ** (1 / 3)))


def _fibres(scale: float) -> Any:
    return matrices.fibres(round(10_000 * scale))


MATRICES = Family(
    {"poisson": _poisson, "power-law": _power_law(250_000, 4_000_000), "fem": _fem},
    takes_files=True,
)
# Only a format that narrows its values can tell these two apart.
FOR_AUTO = Family(
    {
        "poisson": _poisson,
        "poisson-random": lambda scale: matrices.with_random_values(_poisson(scale)),
        **MATRICES.generators,
    },
    takes_files=True,
)
# A product of the large power-law matrix with itself has too many entries.
FACTORS = Family(
    {**MATRICES.generators, "power-law": _power_law(30_000, 200_000)}, takes_files=True
)
POSITIVE_DEFINITE = Family({"poisson": _poisson}, takes_files=False)
TENSORS = Family({"fibres": _fibres}, takes_files=False)

GENERATED = (*FOR_AUTO.generators, *TENSORS.generators)


@dataclass(frozen=True)
class Workloads:
    """The operands that a run has chosen."""

    names: Collection[str]
    files: Mapping[str, Any]
    scale: float

    @property
    def are_all(self) -> bool:
        return set(self.names) >= set(GENERATED)

    def of(self, family: Family) -> Iterator[tuple[str, Any]]:
        for name, generator in family.generators.items():
            if name in self.names:
                yield name, _generated(generator, self.scale)
        if family.takes_files:
            yield from (item for item in self.files.items() if item[0] in self.names)


@functools.cache
def _generated(generator: Generator, scale: float) -> Any:
    return generator(scale)
