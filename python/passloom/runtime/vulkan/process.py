"""The parent's side of the child process that holds the driver."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from passloom.runtime.vulkan import worker
from passloom.runtime.vulkan.messages import DeviceTraits, Launch
from passloom.workers import Worker, WorkerFailedError
from passloom_plugin.core.errors import PassloomError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_LOG_TAIL = 2000


class DriverProcess:
    """One child for all kernels. It holds nothing that matters, so a new one may replace it."""

    def __init__(self) -> None:
        self._worker = Worker()

    def describe(self) -> DeviceTraits:
        return self._call(worker.describe)

    def launch(self, launch: Launch) -> list[bytes]:
        return self._call(worker.run, launch)

    def _call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        try:
            return self._worker.call(function, *arguments).value
        except WorkerFailedError as failure:
            output = failure.stderr[-_LOG_TAIL:]
            raise PassloomError(f"the Vulkan driver {failure.what}\n{output}".strip()) from None
        except PassloomError:
            self._worker.close()  # The device may be lost, or the environment mended by next time.
            raise


DRIVER = DriverProcess()
