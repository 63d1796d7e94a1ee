"""Times a call that puts work on the GPU's default stream."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from passloom.devices.cuda.device import CudaDevice
from passloom.devices.memory import Allocation

_BATCH_SECONDS = 0.02
_MOST_COPIES = 400


class Timing(NamedTuple):
    device: float
    """The seconds that the GPU spends on a call."""
    whole: float
    """From the start of a call until its result is there."""
    is_queued: bool
    """Whether the GPU never had to wait for Python while `device` was measured."""


class Stopwatch:
    """A small product is over before Python can ask for the next. So large copies go first, and
    the timed calls queue up behind them."""

    def __init__(self, device: CudaDevice, ballast_bytes: int, rounds: int) -> None:
        self._device, self._ballast_bytes, self._rounds = device, ballast_bytes, rounds
        self._ballast = [Allocation(device, device.allocate(ballast_bytes)) for _ in range(2)]
        self._copy_seconds = min(self._on_device(self._copy) for _ in range(3))

    def time(self, run: Callable[[], object]) -> Timing:
        """The least of some rounds. The caller has warmed `run` up."""
        first = self._alone(run)
        calls = min(math.ceil(_BATCH_SECONDS / first[0]), self._rounds**2)
        whole, issuing = min(first, *(self._alone(run) for _ in range(calls)))
        copies = min(math.ceil(3 * (calls + 1) * issuing / self._copy_seconds) + 2, _MOST_COPIES)
        seconds, is_queued = min(self._queued(run, calls, copies) for _ in range(self._rounds))
        return Timing(seconds / calls, whole, is_queued)

    def _alone(self, run: Callable[[], object]) -> tuple[float, float]:
        """The seconds until the GPU is done, and until the call returns."""
        self._device.synchronize()
        start = time.perf_counter()
        result = run()
        returned = time.perf_counter()
        self._device.synchronize()
        done = time.perf_counter()
        del result
        return done - start, returned - start

    def _queued(self, run: Callable[[], object], calls: int, copies: int) -> tuple[float, bool]:
        deadline, is_queued = time.perf_counter() + copies * self._copy_seconds, False

        def batch() -> None:
            nonlocal is_queued
            for _ in range(calls):
                run()
            is_queued = time.perf_counter() < deadline

        for _ in range(copies):
            self._copy()
        run()  # The copies have emptied the GPU's cache.
        return self._on_device(batch), is_queued

    def _copy(self) -> None:
        target, source = self._ballast
        self._device.copy(target.address, source.address, self._ballast_bytes)

    def _on_device(self, enqueue: Callable[[], object]) -> float:
        with self._device.driver.current():
            return self._device.driver.seconds_of(enqueue)
