"""Calls a kernel with NumPy and SciPy data. Nothing here imports MLIR."""

from contextlib import suppress

with suppress(ImportError):  # Without threadpoolctl, there is nobody to register with.
    from passloom.runtime import thread_control  # noqa: F401
