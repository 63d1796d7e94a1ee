"""Calls a kernel with NumPy and SciPy data. Only `compiling` imports MLIR."""
