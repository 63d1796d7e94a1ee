"""What sparse programs need that NumPy has no function for."""

import math
from typing import Any

import numpy as np

from passloom.array.functions.registry import axes_of, run
from passloom.array.graph import wholes
from passloom.array.graph.axes import refill, reindex, restored
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.maps import apply, cast, mapped
from passloom.array.graph.nodes import INDEX, Node
from passloom.array.graph.numbers import constant
from passloom.array.graph.reductions import over_entries, summing_dtype


def softmax(scores: Any, axis: int | tuple[int, ...] = -1) -> Any:
    """Along an axis, over the stored entries only. An absent entry stays absent, and is zero."""
    return run(_softmax, [scores], axis)


def top_k(matrix: Any, k: Any) -> Any:
    """Keeps the `k` largest stored entries of each row. A tie goes to the earlier column."""
    return run(_top_k, [matrix, k])


def solve_triangular(matrix: Any, b: Any, lower: bool = True, unit_diagonal: bool = False) -> Any:
    """Solves `matrix @ x = b` for a vector or a matrix `b`, reading just that triangle.

    A pivot that is zero or absent is an error that names its row.
    """
    return run(wholes.solved, [matrix, b], bool(lower), bool(unit_diagonal))


def _softmax(scores: Node, axis: Any) -> Node:
    if scores.dtype.kind == "c":
        raise UnsupportedError("softmax takes real numbers")
    dtype = scores.dtype if scores.dtype.kind == "f" else np.dtype(float)
    axes, scores = sorted(axes_of(axis, scores.ndim)), cast(scores, summing_dtype(dtype))
    kept = [each for each in range(scores.ndim) if each not in axes]

    def spread(op: str, node: Node) -> Node:
        """Its reduction, with no fill value of its own to disturb that of the entries."""
        reduced = over_entries(op, node, axes)
        return reindex(restored(reduced, None) if reduced.sparsity else reduced, kept, node.shape)

    if scores.sparsity:
        scores = refill(scores, constant(-math.inf, scores.dtype))
    largest = spread("maximum", mapped("detach", [scores], scores.dtype))
    weights = apply("exp", apply("subtract", scores, largest))
    return cast(apply("divide", weights, spread("add", weights)), dtype)


def _top_k(matrix: Node, k: Node) -> Node:
    if k.shape or k.dtype.kind not in "iu":
        raise UnsupportedError("top_k takes an integer k")
    return wholes.largest_in_rows(matrix, cast(k, INDEX))
