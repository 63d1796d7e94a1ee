"""Compiles a function for the ExecutionEngine, and calls it with NumPy and SciPy data."""
