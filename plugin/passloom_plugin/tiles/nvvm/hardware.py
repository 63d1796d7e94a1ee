"""What holds on NVIDIA's GPUs, apart from the passes because a bundle needs it without MLIR."""

WARP = 32

ALIGNMENT = 32
"""What the address of any fragment may need."""

MOST_SHARED_BYTES = 48 * 1024
"""Of static workgroup memory, for one block."""

LARGEST_GRID = (2**31 - 1, 65535, 65535)
LARGEST_BLOCK = (1024, 1024, 64)
