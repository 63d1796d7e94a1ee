"""Finds races: strands that may run at once, of which one writes what another touches.

A strand is an iteration of a parallel loop, a chunk of a task, or a thread of a kernel. They run in
turn, and a `Watch` remembers which has touched each element.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import (
    FalseFactError,
    InterpreterError,
    UndefinedBehaviourError,
)
from passloom.check.interpreter.machine import RunState
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.symbols import Symbol

T = TypeVar("T")
Cell = tuple[Any, int]
"""A buffer, and an address in it."""

READS, WRITES, UPDATES = "reads", "writes", "updates"
_CLASHES = {READS: (WRITES, UPDATES), UPDATES: (WRITES, READS), WRITES: (WRITES, UPDATES, READS)}
_RACE = "a race"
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


class Access(NamedTuple):
    strand: Strand
    op: Op
    verb: str


class Watch:
    """Over one run of a loop or a task."""

    def __init__(self, machine: RunState, updates: Container[Op] = ()) -> None:
        """The loads and stores in `updates` may share elements, as atomic ops may."""
        self._machine, self._updates = machine, updates
        self.strand = Strand("")
        """The one that is running."""
        self._accesses: dict[Cell, dict[str, dict[Access, None]]] = {}

    def in_turn(self, noun: str, items: Iterable[T]) -> Iterator[T]:
        """Each item is the work of one strand."""
        printed = self._machine.printed
        counts = {len(printed)}
        for number, item in enumerate(items):
            self.strand = Strand(f"{noun} {number}")
            yield item
            counts.add(len(printed))
        if len(counts) > 2:  # Several strands have printed.
            self._machine.unordered.update(range(min(counts), max(counts)))

    def read(self, cell: Cell, point: Iterable[int], element: Any) -> Any:
        """Gives what the read gets."""
        self._touch(cell, point, READS)
        return element

    def write(self, cell: Cell, point: Iterable[int], old: Any, new: Any) -> None:
        self._touch(cell, point, WRITES)

    def _touch(self, named: Cell, point: Iterable[int], verb: str) -> Access:
        op, strand, cell = self._machine.op, self.strand, named[0].cell(named[1])
        assert op is not None
        is_update = op.name in _ATOMIC or op in self._updates
        access = Access(strand, op, UPDATES if is_update else verb)
        accesses = self._accesses.setdefault(cell, {})
        for clash in _CLASHES[access.verb] if accesses else ():
            for earlier in accesses.get(clash, ()):
                if not strand.follows(earlier.strand):
                    self._found(cell, earlier, access, _race(point, earlier, access))
        if access.verb == WRITES:  # What follows it also follows all that came before.
            accesses.clear()
        accesses.setdefault(access.verb, {})[access] = None
        return access

    def _found(self, cell: Cell, earlier: Access, later: Access, race: InterpreterError) -> None:
        raise race


class KernelWatch(Watch):
    """Lanes with nothing to do commonly repeat what another does, and a GPU allows that.

    So a store of the value that an element has is no access. A read in a race gets poison, as in
    LLVM. Which reads those are is known only afterwards, so the kernel then runs again.
    """

    def __init__(self, machine: RunState) -> None:
        super().__init__(machine)
        self._races: dict[tuple[Cell, Access], InterpreterError] = {}
        self._overwritten: list[tuple[Cell, Any]] = []
        self._poisons: dict[tuple[Cell, Access], Poison] = {}

    def run(self, kernel: Callable[[], None]) -> None:
        printed = self._machine.printed
        count = len(printed)
        try:
            with watching(self):
                kernel()
                if self._races:
                    del printed[count:]
                    self._rewind()
                    kernel()
        except FalseFactError:
            raise
        except UndefinedBehaviourError as error:
            named = [race for race in self._races.values() if race.reason in error.reason]
            raise [*named, *self._races.values(), error][0] from None

    def read(self, cell: Cell, point: Iterable[int], element: Any) -> Any:
        access = self._touch(cell, point, READS)
        return self._poisons.get((cell[0].cell(cell[1]), access), element)

    def write(self, cell: Cell, point: Iterable[int], old: Any, new: Any) -> None:
        if type(new) is Poison and new.what.startswith(_RACE):
            new.report()
        self._overwritten.append((cell, old))
        is_kept = type(old) is type(new) in (int, float) and old == new
        if not (is_kept or (old is new and isinstance(new, Symbol))):
            self._touch(cell, point, WRITES)

    def _found(self, cell: Cell, earlier: Access, later: Access, race: InterpreterError) -> None:
        if (read := next((each for each in (earlier, later) if each.verb == READS), None)) is None:
            raise race
        self._races.setdefault((cell, read), race)

    def _rewind(self) -> None:
        for (buffer, address), old in reversed(self._overwritten):
            buffer.cells[address] = old
        self._accesses.clear()
        self._poisons = {key: Poison(key[1].op, race.reason) for key, race in self._races.items()}


class NoAliasWatch(Watch):
    """Over a call. What it touches through an `llvm.noalias` argument is a strand of its own."""

    def __init__(self, machine: RunState, numbers: Mapping[Any, int]) -> None:
        """`numbers` has that of each such argument, by its buffer."""
        super().__init__(machine)
        self._strands = {buffer: Strand(f"argument {n}") for buffer, n in numbers.items()}

    def _touch(self, named: Cell, point: Iterable[int], verb: str) -> Access:
        self.strand = self._strands.get(named[0], Strand("another memref"))
        return super()._touch(named, point, verb)

    def _found(self, cell: Cell, earlier: Access, later: Access, race: InterpreterError) -> None:
        raise UndefinedBehaviourError(
            f"'llvm.noalias' does not hold: it {later.verb} an element of {later.strand.name}, "
            f"which {earlier.op.described} {earlier.verb} through {earlier.strand.name}"
        )


def _race(point: Iterable[int], earlier: Access, later: Access) -> InterpreterError:
    return FalseFactError(
        f"{_RACE}: in {later.strand.name} it {later.verb} the element {list(point)}, "
        f"which {earlier.op.described} {earlier.verb} in {earlier.strand.name}"
    ).locate(later.op.name, later.op.position)


WATCHES: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())
"""Those of the loops around the running op."""


@contextmanager
def watching(watch: Watch) -> Iterator[Watch]:
    token = WATCHES.set((*WATCHES.get(), watch))
    try:
        yield watch
    finally:
        WATCHES.reset(token)
