"""Typed handles for a sparse library: the `loom` dialect, and the checks on its use."""
