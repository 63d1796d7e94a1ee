"""Reverse differentiation: one rule for each kind of node, which builds more of the same graph.

The cotangent of a sparse node is written as if it were dense, and then masked by that node's
entries. The planner computes a masked product only at those entries.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from passloom.array.graph import wholes
from passloom.array.graph.axes import broadcast, position, reindex, restored, transpose
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.maps import apply, cast, mapped, masked, where
from passloom.array.graph.nodes import (
    INDEX,
    Loop,
    Map,
    Node,
    Reduce,
    Reindex,
    Whole,
    dependencies,
    in_order,
)
from passloom.array.graph.numbers import FLAT, constant, is_zero, known
from passloom.array.graph.reductions import contract, reduce

_add, _subtract = functools.partial(apply, "add"), functools.partial(apply, "subtract")
_times, _over = functools.partial(apply, "multiply"), functools.partial(apply, "divide")
_square, _sqrt = functools.partial(apply, "square"), functools.partial(apply, "sqrt")


def gradients(
    results: Sequence[Node], cotangents: Sequence[Node], variables: Sequence[Node]
) -> list[Node]:
    """That of a sparse variable has its pattern, with one derivative for each stored value."""
    for variable in variables:
        if variable.dtype.kind != "f":
            raise UnsupportedError(f"gradients are for real floats, not for {variable.dtype}")
    nodes, active = list(in_order(results, _sources)), _depending(results, variables)
    parts: dict[Node, list[Node]] = {}
    for result, cotangent in zip(results, cotangents, strict=True):
        parts.setdefault(result, []).append(cotangent)

    def total(node: Node) -> Node:
        terms = [cast(each, node.dtype) for each in parts.get(node) or [constant(0)]]
        terms = [broadcast(each, node.shape) for each in terms]
        if node.sparsity and _needs_mask(node) and not has_live_fill(node, variables):
            terms = [each if _lies_on(each, node) else masked(node, each) for each in terms]
        return functools.reduce(_add, terms)

    for node in reversed(nodes):
        if node in parts and node in active and node not in variables:
            if node.dtype.kind == "c":
                raise UnsupportedError("gradients are for real floats, not for complex numbers")
            cotangent = total(node)
            if _hides_fill(node) and has_live_fill(node, variables):
                absent = where(masked(node, constant(True)), 0, cotangent)
                parts.setdefault(node.fill, []).append(reduce("add", absent, range(node.ndim)))
                cotangent = masked(node, cotangent)
            for number, operand in enumerate(node.operands):
                if operand in active and number >= _first_valued(node):
                    parts.setdefault(operand, []).append(_part(node, number, cotangent))
    return [_like(total(each), each) for each in variables]


def has_live_fill(node: Node, variables: Sequence[Node]) -> bool:
    """A fill value that moves with the variables makes the absent entries count."""
    return node.fill in _depending([node.fill], variables) and known(node.fill) is None


def _sources(node: Node) -> tuple[Node, ...]:
    return (*dependencies(node), node.fill) if _hides_fill(node) else dependencies(node)


def _depending(roots: Sequence[Node], variables: Sequence[Node]) -> set[Node]:
    found = set(variables)
    for node in in_order(roots, _sources):
        is_flat = isinstance(node, Map) and node.op in FLAT
        operands = _sources(node)[_first_valued(node) :]
        is_smooth = node.dtype.kind in "fc" or isinstance(node, Loop)
        if is_smooth and not is_flat and found.intersection(operands):
            found.add(node)
    return found


def _first_valued(node: Node) -> int:
    """An operand before this one gives only its pattern."""
    return int(isinstance(node, Map | Whole) and node.op in ("mask", "with_values"))


def _needs_mask(node: Node) -> bool:
    """In a sum of products the other factors annihilate, and a mask would only cost."""
    if isinstance(node, Map) and node.op == "multiply":
        return not all(is_zero(each.fill) for each in node.operands if each.sparsity)
    return not isinstance(node, Reindex) and not (isinstance(node, Reduce) and node.op == "add")


def _hides_fill(node: Node) -> bool:
    """Whether it takes its fill value from something that is not its operand."""
    if not isinstance(node, Map | Whole) or not node.sparsity:
        return False
    source = node.operands[0]
    is_refill = node.op == "same" and not (source.sparsity and source.fill is node.fill)
    return is_refill or node.op in ("with_values", "keep", "top_k")


def _lies_on(node: Node, model: Node) -> bool:
    return bool(node.sparsity) and node.pattern == model.pattern and is_zero(node.fill)


def _like(gradient: Node, variable: Node) -> Node:
    if variable.sparsity:
        return masked(variable, gradient)
    return restored(gradient, None) if gradient.sparsity else gradient


def _part(node: Node, number: int, g: Node) -> Node:
    """What the cotangent `g` of the node adds to that of one operand."""
    operand = node.operands[number]
    match node:
        case Map():
            part = _of_map(node, number, g)
            return part if operand.shape else reduce("add", part, range(node.ndim))
        case Reindex():
            return _of_reindex(node, g)
        case Reduce(op="add"):
            return reindex(g, node.kept, operand.shape)
        case Reduce(op="minimum" | "maximum"):
            is_extreme = apply("equal", operand, reindex(node, node.kept, operand.shape))
            hits = cast(masked(operand, is_extreme) if operand.sparsity else is_extreme, g.dtype)
            share = _over(g, apply("maximum", reduce("add", hits, node.axes), 1))
            return _times(hits, reindex(share, node.kept, operand.shape))
        case Whole():
            return _of_whole(node, number, g)
    what = "a product along an axis" if isinstance(node, Reduce) else "fori_loop or while_loop"
    raise UnsupportedError(f"{what} has no gradient")


def _of_map(node: Map, number: int, g: Node) -> Node:
    if node.op in ("add", "cast", "same", "mask", "keep", "positive", "real", "conjugate"):
        return g
    if node.op == "multiply":
        others = [each for n, each in enumerate(node.operands) if n != number]
        return mapped("multiply", [g, *others], node.dtype)
    if node.op == "where":
        condition = node.operands[0]
        return where(condition, g, 0) if number == 1 else where(condition, 0, g)
    if (rules := _DERIVATIVES.get(node.op)) is None:
        raise UnsupportedError(f"numpy.{node.op} has no gradient")
    return _times(g, rules[number](node, *node.operands))


def _of_reindex(node: Reindex, g: Node) -> Node:
    (operand,), axes = node.operands, node.axes
    kept = list(dict.fromkeys(axis for axis in axes if axis is not None))
    order = [*kept, *(axis for axis in range(node.ndim) if axis not in kept)]
    summed = reduce("add", transpose(g, order), range(len(kept), node.ndim))
    part = reindex(summed, list(map(axes.index, kept)), operand.shape)
    for twin, axis in enumerate(axes):
        if axis is not None and (first := axes.index(axis)) != twin:
            is_diagonal = apply("equal", *(position(operand.shape, n) for n in (first, twin)))
            part = where(is_diagonal, part, 0)
    return part


def _of_whole(node: Whole, number: int, g: Node) -> Node:
    operand = node.operands[number]
    match node.op:
        case "slice":
            (axis,), (_, start, _, step) = node.options, node.operands
            indices = _add(start, _times(step, position((node.shape[axis],), 0)))
            chosen = wholes.selection(indices, operand.shape[axis], g.dtype)
            return wholes.along(g, axis, wholes.transposed(chosen))
        case "concatenate":
            (axis,) = node.options
            before = sum(each.shape[axis] for each in node.operands[:number])
            return wholes.sliced(
                g, axis, constant(before, INDEX, varies=True), operand.shape[axis], 1
            )
        case "reshape":
            return wholes.reshaped(g, operand.shape)
        case "values":
            return wholes.with_flat_values(operand, g, constant(0, g.dtype))
        case "with_values":
            return wholes.flat_values(masked(node, g))
        case "solve_triangular":
            return _of_solve(node, number, g)
    return g  # top_k, whose cotangent is masked by the entries that it has kept.


def _of_solve(node: Whole, number: int, g: Node) -> Node:
    matrix, (is_lower, has_unit_diagonal) = node.operands[0], node.options
    back = wholes.solved(wholes.transposed(matrix), g, not is_lower, has_unit_diagonal)
    if number == 1:
        return back
    outer = contract([back, node], ["ik"[: g.ndim], "jk"[: g.ndim]], "ij", node.dtype)
    rows, columns = (position(matrix.shape, axis) for axis in ((0, 1) if is_lower else (1, 0)))
    is_read = apply("greater" if has_unit_diagonal else "greater_equal", rows, columns)
    return where(is_read, apply("negative", outer), 0)


def _wins(comparison: str, a: Node, b: Node) -> Node:
    """A tie gives each a half."""
    half = where(apply("equal", a, b), constant(0.5, a.dtype), 0)
    return where(apply(comparison, a, b), 1, half)


def _base_derivative(_: Node, base: Node, exponent: Node) -> Node:
    slope = _times(exponent, apply("power", base, _subtract(exponent, 1)))
    return where(apply("equal", exponent, 0), 0, slope)


def _each_side(rule: Callable[[Node, Node, Node], Any]) -> Iterator[Callable[..., Any]]:
    yield rule
    yield lambda y, a, b: rule(y, b, a)


# For each operand, the derivative from the result y and the operands.
_DERIVATIVES: dict[str, Sequence[Callable[..., Any]]] = {
    "subtract": [lambda *_: 1, lambda *_: -1],
    "negative": [lambda *_: -1],
    "divide": [lambda y, a, b: _over(1, b), lambda y, a, b: _times(y, _over(-1, b))],
    "reciprocal": [lambda y, x: apply("negative", _square(y))],
    "square": [lambda y, x: _times(2, x)],
    "sqrt": [lambda y, x: _over(0.5, y)],
    "cbrt": [lambda y, x: _over(1 / 3, _square(y))],
    "power": [
        _base_derivative,
        lambda y, a, b: where(apply("equal", a, 0), 0, _times(y, apply("log", a))),
    ],
    "exp": [lambda y, x: y],
    "exp2": [lambda y, x: _times(y, math.log(2))],
    "expm1": [lambda y, x: _add(y, 1)],
    "log": [lambda y, x: _over(1, x)],
    "log2": [lambda y, x: _over(1 / math.log(2), x)],
    "log10": [lambda y, x: _over(1 / math.log(10), x)],
    "log1p": [lambda y, x: _over(1, _add(x, 1))],
    "sin": [lambda y, x: apply("cos", x)],
    "cos": [lambda y, x: apply("negative", apply("sin", x))],
    "tan": [lambda y, x: _add(1, _square(y))],
    "sinh": [lambda y, x: apply("cosh", x)],
    "cosh": [lambda y, x: apply("sinh", x)],
    "tanh": [lambda y, x: _subtract(1, _square(y))],
    "arcsin": [lambda y, x: _over(1, _sqrt(_subtract(1, _square(x))))],
    "arccos": [lambda y, x: _over(-1, _sqrt(_subtract(1, _square(x))))],
    "arctan": [lambda y, x: _over(1, _add(1, _square(x)))],
    "arcsinh": [lambda y, x: _over(1, _sqrt(_add(_square(x), 1)))],
    "arccosh": [lambda y, x: _over(1, _sqrt(_subtract(_square(x), 1)))],
    "arctanh": [lambda y, x: _over(1, _subtract(1, _square(x)))],
    "arctan2": [
        lambda y, a, b: _over(b, _add(_square(a), _square(b))),
        lambda y, a, b: _over(a, _subtract(apply("negative", _square(a)), _square(b))),
    ],
    "remainder": [lambda *_: 1, lambda y, a, b: apply("negative", apply("floor_divide", a, b))],
    "hypot": [*_each_side(lambda y, a, b: _over(a, y))],
    "logaddexp": [*_each_side(lambda y, a, b: apply("exp", _subtract(a, y)))],
    **{name: [lambda y, x: apply("sign", x)] for name in ("absolute", "fabs")},
    **{name: [*_each_side(lambda y, a, b: _wins("greater", a, b))] for name in ("maximum", "fmax")},
    **{name: [*_each_side(lambda y, a, b: _wins("less", a, b))] for name in ("minimum", "fmin")},
}
