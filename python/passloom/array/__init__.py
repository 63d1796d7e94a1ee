"""NumPy's notation: operators, `jit` and `einsum` build a graph, which becomes a kernel."""
