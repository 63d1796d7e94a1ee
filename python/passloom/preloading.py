"""Spares the garbage collector what one of our own processes imports and keeps to its end."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 20_000  # By default, what is being built is traced again and again.


@contextmanager
def preloading() -> Iterator[None]:
    """It tunes the collector for good, so it is not for a user's process."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    yield
    gc.freeze()  # Or each full collection would visit it all, and after a fork copy every page.
