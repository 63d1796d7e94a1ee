"""From MLIR source to a kernel. `compiler.py` imports MLIR only when the cache has no answer."""
