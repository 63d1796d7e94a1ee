"""Reductions and contractions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.array.graph.axes import entries_of, new_encoding, refill, reindex
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.maps import apply, cast, mapped, masked, where
from passloom.array.graph.nodes import INDEX, Map, Node, Pattern, Reduce, Shape, Sparsity
from passloom.array.graph.numbers import constant, is_zero, known, size_as_number
from passloom.storage.arrays import DType

LONGEST_DENSE = 2**32
"""A vector that is longer could hardly be dense."""


def identity(op: str, dtype: DType) -> Any:
    if op in ("add", "multiply"):
        return dtype.type(op == "multiply")
    if dtype.kind == "c":
        raise UnsupportedError(f"the {op} of complex numbers is not supported")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if op == "minimum" else np.iinfo(dtype).min)
    return dtype.type(math.inf if op == "minimum" else -math.inf if dtype.kind == "f" else 0)


def summing_dtype(dtype: DType) -> DType:
    """Like NumPy, sum halves as singles: a sum of ones would stop growing at 2048."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def reduce(op: str, node: Node, axes: Sequence[int]) -> Node:
    """By "add", "multiply", "minimum" or "maximum", in time that is linear in the entries."""
    if not axes:
        return node
    if node.dtype != (wide := summing_dtype(node.dtype)):
        return cast(reduce(op, cast(node, wide), axes), node.dtype)
    if op in ("minimum", "maximum"):
        check_not_empty(op, node, axes)
    if node.sparsity is None or known(node.fill) == identity(op, node.dtype):
        return over_entries(op, node, axes)
    # What the absent entries add follows from how many they are.
    stored = over_entries(op, refill(node, constant(identity(op, node.dtype), node.dtype)), axes)
    present = over_entries("add", masked(node, constant(1, INDEX)), axes)
    absent = apply("subtract", count_along(node.shape, axes), present)
    rest = node.fill
    if op == "add" and node.dtype.kind in "iu" and absent.dtype.kind == "f" and known(rest):
        raise UnsupportedError("this sum of integers has over 2**63 terms: take it as floats")
    if op in ("add", "multiply") and node.dtype.kind != "b":
        rest = apply("multiply" if op == "add" else "power", rest, cast(absent, node.dtype))
    return where(apply("greater", absent, 0), apply(op, stored, rest), stored)


def over_entries(op: str, node: Node, axes: Sequence[int], *, stays_sparse: bool = False) -> Node:
    """The result is sparse if two sparse axes remain, or with `stays_sparse` one."""
    kept = [axis for axis in range(node.ndim) if axis not in axes]
    shape, sparsity = tuple(node.shape[axis] for axis in kept), None
    sparse = [kept.index(n) for n in node.sparsity.axes if n in kept] if node.sparsity else []
    if sparse and (stays_sparse or len(sparse) > 1 or shape[sparse[0]] > LONGEST_DENSE):
        density = min(entries_of(node) / max(math.prod(map(float, shape)), 1), 1)
        fill = constant(identity(op, node.dtype), node.dtype)
        sparsity = Sparsity(new_encoding(shape, sparse, [node]), fill, density)
    return Reduce(
        shape=shape, dtype=node.dtype, operands=(node,), op=op, axes=tuple(axes), sparsity=sparsity
    )


def sampled(node: Node, pattern: Pattern) -> Node:
    """A reduction or a product that is computed only where the pattern has an entry."""
    if not isinstance(node, Reduce) or node.op == "add":
        # A copy has no other reader, so its factors go into the nest of the mask.
        model, copy = reindex(*pattern, node.shape), replace(node)
        if not node.sparsity:
            return masked(model, copy)
        # What it lacks must stay absent, as a reader may give that another value than zero.
        return mapped("multiply", [masked(model, constant(1, node.dtype)), copy], node.dtype)
    (operand,), axes = node.operands, [node.kept[axis] for axis in pattern.axes]
    terms = masked(reindex(pattern.source, axes, operand.shape), operand)
    neutral = constant(identity(node.op, node.dtype), node.dtype)
    return over_entries(node.op, refill(terms, neutral), node.axes, stays_sparse=True)


def diagonal_of(node: Node, axes: Sequence[int], shape: Shape) -> Node:
    """Like `reindex`, but of a sum of products it computes only the elements that it takes."""
    if isinstance(node, Map) and node.op == "multiply":
        factors = [diagonal_of(n, axes, shape) if n.shape else n for n in node.operands]
        return mapped("multiply", factors, node.dtype)
    if not isinstance(node, Reduce) or node.op != "add":
        return reindex(node, axes, shape)
    (operand,), summed = node.operands, range(len(shape), len(shape) + len(node.axes))
    places = dict(zip((*node.kept, *node.axes), (*axes, *summed), strict=True))
    wider = (*shape, *(operand.shape[axis] for axis in node.axes))
    return reduce("add", diagonal_of(operand, [places[n] for n in sorted(places)], wider), summed)


def first_extreme(op: str, node: Node, axis: int) -> Node:
    """`op` is "argmax" or "argmin"."""
    check_not_empty(op, node, [axis])
    identity("maximum", node.dtype)
    shape = (*node.shape[:axis], *node.shape[axis + 1 :])
    return Reduce(shape=shape, dtype=INDEX, operands=(node,), op=op, axes=(axis,))


def count_along(shape: Shape, axes: Sequence[int]) -> Node:
    """As a float, if no integer holds it."""
    dtype = INDEX if math.prod(shape[axis] for axis in axes) < 2**63 else np.dtype(float)
    sizes = [cast(size_as_number(shape[axis]), dtype) for axis in axes] or [constant(1, dtype)]
    return mapped("multiply", sizes, dtype) if sizes[1:] else sizes[0]


def check_not_empty(op: str, node: Node, axes: Sequence[int]) -> None:
    if not all(node.shape[axis] for axis in axes):
        raise ShapeError(f"an empty axis of shape {node.shape} has no {op}")


def contract(
    nodes: Sequence[Node], labels: Sequence[Sequence[Any]], output: Sequence[Any], dtype: DType
) -> Node:
    """The product of the nodes, summed over the labels that `output` lacks.

    Like a product of SciPy's, it is sparse if all of the nodes are.
    """
    product, order = product_of(nodes, labels, output, summing_dtype(dtype))
    summed = range(len(output), len(order))
    if product.sparsity and summed and is_zero(product.fill):
        is_sparse = all(each.sparsity for each in nodes)
        return cast(over_entries("add", product, summed, stays_sparse=is_sparse), dtype)
    return cast(reduce("add", product, summed), dtype)


def product_of(
    nodes: Sequence[Node], labels: Sequence[Sequence[Any]], output: Sequence[Any], dtype: DType
) -> tuple[Node, list[Any]]:
    """With the labels of its axes, of which those of `output` come first."""
    sizes: dict[Any, int] = {}
    for node, own in zip(nodes, labels, strict=True):
        sizes = dict(zip(own, node.shape, strict=True)) | sizes
    order = list(dict.fromkeys([*output, *(label for own in labels for label in own)]))
    shape = tuple(sizes[label] for label in order)
    factors = [
        reindex(cast(node, dtype), list(map(order.index, own)), shape) if own else cast(node, dtype)
        for node, own in zip(nodes, labels, strict=True)
    ]
    return mapped("multiply", factors, dtype) if factors[1:] else factors[0], order
