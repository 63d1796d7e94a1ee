"""The range of a linalg op's compound subscript, such as i + j in a convolution."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.indices import Index

DOWN, UP = -1, 1


def extreme(subscript: ir.AffineMap, counts: Sequence[Index], end: int) -> Value:
    """Its least or its greatest value, for an `end` of DOWN or UP, in loops of these counts."""
    trends = _trends(subscript.results[0])

    def search(*fixed: Index) -> Value:
        if (loop := len(fixed)) == len(counts):
            return emit("affine.apply", *ix.values(fixed), map=ir.AffineMapAttr.get(subscript))
        if (loop, end) not in trends:
            return search(*fixed, 0)
        if (loop, -end) not in trends:
            return search(*fixed, ix.sub(counts[loop], 1))

        def keep_better(at: Value, best: Values) -> Values:
            return [emit("arith.maxsi" if end == UP else "arith.minsi", *best, search(*fixed, at))]

        return for_loop(0, counts[loop], [ix.value(0)], keep_better)[0]

    return search()


def _trends(term: ir.AffineExpr) -> set[tuple[int, int]]:
    """Each loop, with each way in which the term may move as that loop advances."""
    if isinstance(term, ir.AffineDimExpr):
        return {(term.position, UP)}
    if not isinstance(term, ir.AffineBinaryExpr):
        return set()
    left, right = term.lhs, term.rhs
    trends = _trends(left) | _trends(right)
    if isinstance(term, ir.AffineAddExpr):
        return trends
    opposite = {(loop, -way) for loop, way in trends}
    if isinstance(term, ir.AffineModExpr) or not isinstance(right, ir.AffineConstantExpr):
        return trends | opposite
    return opposite if right.value < 0 else trends
