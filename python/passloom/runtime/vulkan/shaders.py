"""Launches a shader on buffers of the device. Nothing here imports MLIR."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from passloom.runtime.vulkan import process
from passloom.runtime.vulkan.messages import Launch, ShaderProgram
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.sizes import Triple
from passloom_plugin.tiles.spirv.interface import Interface, PushedWord

_HEADER_WORDS = 5
_OP_EXECUTION_MODE, _LOCAL_SIZE = 16, 17


class MemRef(NamedTuple):
    """Distances count its elements."""

    address: int
    offset: int
    sizes: Sequence[int]
    strides: Sequence[int]


ShaderArgument = MemRef | int
"""A scalar is a signed number of 64 bits, with its own in the low ones."""


class LargeIndexError(PassloomError):
    def __init__(self, argument: int, number: int) -> None:
        super().__init__(f"an index has 32 bits on Vulkan, too few for {number}")
        self.argument = argument


@dataclass(frozen=True)
class CompiledShader:
    binary: bytes
    interface: Interface

    def launch(self, arguments: Sequence[ShaderArgument], grid: Triple, block: Triple) -> None:
        words = [_pushed(word, arguments[word.argument]) for word in self.interface.pushed]
        pushed = np.array(words, np.int64).astype(np.uint32).tobytes()
        addresses = [each.address for each in arguments if isinstance(each, MemRef)]
        binary = _with_thread_count(self.binary, math.prod(block))
        program = ShaderProgram(binary, self.interface.entry, block, len(addresses), len(pushed))
        process.launch(Launch(program, grid, pushed, addresses))


def _pushed(word: PushedWord, argument: ShaderArgument) -> int:
    if isinstance(argument, MemRef):
        numbers = {"size": argument.sizes, "stride": argument.strides, "offset": [argument.offset]}
        number = numbers[word.part][word.number]
    else:
        number = argument >> 32 * word.number
    if word.part != "bits" and not -(2**31) <= number < 2**31:
        raise LargeIndexError(word.argument, number)
    return number


def _with_thread_count(binary: bytes, count: int) -> bytes:
    """MLIR cannot write `LocalSizeId`, which would let a specialization constant do this."""
    words, at = np.frombuffer(binary, np.uint32).copy(), _HEADER_WORDS
    while (words[at] & 0xFFFF, words[at + 2]) != (_OP_EXECUTION_MODE, _LOCAL_SIZE):
        at += words[at] >> 16
    words[at + 3] = count
    return words.tobytes()
