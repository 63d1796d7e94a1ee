"""One kernel on one set of operands: enters the contenders, checks them and compares them."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import passloom
from benchmarks.checks import check
from benchmarks.kernels import Kernel, Operands
from benchmarks.measure import Contender, race
from benchmarks.peers import Peer
from benchmarks.workloads import Workloads

OURS, BASELINE = "passloom", "baseline"

ByThreads = dict[int, float]
Figures = dict[str, ByThreads]
"""A time or a ratio for each contender and number of threads."""


@dataclass(frozen=True)
class Settings:
    """What the command line has chosen."""

    workloads: Workloads
    threads: Sequence[int]
    rounds: int
    peers: Sequence[Peer] | None
    """None leaves out upstream and the other references too."""

    def rounds_for(self, kernel: Kernel, share: float = 1) -> int:
        return math.ceil(self.rounds * kernel.share_of_rounds * share)


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    threads: int
    run: Contender
    peer: Peer | None = None

    def get_ready(self) -> None:
        if self.peer:
            self.peer.use_threads(self.threads)

    def result(self) -> Any:
        """As a SciPy or NumPy array."""
        self.get_ready()
        return self.peer.unwrap(self.run()) if self.peer else self.run()


class Contest:
    """Each method that returns entrants has checked their results against the baseline's."""

    def __init__(self, kernel: Kernel, operands: Operands, threads: Sequence[int]) -> None:
        self.kernel, self.operands, self.threads = kernel, operands, threads
        self.baseline = Entrant(BASELINE, 1, kernel.baseline(*operands))
        self.expected = self.baseline.run()

    @cached_property
    def wrapped(self) -> Operands:
        first, *others = wrapped = wrap_each(passloom.tensor, self.operands)
        return (
            (passloom.tensor(first, self.kernel.format), *others) if self.kernel.format else wrapped
        )

    def ours(self, source: str | None = None) -> list[Entrant]:
        compiled = partial(passloom.compile, source or self.kernel.source, fallback=False)
        return [
            self.checked(Entrant(OURS, n, partial(compiled(threads=n), *self.wrapped)))
            for n in self.threads
        ]

    def of_peer(self, peer: Peer) -> list[Entrant]:
        """Empty if the peer lacks the kernel."""
        if (prepare := peer.KERNELS.get(self.kernel.formula)) is None:
            return []
        entrants = []
        for count in self.threads:
            peer.use_threads(count)  # First, as a peer may tune its operands to the count.
            run = prepare(*wrap_each(peer.wrap, self.operands))
            entrants.append(self.checked(Entrant(peer.NAME, count, run, peer)))
        return entrants

    def checked(self, entrant: Entrant) -> Entrant:
        check(
            f"{entrant.name} for {self.kernel.name} on {entrant.threads} thread(s)",
            entrant.result(),
            self.expected,
            tolerance=self.kernel.tolerance,
            is_sorted=self.kernel.is_sorted,
        )
        return entrant


def wrap_each(wrap: Callable[[Any], Any], operands: Operands) -> Operands:
    """An array that is given twice is wrapped once, so that it takes its room in the cache once."""
    arrays = {id(each): each for each in operands if not isinstance(each, int)}
    wrapped = {key: wrap(array) for key, array in arrays.items()}
    return tuple(wrapped.get(id(each), each) for each in operands)


def times(entrants: Iterable[Entrant], rounds: int) -> Figures:
    """Of entrants with the same name and threads, the fastest counts."""
    best: Figures = {}
    for entrant, seconds in race({e: e.run for e in entrants}, rounds, Entrant.get_ready).items():
        own = best.setdefault(entrant.name, {})
        own[entrant.threads] = min(seconds, own.get(entrant.threads, math.inf))
    return best


def speedups(seconds: Figures) -> Figures:
    """Over the baseline."""
    return {
        name: {count: seconds[BASELINE][1] / took for count, took in own.items()}
        for name, own in seconds.items()
        if name != BASELINE
    }


def quotients(above: ByThreads, below: ByThreads) -> ByThreads:
    return {count: above[count] / below[count] for count in above}


def summary(
    rows: Sequence[ByThreads], of: Callable[[list[float]], float] = statistics.geometric_mean
) -> ByThreads:
    return {count: of([row[count] for row in rows]) for count in rows[0]}


def cell(ratios: ByThreads) -> str:
    return " / ".join(f"{ratio:.2f}" for ratio in ratios.values())


def legend(threads: Sequence[int]) -> str:
    """How to read a cell."""
    return f"on {' / '.join(map(str, threads))} thread{'s' * (max(threads) > 1)}"
