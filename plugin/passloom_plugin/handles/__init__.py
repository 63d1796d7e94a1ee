"""Typed handles for a sparse library: the `loom` dialect, and the passes into and out of it."""
