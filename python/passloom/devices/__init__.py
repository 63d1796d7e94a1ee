"""Memory on a GPU. Nothing here imports MLIR."""
