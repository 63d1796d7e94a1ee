"""Chooses a Vulkan device, learns what it offers, and opens it. This runs in the child."""

from dataclasses import dataclass
from typing import Any

import vulkan as vk

from passloom.runtime.vulkan.messages import DeviceTraits
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.spirv.interface import ProductShape

_VERSION = vk.VK_MAKE_VERSION(1, 3, 0)
_LAVAPIPE_WITH_LONG_LOOPS = vk.VK_MAKE_VERSION(26, 1, 0)
_EXTENSION = "VK_KHR_cooperative_matrix"
_SHAPES = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"

_CORE, _MATRIX = "VkPhysicalDeviceFeatures", "VkPhysicalDeviceCooperativeMatrixFeaturesKHR"
_V11, _V12, _V13 = (f"VkPhysicalDeviceVulkan1{minor}Features" for minor in (1, 2, 3))

_FEATURE_OF_CAPABILITY = {
    "Int8": (_V12, "shaderInt8"),
    "Int16": (_CORE, "shaderInt16"),
    "Int64": (_CORE, "shaderInt64"),
    "Int64Atomics": (_V12, "shaderBufferInt64Atomics"),
    "Float16": (_V12, "shaderFloat16"),
    "Float64": (_CORE, "shaderFloat64"),
    "StorageBuffer8BitAccess": (_V12, "storageBuffer8BitAccess"),
    "StorageBuffer16BitAccess": (_V11, "storageBuffer16BitAccess"),
    "VulkanMemoryModel": (_V12, "vulkanMemoryModel"),
    "CooperativeMatrixKHR": (_MATRIX, "cooperativeMatrix"),
}
_WANTED_FEATURES = (
    *_FEATURE_OF_CAPABILITY.values(),
    (_CORE, "robustBufferAccess"),
    (_MATRIX, "cooperativeMatrixRobustBufferAccess"),
    (_V12, "shaderSubgroupExtendedTypes"),
    (_V13, "subgroupSizeControl"),
)
_SUBGROUP_CAPABILITIES = {
    "GroupNonUniformShuffle": vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
    "GroupNonUniformArithmetic": vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
    "GroupNonUniformClustered": vk.VK_SUBGROUP_FEATURE_CLUSTERED_BIT,
}
_ALWAYS_CAPABLE = ("Shader", "GroupNonUniform", "SignedZeroInfNanPreserve", "RoundingModeRTE")

_FACTOR_TYPES = {
    vk.VK_COMPONENT_TYPE_FLOAT16_KHR: "f16",
    vk.VK_COMPONENT_TYPE_FLOAT32_KHR: "f32",
    vk.VK_COMPONENT_TYPE_FLOAT64_KHR: "f64",
    vk.VK_COMPONENT_TYPE_SINT8_KHR: "si8",
    vk.VK_COMPONENT_TYPE_UINT8_KHR: "ui8",
    vk.VK_COMPONENT_TYPE_SINT32_KHR: "i32",
}
_SUM_TYPES = _FACTOR_TYPES | {vk.VK_COMPONENT_TYPE_UINT32_KHR: "i32"}


@dataclass(frozen=True)
class PhysicalDevice:
    instance: Any
    handle: Any
    name: str
    is_discrete: bool
    is_cpu: bool
    has_matrices: bool


def choose_device(name: str) -> PhysicalDevice | None:
    """The best of those whose names contain `name`. None if there is no device at all."""
    application = vk.VkApplicationInfo(pApplicationName="passloom", apiVersion=_VERSION)
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        handles = vk.vkEnumeratePhysicalDevices(instance)
    except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
        return None
    devices = [each for handle in handles if (each := _usable(instance, handle))]
    named = [each for each in devices if name.lower() in each.name.lower()]
    if devices and not named:
        listed = ", ".join(each.name for each in devices)
        raise PassloomError(f"PASSLOOM_VULKAN_DEVICE is '{name}', but the devices are: {listed}")
    return max(named, key=lambda d: (d.has_matrices, not d.is_cpu, d.is_discrete), default=None)


def _usable(instance: Any, handle: Any) -> PhysicalDevice | None:
    properties = vk.vkGetPhysicalDeviceProperties(handle)
    if properties.apiVersion < _VERSION:
        return None
    extensions = vk.vkEnumerateDeviceExtensionProperties(handle, None)
    return PhysicalDevice(
        instance,
        handle,
        properties.deviceName,
        is_discrete=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
        is_cpu=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        has_matrices=any(each.extensionName == _EXTENSION for each in extensions),
    )


