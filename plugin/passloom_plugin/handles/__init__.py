"""Typed handles for a sparse library: the passes into and out of them."""
