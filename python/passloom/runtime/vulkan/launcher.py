"""Launches a `gpu.func` on NumPy arrays, which it copies to the device and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from passloom.devices.memory import DeviceArray
from passloom.runtime.launching import Argument, require_whole_subgroups
from passloom.runtime.signature import Signature
from passloom.runtime.vulkan.images import Image
from passloom.runtime.vulkan.messages import DeviceTraits
from passloom.runtime.vulkan.process import the_device
from passloom.runtime.vulkan.shaders import CompiledShader, LargeIndexError, MemRef, ShaderArgument
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.sizes import Triple


@dataclass(frozen=True)
class VulkanLauncher:
    signature: Signature
    shader: CompiledShader
    device: DeviceTraits

    @property
    def subgroup_size(self) -> int:
        return self.device.subgroup_size

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        self._check_sizes(grid, block)
        images, buffer_of = self._images(arguments)
        device = the_device()
        buffers = [DeviceArray.upload(device, image.contents()) for image in images]

        def passed(number: int) -> ShaderArgument:
            if number not in buffer_of:
                bits = np.asarray(arguments[number]).tobytes().ljust(8, b"\0")
                return int.from_bytes(bits, "little", signed=True)
            image, buffer = images[buffer_of[number]], buffers[buffer_of[number]]
            return MemRef(buffer.address, image.offset, image.array.shape, image.strides)

        try:
            self.shader.launch(list(map(passed, range(len(arguments)))), grid, block)
        except LargeIndexError as error:
            raise PassloomError(f"{self.signature.parameters[error.argument]}: {error}") from None
        written = {buffer_of[number] for number in self.shader.interface.written}
        results = {number: buffers[number].download() for number in written}
        for number, result in results.items():  # No array changes unless all arrive.
            images[number].write_back(result)

    def _images(self, arguments: Sequence[Argument]) -> tuple[list[Image], dict[int, int]]:
        """One for each distinct array, and the number of each argument's."""
        images: list[Image] = []
        buffer_of: dict[int, int] = {}
        for number in self.shader.interface.bindings:
            array, parameter = arguments[number], self.signature.parameters[number]
            assert isinstance(array, np.ndarray)
            image = Image.of(array, parameter)
            if image.size_in_bytes > self.device.buffer_bytes:
                raise PassloomError(
                    f"{parameter}: it spans {image.size_in_bytes} bytes, "
                    f"but a buffer of {self.device.name} holds {self.device.buffer_bytes}"
                )
            at = next((n for n, each in enumerate(images) if each.array is array), len(images))
            if at == len(images):
                images.append(image)
            elif images[at].offset != image.offset:
                raise PassloomError(f"{parameter}: the array is also passed with another offset")
            buffer_of[number] = at
        return images, buffer_of

    def _check_sizes(self, grid: Triple, block: Triple) -> None:
        device, threads = self.device, math.prod(block)
        if any(side > most for side, most in zip(grid, device.largest_grid, strict=True)):
            raise PassloomError(f"grid {grid} exceeds the {device.largest_grid} of {device.name}")
        if threads > device.most_threads:
            raise PassloomError(
                f"block {block} exceeds the {device.most_threads} threads of {device.name}"
            )
        if self.shader.interface.matrices:
            require_whole_subgroups(block, self.subgroup_size)
