"""Runs one launch on an open device. This runs in the child."""

import struct
from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import vulkan as vk

from passloom.runtime.vulkan.buffers import Buffer, Buffers
from passloom.runtime.vulkan.device import Device
from passloom.runtime.vulkan.messages import Launch, ShaderProgram

_KEPT_PIPELINES = 64
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER


class _Objects(ExitStack):
    """Vulkan objects that are destroyed together."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device.handle

    def create(self, kind: str, **fields: object) -> Any:
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return self.own(kind, getattr(vk, f"vkCreate{kind}")(self._device, info, None))

    def own(self, kind: str, handle: Any) -> Any:
        self.callback(getattr(vk, f"vkDestroy{kind}"), self._device, handle, None)
        return handle


@dataclass(frozen=True)
class _Pipeline:
    handle: Any
    layout: Any
    set_layout: Any
    objects: _Objects


class Dispatcher:
    def __init__(self, device: Device) -> None:
        self.device, self.buffers = device, Buffers(device)
        self._pipelines: OrderedDict[ShaderProgram, _Pipeline] = OrderedDict()

    def run(self, launch: Launch) -> None:
        buffers = list(map(self.buffers.at, launch.addresses))
        pipeline = self._cached(launch.program)
        with _Objects(self.device) as objects:
            commands = self._begin(objects)
            vk.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle)
            if buffers:
                self._bind(commands, pipeline, buffers, objects)
            if launch.pushed:
                words = vk.ffi.from_buffer(launch.pushed)
                vk.vkCmdPushConstants(commands, pipeline.layout, _COMPUTE, 0, len(words), words)
            vk.vkCmdDispatch(commands, *launch.grid)
            self._finish(commands)

    def _cached(self, program: ShaderProgram) -> _Pipeline:
        if program not in self._pipelines:
            self._pipelines[program] = self._compile(program)
        self._pipelines.move_to_end(program)
        if len(self._pipelines) > _KEPT_PIPELINES:
            self._pipelines.popitem(last=False)[1].objects.close()
        return self._pipelines[program]

    def _compile(self, program: ShaderProgram) -> _Pipeline:
        objects = _Objects(self.device)
        bindings = [
            vk.VkDescriptorSetLayoutBinding(number, _STORAGE, 1, _COMPUTE)
            for number in range(program.binding_count)
        ]
        set_layout = objects.create("DescriptorSetLayout", pBindings=bindings or None)
        pushed = [vk.VkPushConstantRange(_COMPUTE, 0, program.pushed_bytes)]
        layout = objects.create(
            "PipelineLayout",
            pSetLayouts=[set_layout],
            pPushConstantRanges=pushed if program.pushed_bytes else None,
        )
        sides = struct.pack("3I", *program.block)
        constants = vk.VkSpecializationInfo(
            pMapEntries=[vk.VkSpecializationMapEntry(axis, 4 * axis, 4) for axis in range(3)],
            dataSize=len(sides),
            pData=vk.ffi.from_buffer(sides),
        )
        subgroups = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
            requiredSubgroupSize=self.device.description.subgroup_size
        )
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=subgroups if self.device.fixes_subgroup_size else None,
            stage=_COMPUTE,
            module=objects.create(
                "ShaderModule", codeSize=len(program.binary), pCode=program.binary
            ),
            pName=program.entry,
            pSpecializationInfo=constants,
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        handles = vk.vkCreateComputePipelines(self.device.handle, None, 1, [info], None)
        return _Pipeline(objects.own("Pipeline", handles[0]), layout, set_layout, objects)

    def _begin(self, objects: _Objects) -> Any:
        pool = objects.create("CommandPool", queueFamilyIndex=self.device.queue_family)
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self.device.handle, info)[0]
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        return commands

    def _bind(
        self, commands: Any, pipeline: _Pipeline, buffers: list[Buffer], objects: _Objects
    ) -> None:
        sizes = [vk.VkDescriptorPoolSize(_STORAGE, len(buffers))]
        pool = objects.create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, pSetLayouts=[pipeline.set_layout]
        )
        descriptors = vk.vkAllocateDescriptorSets(self.device.handle, info)[0]
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=descriptors,
                dstBinding=number,
                descriptorCount=1,
                descriptorType=_STORAGE,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer.handle, 0, len(buffer.mapped))],
            )
            for number, buffer in enumerate(buffers)
        ]
        vk.vkUpdateDescriptorSets(self.device.handle, len(writes), writes, 0, None)
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindDescriptorSets(commands, point, pipeline.layout, 0, 1, [descriptors], 0, None)

    def _finish(self, commands: Any) -> None:
        """The host and later launches see what this one has stored."""
        barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )
        shaders, host = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(
            commands, shaders, shaders | host, 0, 1, [barrier], 0, None, 0, None
        )
        vk.vkEndCommandBuffer(commands)
        submission = vk.VkSubmitInfo(pCommandBuffers=[commands])
        vk.vkQueueSubmit(self.device.queue, 1, [submission], None)
        vk.vkQueueWaitIdle(self.device.queue)
