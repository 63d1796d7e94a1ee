"""The target `cuda`: from `gpu.func` kernels to PTX."""
