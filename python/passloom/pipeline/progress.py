"""Tells a supervising process what is running, so that it can name the cause of a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlir import ir


class Watcher:
    """Hears of the work before it starts, as a crash leaves no chance to tell afterwards."""

    def activity(self, description: str | None) -> None:
        """What runs from now on, such as "the pass 'cse'"; None between activities."""

    def step(self, pipeline: str, module: "ir.Operation") -> None:
        """The module, just before a pass or a nest of passes runs on it."""


_watcher: ContextVar[Watcher | None] = ContextVar("passloom_watcher", default=None)
_activity: ContextVar[str | None] = ContextVar("passloom_activity", default=None)


@contextmanager
def supervised(watcher: Watcher) -> Iterator[None]:
    """For a process whose crash another one reports. `compile` then starts no child of its own."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def is_supervised() -> bool:
    return _watcher.get() is not None


@contextmanager
def activity(description: str) -> Iterator[None]:
    if (watcher := _watcher.get()) is None:
        yield
        return
    token = _activity.set(description)
    watcher.activity(description)
    try:
        yield
    finally:
        _activity.reset(token)
        watcher.activity(_activity.get())


def announce_step(step: object, module: "ir.Operation") -> None:
    if watcher := _watcher.get():
        watcher.step(str(step), module)
