"""A function on tensors that runs on a device."""

import struct
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.devices.memory import Device
from passloom.interrupts import holding_interrupts
from passloom.once import once
from passloom.runtime.abi import Machine
from passloom.runtime.arguments import Bound
from passloom.runtime.buffers import Mirror, overlap
from passloom.runtime.description import Description
from passloom.runtime.forms import binders_of
from passloom.runtime.functions import FunctionKernel
from passloom.runtime.kernel import Extent, Origin
from passloom.runtime.library.calls import Calls
from passloom.runtime.library.library import Connection
from passloom.runtime.plans.arguments import DeviceBinder, laid_out
from passloom.runtime.plans.code import DeviceCode
from passloom.runtime.plans.results import DownloadingReader, ResidentReader
from passloom.storage.residence import device_of
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError

_NUMBERS = (int, float, complex, np.generic)


@once
def connection_to(target: str) -> Connection:
    """The plans of a target share one, so its device serves one call at a time."""
    return Connection()


class PlanKernel(FunctionKernel):
    """Its machine code must have the addresses of `connection_to(target)`."""

    def __init__(
        self,
        description: Description,
        machine: Machine,
        origin: Origin,
        target: str,
        code: DeviceCode,
    ) -> None:
        super().__init__(description, machine, origin)
        self.code, self.ptx = code, code.listing if target == "cuda" else None
        self._target, self._connection = target, connection_to(target)
        signature = self.signature
        self._device_binders = binders_of(
            signature, lambda of: DeviceBinder(of, machine.quick_check).bind
        )
        self._arrays = [each.number for each in signature.parameters if each.type.shape is not None]
        self._readers = DownloadingReader(signature.results), ResidentReader(signature.results)

    def __call__(
        self, *arguments: object, grid: Extent | None = None, block: Extent | None = None
    ) -> Any:
        if grid is not None or block is not None or len(arguments) != self._count:
            self._refuse(arguments, grid, block)
        is_resident, connection = self._is_resident(arguments), self._connection
        bound: list[Bound] = []
        mirrors: list[Mirror] = []
        with connection.lock, holding_interrupts():
            loaded = self.code.load()
            calls = Calls(loaded.device, loaded.launch)
            try:
                self._bind(arguments, calls.device, bound, mirrors)
                frame, results = b"".join([each[0] for each in bound]), self._new_results()
                with loaded.running():
                    connection.serve(calls, self._run, frame, results)
                while mirrors:
                    mirrors.pop().write_back()
                calls.snapshots = [each for each in arguments if isinstance(each, Tensor)]
                return self._readers[is_resident].read(results, calls)
            except BaseException as error:
                _forget_variables(error)
                raise
            finally:
                calls.release_all()
                bound.clear()
                mirrors.clear()

    def _is_resident(self, arguments: Sequence[object]) -> bool:
        parameters, first, expected = self.signature.parameters, None, None
        for number in self._arrays:
            if isinstance(argument := arguments[number], _NUMBERS):
                continue
            try:
                device = device_of(argument)
            except PassloomError as error:
                raise PassloomError(f"{parameters[number]}: {error}") from None
            place = device.name if device else "cpu"
            if device and place != self._target:
                raise PassloomError(
                    f"{parameters[number]}: it is on {place}, but the kernel runs on "
                    f'{self._target}: copy it with .to("cpu")'
                )
            if first is None:
                first, expected = number, place
            elif place != expected:
                raise PassloomError(
                    f"{parameters[number]}: it is on {place}, but {parameters[first]} is on "
                    f'{expected}: move one with passloom.tensor(..., device="{self._target}")'
                )
        return expected == self._target

    def _bind(
        self, arguments: Sequence[object], device: Device, bound: list[Bound], mirrors: list[Mirror]
    ) -> None:
        try:
            for number, bind in self._device_binders:
                bound.append(bind(arguments[number], device, mirrors))
        except PassloomError as error:
            raise PassloomError(f"{self.signature.parameters[number]}: {error}") from None
        self._check_sizes(bound)
        if self._buffers:
            self._separate(bound)

    def _separate(self, bound: list[Bound]) -> None:
        """Refuses memrefs that must not overlap, and copies the tensors that lie in one."""
        for first, second, may_be_same in self.signature.conflicts:
            if overlap(bound[first][2][0], bound[second][2][0]):
                self._check_overlap(
                    first, second, may_be_same and bound[first][0] == bound[second][0]
                )
        for at, passed in enumerate(self.signature.passed):
            if passed.number not in self._buffers and any(
                overlap(array, bound[buffer][2][0])
                for array in bound[at][2]
                for buffer in self._buffers
            ):
                bound[at] = laid_out(passed.type, bound[at][1], [x.copy() for x in bound[at][2]])

    def _run(self, frame: bytes, results: Any) -> None:
        if failure := self._call(self._entry, frame, results):
            self._raise(failure, *struct.unpack_from("2q", results))


def _forget_variables(error: BaseException) -> None:
    """Whoever handles the error, a `MemoryError` above all, needs the memory that they hold."""
    traceback.clear_frames(error.__traceback__)
    if error.__suppress_context__ and error.__context__:
        traceback.clear_frames(error.__context__.__traceback__)
