"""The target `vulkan`. The driver runs in a child process: its LLVM may clash with MLIR's."""
