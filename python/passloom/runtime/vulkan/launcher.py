"""Launches a shader through the child process. Nothing here imports MLIR."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from passloom.runtime.launching import Argument, require_whole_subgroups
from passloom.runtime.signature import Signature
from passloom.runtime.vulkan.arguments import Image, pushed_bytes
from passloom.runtime.vulkan.messages import DeviceTraits, Launch, ShaderProgram
from passloom.runtime.vulkan.process import DRIVER
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.sizes import Triple
from passloom_plugin.tiles.spirv.interface import Interface

_HEADER_WORDS = 5
_OP_EXECUTION_MODE, _LOCAL_SIZE = 16, 17


@dataclass(frozen=True)
class VulkanLauncher:
    signature: Signature
    binary: bytes
    interface: Interface
    device: DeviceTraits

    @property
    def subgroup_size(self) -> int:
        return self.device.subgroup_size

    def launch(self, arguments: Sequence[Argument], grid: Triple, block: Triple) -> None:
        self._check_sizes(grid, block)
        interface, parameters = self.interface, self.signature.parameters
        images, buffer_of = self._images(arguments)
        laid_out = [
            images[buffer_of[number]] if number in buffer_of else argument
            for number, argument in enumerate(arguments)
        ]
        pushed = b"".join(
            pushed_bytes(word, laid_out[word.argument], parameters[word.argument])
            for word in interface.pushed
        )
        binary = _with_thread_count(self.binary, math.prod(block))
        program = ShaderProgram(
            binary, interface.entry, block, len(interface.bindings), len(pushed)
        )
        bindings = [buffer_of[number] for number in interface.bindings]
        written = sorted({buffer_of[number] for number in interface.written})
        contents = [image.contents() for image in images]
        results = DRIVER.launch(Launch(program, grid, pushed, contents, bindings, written))
        for number, result in zip(written, results, strict=True):
            images[number].write_back(result)

    def _images(self, arguments: Sequence[Argument]) -> tuple[list[Image], dict[int, int]]:
        """One for each distinct array, and the number of each argument's."""
        images: list[Image] = []
        buffer_of: dict[int, int] = {}
        for number in self.interface.bindings:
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
        if self.interface.matrices:
            require_whole_subgroups(block, self.subgroup_size)


def _with_thread_count(binary: bytes, count: int) -> bytes:
    """MLIR cannot write `LocalSizeId`, which would let a specialization constant do this."""
    words, at = np.frombuffer(binary, np.uint32).copy(), _HEADER_WORDS
    while (words[at] & 0xFFFF, words[at + 2]) != (_OP_EXECUTION_MODE, _LOCAL_SIZE):
        at += words[at] >> 16
    words[at + 3] = count
    return words.tobytes()
