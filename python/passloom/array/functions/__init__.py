"""NumPy's functions, with its arguments and its dtypes, on the nodes of a graph."""

# Each module enters its functions in `registry.FUNCTIONS`.
from passloom.array.functions import elements, products, reductions, shapes  # noqa: F401
