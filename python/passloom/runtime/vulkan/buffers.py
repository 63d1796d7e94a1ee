"""The device's buffers, under the addresses that the parent makes up. This runs in the child."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import vulkan as vk

from passloom.runtime.vulkan.device import Device
from passloom.runtime.vulkan.messages import BUFFER_SPACING, LostBufferError

_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_NO_ROOM = vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects


@dataclass(frozen=True)
class Buffer:
    handle: Any
    mapped: memoryview
    objects: ExitStack


class Buffers:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._live: dict[int, Buffer] = {}

    def __len__(self) -> int:
        return len(self._live)

    def allocate(self, address: int, size: int) -> None:
        traits = self._device.description
        if not 0 <= size <= traits.buffer_bytes:
            raise MemoryError(
                f"a buffer of {traits.name} holds at most {traits.buffer_bytes} bytes, not {size}"
            )
        # A buffer cannot be empty, and a robust access may count its size in whole words.
        padded = min(max(-(-size // 16) * 16, 16), traits.buffer_bytes)
        try:
            self._live[address] = self._create(padded)
        except _NO_ROOM:
            raise MemoryError(f"{traits.name} has no room for {size} more bytes") from None

    def release(self, address: int) -> None:
        """The address may be from an earlier process."""
        if buffer := self._live.pop(address, None):
            buffer.objects.close()

    def at(self, address: int) -> Buffer:
        if address not in self._live:
            raise LostBufferError
        return self._live[address]

    def span(self, address: int, size: int) -> memoryview:
        """It may begin within a buffer."""
        start = address % BUFFER_SPACING
        return self.at(address - start).mapped[start : start + size]

    def _create(self, size: int) -> Buffer:
        device = self._device.handle
        with ExitStack() as objects:
            info = vk.VkBufferCreateInfo(size=size, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
            handle = vk.vkCreateBuffer(device, info, None)
            objects.callback(vk.vkDestroyBuffer, device, handle, None)
            memory = self._memory(vk.vkGetBufferMemoryRequirements(device, handle))
            objects.callback(vk.vkFreeMemory, device, memory, None)
            vk.vkBindBufferMemory(device, handle, memory, 0)
            mapped = memoryview(vk.vkMapMemory(device, memory, 0, size, 0))
            return Buffer(handle, mapped, objects.pop_all())

    def _memory(self, needs: Any) -> Any:
        """Memory that the host can map: on the device while there is room, else on the host."""
        memories = vk.vkGetPhysicalDeviceMemoryProperties(self._device.physical.handle)
        flags = [memories.memoryTypes[n].propertyFlags for n in range(memories.memoryTypeCount)]
        fitting = [
            number
            for number, each in enumerate(flags)
            if needs.memoryTypeBits >> number & 1 and each & _MAPPABLE == _MAPPABLE
        ]
        fitting.sort(key=lambda number: not flags[number] & vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        for number in fitting:
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=number)
            with suppress(*_NO_ROOM):
                return vk.vkAllocateMemory(self._device.handle, info, None)
        raise vk.VkErrorOutOfDeviceMemory
