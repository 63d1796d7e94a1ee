"""What one path through a program knows about its handles, buffers and tokens."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.dialects.handle_types import HandleType

VIEWS = tuple(
    f"memref.{name}"
    for name in (
        "cast",
        "subview",
        "view",
        "reinterpret_cast",
        "collapse_shape",
        "expand_shape",
        "assume_alignment",
    )
)

Events = int
"""A set of asynchronous ops, with one bit for each."""


@dataclass(frozen=True)
class Resource:
    """A handle or a buffer. An op that runs again makes one of another generation."""

    origin: Value
    generation: int = 0


@dataclass(frozen=True)
class Status:
    creator: ir.Operation | None = None
    """For a handle that this program made, and so must destroy or hand on."""
    ended_by: ir.Operation | None = None
    uses: Events = 0
    buffers: tuple[Resource, ...] = ()
    shape: tuple[int | None, ...] = ()


@dataclass(frozen=True)
class KnownSize:
    """A constant index that came through a call."""

    value: int


Meaning = Resource | Events | bool | KnownSize
"""What a value is known to be: a resource, the events that a token follows, a truth or a size."""


@dataclass
class State:
    meanings: dict[Value, Meaning] = field(default_factory=dict)
    statuses: dict[Resource, Status] = field(default_factory=dict)
    finished: Events = 0
    """The events that the host has waited for."""

    def copy(self) -> "State":
        return State(dict(self.meanings), dict(self.statuses), self.finished)

    def key(self) -> Hashable:
        """Paths that end a resource at different ops have the same future, and so one key."""
        statuses = frozenset(
            (resource, None if status.ended_by is not None else status)
            for resource, status in self.statuses.items()
        )
        return frozenset(self.meanings.items()), statuses, self.finished

    def bind(self, targets: Values, sources: Values) -> None:
        """All at once, as a loop may swap its values."""
        meanings = [self._meaning(source) for source in sources]
        for target, meaning in zip(targets, meanings, strict=True):
            self.meanings.pop(target, None)
            if meaning is not None:
                self.meanings[target] = meaning

    def forget_finished(self) -> None:
        """Nothing needs ordering after these events, and paths that differ only in them merge."""
        finished = self.finished
        self.unorder(finished)
        statuses, self.statuses = self.statuses, {}
        for resource, status in statuses.items():
            uses = status.uses & ~finished
            if resource.generation or status.ended_by is not None or uses or status.buffers:
                self.statuses[resource] = replace(status, uses=uses)

    def unorder(self, events: Events) -> None:
        """From here on, neither the host nor any token is known to follow `events`."""
        self.finished &= ~events
        for value, meaning in self.meanings.items():
            if type(meaning) is int:  # A truth is an instance of int too.
                self.meanings[value] = meaning & ~events

    def resource(self, value: Value) -> Resource:
        """One that comes from outside is borrowed, and is alive when first seen."""
        while view := defining_op(value, *VIEWS):
            value = view.operands[0]
        known = self.meanings.get(value)
        return known if isinstance(known, Resource) else Resource(value)

    def status(self, resource: Resource) -> Status:
        return self.statuses.get(resource, Status())

    def size(self, value: Value) -> int | None:
        if isinstance(known := self.meanings.get(value), KnownSize):
            return known.value
        return ix.known(value) if isinstance(value.type, ir.IndexType) else None

    def events(self, tokens: Values) -> Events:
        events = self.finished
        for token in tokens:
            known = self.meanings.get(token, 0)
            events |= known if isinstance(known, int) else 0
        return events

    def _meaning(self, value: Value) -> Meaning | None:
        return self.resource(value) if is_resource(value) else self.meanings.get(value)


def is_resource(value: Value) -> bool:
    return isinstance(value.type, ir.MemRefType) or HandleType.of(value.type) is not None
