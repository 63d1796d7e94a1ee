"""Finds races: strands that may run at once, of which one writes what another touches.

A strand is an iteration of a parallel loop, a chunk of a task, or a thread of a kernel. They run in
turn, and a `Watch` remembers which has touched each element.
"""

from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import FalseFactError
from passloom.check.interpreter.machine import RunState

T = TypeVar("T")

READS, WRITES, UPDATES = "reads", "writes", "updates"
_CLASHES = {READS: (WRITES, UPDATES), UPDATES: (WRITES, READS), WRITES: (WRITES, UPDATES, READS)}
_ATOMIC = ("memref.atomic_rmw", "memref.generic_atomic_rmw")


class Strand(NamedTuple):
    name: str
    phases: tuple[tuple[Hashable, int], ...] = ()
    """For each group that it belongs to, how often all of the group have waited for each other."""

    def follows(self, earlier: "Strand") -> bool:
        return self.name == earlier.name or any(
            group == other and phase != before
            for (group, phase), (other, before) in zip(self.phases, earlier.phases, strict=True)
        )


class Watch:
    """Over one run of a loop, a task or a kernel."""

    def __init__(
        self, machine: RunState, updates: Container[Op] = (), *, on_gpu: bool = False
    ) -> None:
        """The loads and stores in `updates` may share elements, as atomic ops may."""
        self._machine, self._updates, self._on_gpu = machine, updates, on_gpu
        self.strand = Strand("")
        """The one that is running."""
        self._accesses: dict[Hashable, dict[str, dict[Strand, Op]]] = {}

    def in_turn(self, noun: str, items: Iterable[T]) -> Iterator[T]:
        """Each item is the work of one strand."""
        for number, item in enumerate(items):
            self.strand = Strand(f"{noun} {number}")
            yield item

    def write(self, cell: Hashable, point: Iterable[int], old: Any, new: Any) -> None:
        # All lanes of a subgroup commonly store one value, and a GPU defines the result of that.
        if not (self._on_gpu and type(old) is type(new) in (int, float) and old == new):
            self.touch(cell, point, WRITES)

    def touch(self, cell: Hashable, point: Iterable[int], verb: str) -> None:
        op, strand = self._machine.op, self.strand
        assert op is not None
        if op.name in _ATOMIC or op in self._updates:
            verb = UPDATES
        accesses = self._accesses.setdefault(cell, {})
        for clash in _CLASHES[verb] if accesses else ():
            for other, earlier in accesses.get(clash, {}).items():
                if not strand.follows(other):
                    raise FalseFactError(
                        f"a race: in {strand.name} it {verb} the element {list(point)}, "
                        f"which {earlier.described} {clash} in {other.name}"
                    )
        if verb == WRITES:  # What follows it also follows all that came before.
            accesses.clear()
        accesses.setdefault(verb, {})[strand] = op


WATCHES: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())
"""Those of the loops around the running op."""


@contextmanager
def watching(watch: Watch) -> Iterator[Watch]:
    token = WATCHES.set((*WATCHES.get(), watch))
    try:
        yield watch
    finally:
        WATCHES.reset(token)
