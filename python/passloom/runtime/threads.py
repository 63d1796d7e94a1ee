"""How many threads kernels use, and the one pool that runs them all. Nothing here imports MLIR."""

import ctypes
import os
from collections.abc import Mapping

from passloom_plugin.dialects.runtime import LAUNCH

MOST_THREADS = 1024

# Defined in pool.mlir.
RESET, SET_LIMIT = "loom_pool_reset", "loom_pool_set_limit"
POOL_FUNCTIONS = [LAUNCH, RESET, SET_LIMIT]


def default_threads() -> int:
    """The first number of OMP_NUM_THREADS, or else the cores of this process."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(asked) if asked.isdecimal() else 0
    return min(count or len(os.sched_getaffinity(0)), MOST_THREADS)


class _Pool:
    """The compiler and each bundle bring a pool's code. Only the first that is offered runs."""

    def __init__(self) -> None:
        self._offers: list[Mapping[str, int]] = []  # Racing threads may each add one.
        self.limit: int | None = None
        os.register_at_fork(after_in_child=lambda: self._call(RESET))

    def launcher(self, offer: Mapping[str, int]) -> int:
        """The address of `LAUNCH`. `offer` has those of the `POOL_FUNCTIONS` of some pool."""
        if not self._offers:
            self._offers.append(offer)
            self.set_limit(self.limit)
        return self._offers[0][LAUNCH]

    def set_limit(self, limit: int | None) -> None:
        """The most threads of any later call, whatever its kernel was compiled for."""
        self.limit = limit
        self._call(SET_LIMIT, ctypes.c_int64(min(limit or MOST_THREADS, MOST_THREADS)))

    def _call(self, name: str, *arguments: object) -> None:
        if self._offers:
            ctypes.CFUNCTYPE(None)(self._offers[0][name])(*arguments)


pool = _Pool()