class Device:
    def __init__(self, physical: PhysicalDevice) -> None:
        self.physical = physical
        head, offered = self._feature_chain()
        vk.vkGetPhysicalDeviceFeatures2(physical.handle, vk.ffi.addressof(head))
        self._features = {
            (group, name)
            for group, name in _WANTED_FEATURES
            if group in offered and getattr(offered[group], name)
        }
        self.description, self.fixes_subgroup_size = self._describe()
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical.handle)
        self.queue_family = next(
            number
            for number, family in enumerate(families)
            if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
        )
        self.handle = self._open()
        self.queue = vk.vkGetDeviceQueue(self.handle, self.queue_family, 0)

    def _feature_chain(self) -> tuple[Any, dict[str, Any]]:
        """Linked structures with every feature off."""
        groups = [_V11, _V12, _V13, *([_MATRIX] if self.physical.has_matrices else [])]
        structures, last = {}, None
        for group in groups:
            last = structures[group] = getattr(vk, group)(pNext=last)
        head = vk.VkPhysicalDeviceFeatures2(pNext=last)
        return head, structures | {_CORE: head.features}

    def _open(self) -> Any:
        head, enabled = self._feature_chain()
        for group, name in self._features:
            setattr(enabled[group], name, vk.VK_TRUE)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.queue_family, pQueuePriorities=[1])
        info = vk.VkDeviceCreateInfo(
            pNext=head,
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=[_EXTENSION] if self.physical.has_matrices else None,
        )
        return vk.vkCreateDevice(self.physical.handle, info, None)

    def _describe(self) -> tuple[DeviceTraits, bool]:
        v13 = vk.VkPhysicalDeviceVulkan13Properties()
        v12 = vk.VkPhysicalDeviceVulkan12Properties(pNext=v13)
        v11 = vk.VkPhysicalDeviceVulkan11Properties(pNext=v12)
        head = vk.VkPhysicalDeviceProperties2(pNext=v11)
        vk.vkGetPhysicalDeviceProperties2(self.physical.handle, vk.ffi.addressof(head))
        limits = head.properties.limits
        capable = [name for name, each in _FEATURE_OF_CAPABILITY.items() if each in self._features]
        operations = v11.subgroupSupportedOperations
        capable += [name for name, bit in _SUBGROUP_CAPABILITIES.items() if operations & bit]
        x, y, z = limits.maxComputeWorkGroupCount
        description = DeviceTraits(
            name=self.physical.name,
            subgroup_size=v11.subgroupSize,
            capabilities=frozenset([*_ALWAYS_CAPABLE, *capable]),
            exact_float_widths=frozenset(
                width
                for width in (16, 32, 64)
                if getattr(v12, f"shaderSignedZeroInfNanPreserveFloat{width}")
                and getattr(v12, f"shaderRoundingModeRTEFloat{width}")
            ),
            products=self._products(),
            largest_grid=(x, y, z),
            most_threads=min(
                limits.maxComputeWorkGroupInvocations,
                limits.maxComputeWorkGroupSize[0],
                v13.maxComputeWorkgroupSubgroups * v11.subgroupSize,
            ),
            most_buffers=limits.maxPerStageDescriptorStorageBuffers,
            buffer_bytes=limits.maxStorageBufferRange,
            pushed_bytes=limits.maxPushConstantsSize,
            workgroup_bytes=limits.maxComputeSharedMemorySize,
            cuts_loops=v12.driverID == vk.VK_DRIVER_ID_MESA_LLVMPIPE
            and head.properties.driverVersion < _LAVAPIPE_WITH_LONG_LOOPS,
        )
        return description, bool(v13.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT)

    def _products(self) -> tuple[ProductShape, ...]:
        if not self.physical.has_matrices:
            return ()
        # The package's own wrapper leaves out each `sType`, which drivers may insist on.
        address = vk.lib.vkGetInstanceProcAddr(self.physical.instance, _SHAPES.encode())
        query, count = vk.ffi.cast(f"PFN_{_SHAPES}", address), vk.ffi.new("uint32_t*")
        query(self.physical.handle, count, vk.ffi.NULL)
        blank = {"sType": vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
        shapes = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
        query(self.physical.handle, count, shapes)
        products = (
            ProductShape(each.MSize, each.NSize, each.KSize, a, b, c)
            for each in shapes
            if each.scope == vk.VK_SCOPE_SUBGROUP_KHR
            and each.CType == each.ResultType
            and not each.saturatingAccumulation
            and (a := _FACTOR_TYPES.get(each.AType))
            and (b := _FACTOR_TYPES.get(each.BType))
            and (c := _SUM_TYPES.get(each.CType))
        )
        return tuple(dict.fromkeys(products))
