"""A compiled `gpu.func`, which a call launches. Nothing here imports MLIR."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from passloom.devices.memory import DeviceArray
from passloom.runtime.arguments import binder
from passloom.runtime.buffers import is_same_view, resident_buffer
from passloom.runtime.kernel import Extent, Kernel, Origin
from passloom.runtime.signature import DeclaredSizes, Parameter, Signature
from passloom.storage.arrays import Array
from passloom.storage.residence import device_of
from passloom.storage.tensors import resident_error
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.sizes import MOST_THREADS, Triple

Argument = Array | DeviceArray | np.generic

_LARGEST_SIDE = 2**31 - 1


class Launcher(Protocol):
    """A kernel's code on one target."""

    @property
    def subgroup_size(self) -> int: ...

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        """The arguments fit the signature. Two arrays are one object, or else do not overlap."""


@dataclass(frozen=True)
class CpuLauncher:
    """The reference target: the kernel has become an ordinary function."""

    function: Kernel
    holds_vectors: Sequence[bool]
    subgroup_size: int

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        passed: list[object] = [*grid, *block]
        for argument, holds_vectors in zip(arguments, self.holds_vectors, strict=True):
            if holds_vectors:
                assert isinstance(argument, np.ndarray)
                passed += [argument.reshape(-1).view(np.int8), *argument.shape[:-1]]
            else:
                passed.append(argument)
        self.function(*passed)


class LaunchedKernel(Kernel):
    """Checks a call in the same way for every target, and hands it to the target's launcher."""

    def __init__(
        self,
        signature: Signature,
        launcher: Launcher,
        declared: DeclaredSizes,
        origin: Origin,
        place: str = "cpu",
    ) -> None:
        """The launcher takes NumPy arrays, and also those that are on the device `place`."""
        super().__init__(signature, origin)
        self._place = place
        self.launcher, self._declared = launcher, declared
        self._binders = [binder(parameter.type, None) for parameter in signature.parameters]

    @property
    def subgroup_size(self) -> int:
        return self.launcher.subgroup_size

    def __call__(
        self, *arguments: object, grid: Extent | None = None, block: Extent | None = None
    ) -> None:
        self.signature.check_count(len(arguments))
        checked: list[Argument] = []
        for parameter, argument in zip(self.signature.parameters, arguments, strict=True):
            try:
                checked.append(self._check(parameter, argument, checked))
            except PassloomError as error:
                raise PassloomError(f"{parameter}: {error}") from None
        blocks = self._sizes("grid", grid, self._declared.grid) or (1, 1, 1)
        threads = self._sizes("block", block, self._declared.block) or (self.subgroup_size, 1, 1)
        if math.prod(threads) > MOST_THREADS:
            raise PassloomError(
                f"block {threads} has {math.prod(threads)} threads; the most is {MOST_THREADS}"
            )
        self.launcher.launch(checked, blocks, threads)

    def _check(self, parameter: Parameter, argument: Any, earlier: list[Argument]) -> Argument:
        if parameter.type.is_buffer and (device := device_of(argument)):
            if device.name != self._place:
                raise resident_error(device.name)
            return resident_buffer(argument, parameter.type)
        packed, _, arrays = self._binders[parameter.number](argument)
        if not arrays:
            scalar: np.generic = np.frombuffer(packed, parameter.type.dtype, count=1)[0]
            return scalar
        array: Array = arrays[0]
        for other, given in zip(self.signature.parameters, earlier, strict=False):
            if isinstance(given, np.ndarray) and np.shares_memory(array, given):
                if is_same_view(array, given):
                    return given
                raise PassloomError(f"it overlaps {other}, and a device would get a copy of each")
        return array

    def _sizes(self, name: str, given: Extent | None, declared: Triple | None) -> Triple | None:
        if given is None:
            return declared
        sizes = _triple(name, given)
        if declared not in (None, sizes):
            raise PassloomError(f"@{self.signature.name} declares {name} {declared}, not {sizes}")
        return sizes


def require_whole_subgroups(block: Triple, subgroup_size: int) -> None:
    if math.prod(block) % subgroup_size:
        raise PassloomError(
            f"tiles need whole subgroups of {subgroup_size} threads, "
            f"but block {block} has {math.prod(block)}"
        )


def _triple(name: str, given: Any) -> Triple:
    try:
        sides = [operator.index(side) for side in (given if np.iterable(given) else [given])]
    except TypeError:
        sides = []
    if not 1 <= len(sides) <= 3:
        raise PassloomError(f"{name} must be one to three integers, not {given!r}")
    if not all(1 <= side <= _LARGEST_SIDE for side in sides):
        raise PassloomError(f"each side of {name} must be from 1 to {_LARGEST_SIDE}, not {given!r}")
    x, y, z, *_ = *sides, 1, 1
    return x, y, z
