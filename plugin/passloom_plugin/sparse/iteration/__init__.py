"""Sparse iteration spaces: collapsing their loops, and lowering them to scf."""
