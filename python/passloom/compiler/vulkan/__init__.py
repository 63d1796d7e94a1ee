"""The target `vulkan`: from a `gpu.func` kernel to SPIR-V."""
