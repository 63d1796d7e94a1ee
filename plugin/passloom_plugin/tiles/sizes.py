"""The sizes of a launch, apart from the passes because a bundle checks them without MLIR."""

Triple = tuple[int, int, int]

MOST_THREADS = 1024
"""In one block, as on GPUs."""
