"""Keeps Ctrl-C out of MLIR.

Python raises a signal's exception at whatever line runs next. In a callback from MLIR, a finalizer
or the import of an extension, it is then lost, becomes another error, or corrupts the context.
"""

import _signal  # type: ignore[import-not-found]
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import compress
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]
# `signal` turns each handler into an enumeration, which takes longer than a launch on a GPU.
_NUMBERS = sorted(_signal.valid_signals())


@dataclass
class _Hold:
    error: BaseException | None = None
    is_open: bool = False
    """Whether the exception is also raised where it arises."""

    def around(self, handler: _Handler) -> _Handler:
        def handle(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                is_second, self.error = self.error is not None, error
                if self.is_open or is_second:
                    raise

        return handle


_hold: ContextVar[_Hold | None] = ContextVar("passloom_hold", default=None)


@contextmanager
def holding_interrupts() -> Iterator[None]:
    """What a signal's handler raises waits for `raise_held_interrupt`, or the end of the block.

    A second one does not wait.
    """
    if _hold.get() or threading.current_thread() is not threading.main_thread():
        yield
        return
    hold = _Hold()
    found = list(map(_signal.getsignal, _NUMBERS))
    handlers = dict(compress(zip(_NUMBERS, found, strict=True), map(callable, found)))
    wrappers = {number: hold.around(each) for number, each in handlers.items()}
    try:
        for number, wrapper in wrappers.items():
            _signal.signal(number, wrapper)
        _hold.set(hold)
        yield
    finally:
        _hold.set(None)
        try:
            for number, wrapper in wrappers.items():
                if _signal.getsignal(number) is wrapper:  # A handler may have replaced itself.
                    _signal.signal(number, handlers[number])
        finally:
            hold.is_open = True  # Whoever has kept a wrapper gets the plain behaviour.
        if hold.error is not None:
            raise hold.error from None


def raise_held_interrupt() -> None:
    if (hold := _hold.get()) and hold.error is not None:
        raise hold.error


@contextmanager
def allowing_interrupts() -> Iterator[None]:
    """For what may never end. If the block loses the exception, the hold raises it again."""
    hold = _hold.get() or _Hold()
    was_open, hold.is_open = hold.is_open, True
    try:
        raise_held_interrupt()
        yield
    finally:
        hold.is_open = was_open
