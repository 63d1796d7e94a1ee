"""Operations that move entries, or that visit them in order."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from passloom.array.graph.axes import new_encoding, refill, reindex, restored, transpose
from passloom.array.graph.errors import ShapeError, UnsupportedError, users_line
from passloom.array.graph.formats import layout
from passloom.array.graph.maps import cast, masked, promoted
from passloom.array.graph.nodes import INDEX, Constant, Input, Node, Shape, Size, Sparsity, Whole
from passloom.array.graph.numbers import constant, is_zero, known, size_as_number
from passloom.array.graph.reductions import contract
from passloom.storage.arrays import DType


def sliced(node: Node, axis: int, start: Node, size: int, step: int) -> Node:
    shape = (*node.shape[:axis], size, *node.shape[axis + 1 :])
    numbers = start, size_as_number(size), constant(step, INDEX, varies=step != 1)
    return _moved(
        "slice", [node, *numbers], shape, node.sparsity.axes if node.sparsity else (), axis
    )


def reshaped(node: Node, shape: Shape) -> Node:
    if math.prod(shape) != math.prod(node.shape):
        raise ShapeError(f"the shape {node.shape} cannot be reshaped to {shape}")
    old, new = ([n for n, size in enumerate(each) if size != 1] for each in (node.shape, shape))
    if [node.shape[n] for n in old] == [shape[n] for n in new]:  # Only axes of size 1 come or go.
        return reindex(
            node, list(map(dict(zip(old, new, strict=True)).get, range(node.ndim))), shape
        )
    if node.sparsity and math.prod(shape) >= 2**63:
        raise UnsupportedError("reshape numbers all elements, and these are 2**63 or more")
    return _moved("reshape", [node, *map(size_as_number, shape)], shape, range(len(shape)))


def concatenated(nodes: Sequence[Node], axis: int) -> Node:
    dtype = promoted(*nodes)
    nodes = [cast(each, dtype) for each in nodes]
    if len({(each.shape[:axis], each.shape[axis + 1 :], each.ndim) for each in nodes}) > 1:
        listed = " and ".join(str(each.shape) for each in nodes)
        raise ShapeError(f"the shapes {listed} cannot be joined along axis {axis}")
    model = next((each for each in nodes if each.sparsity), nodes[0])
    zero = constant(0, dtype)
    if not all(have_one_fill(each.fill if each.sparsity else zero, model) for each in nodes):
        raise UnsupportedError(
            "concatenate needs one fill value that is known beforehand, and 0 beside a dense part"
        )
    length = sum(each.shape[axis] for each in nodes)
    shape = (*model.shape[:axis], length, *model.shape[axis + 1 :])
    sparsity = model.sparsity and _sparsity(model, shape, (*model.sparsity.axes, axis))
    return Whole(
        shape=shape,
        dtype=dtype,
        operands=tuple(nodes),
        sparsity=sparsity,
        op="concatenate",
        options=(axis,),
    )


def have_one_fill(fill: Node, node: Node) -> bool:
    if not node.sparsity or fill is node.fill:
        return True
    first, second = known(fill), known(node.fill)
    return first is not None and second is not None and np.array_equal(first, second, True)


def selection(indices: Node, size: int, dtype: DType) -> Node:
    """A sparse matrix whose row n has a one in column `indices[n]`."""
    shape = indices.shape[0], size
    return Whole(
        shape=shape,
        dtype=dtype,
        operands=(cast(indices, INDEX), size_as_number(size)),
        sparsity=Sparsity(layout(shape, [0, 1], True), constant(0, dtype), 1 / max(size, 1)),
        op="selection",
        place=users_line(),
    )


def taken(node: Node, axis: int, indices: Node) -> Node:
    """The choice of rows is a product, so it needs no loops and no gradient of its own."""
    if node.sparsity and not is_zero(node.fill):
        return refill(taken(refill(node, constant(0, node.dtype)), axis, indices), node.fill)
    return along(node, axis, selection(indices, node.shape[axis], node.dtype))


def along(node: Node, axis: int, matrix: Node) -> Node:
    """Multiplies each vector along `axis` by the matrix."""
    own = list(range(node.ndim))
    output = [*own[:axis], "new", *own[axis + 1 :]]
    return contract([node, matrix], [own, ["new", axis]], output, node.dtype)


def values_shape(node: Node) -> Shape:
    """One row for each stored position, with any dense axes below those."""
    assert node.sparsity is not None
    source, axes = node.pattern
    if isinstance(source, Input) and source.peek:
        count: int = Size(source.peek(), source.number, None)
    elif isinstance(source, Constant):
        count = source.value.nnz
    else:
        raise UnsupportedError(
            "how many values this tensor stores is known only when the function has run: "
            "return the tensor, or use operations on all of it"
        )
    order = dict.fromkeys(axis.dimension for axis in node.sparsity.encoding.axes or ())
    inner = [axis for axis in order if axis not in node.sparsity.axes]
    if not inner and len(axes) == node.ndim:
        return (count,)
    total = count * math.prod(size for n, size in enumerate(node.shape) if n not in axes)
    sizes = tuple(node.shape[axis] for axis in inner)
    return total // max(math.prod(sizes), 1), *sizes


def values_of(node: Node) -> Node:
    shape = values_shape(node)
    return reshaped(flat_values(node), shape) if shape[1:] else flat_values(node)


def flat_values(node: Node) -> Node:
    size = math.prod(shape) if (shape := values_shape(node))[1:] else shape[0]
    return Whole(shape=(size,), dtype=node.dtype, operands=(_listed(node),), op="values")


def with_values(node: Node, values: Node) -> Node:
    """Values with more axes than the node's own give it more dense axes."""
    assert node.sparsity is not None
    own = values_shape(node)
    if values.shape[: len(own)] != own:
        raise ShapeError(f"its values have the shape {own}, but these have {values.shape}")
    model = node
    if added := values.shape[len(own) :]:
        wider = reindex(model, range(node.ndim), (*node.shape, *added))
        model = masked(wider, constant(True))
    flat = reshaped(values, (math.prod(values.shape),)) if values.shape[1:] else values
    return with_flat_values(model, flat, cast(node.fill, values.dtype))


def with_flat_values(model: Node, values: Node, fill: Node) -> Node:
    model = _listed(model)
    assert model.sparsity is not None
    return Whole(
        shape=model.shape,
        dtype=values.dtype,
        operands=(model, restored(values, None) if values.sparsity else values),
        sparsity=replace(model.sparsity, fill=fill, pattern=model.pattern),
        op="with_values",
    )


def solved(matrix: Node, right: Node, is_lower: bool, has_unit_diagonal: bool) -> Node:
    if not matrix.sparsity or not is_zero(matrix.fill):
        raise UnsupportedError("solve_triangular takes a sparse matrix whose fill value is zero")
    if right.ndim not in (1, 2) or matrix.shape != (right.shape[0],) * 2:
        raise ShapeError(
            "solve_triangular takes a square matrix, and a vector or a matrix with as many rows, "
            f"not the shapes {matrix.shape} and {right.shape}"
        )
    dtype = np.result_type(matrix.dtype, right.dtype, np.float32)
    dense = restored(right, None) if right.sparsity else right
    return Whole(
        shape=right.shape,
        dtype=dtype,
        operands=(_by_rows(cast(matrix, dtype)), cast(dense, dtype)),
        op="solve_triangular",
        place=users_line(),
        options=(is_lower, has_unit_diagonal),
    )


def largest_in_rows(matrix: Node, count: Node) -> Node:
    if not matrix.sparsity or matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise UnsupportedError("top_k takes a sparse matrix of real numbers")
    rows = _by_rows(matrix, new_encoding(matrix.shape, [0, 1], [matrix]).levels[0].is_full)
    assert rows.sparsity is not None
    return Whole(
        shape=matrix.shape,
        dtype=matrix.dtype,
        operands=(rows, count),
        sparsity=replace(rows.sparsity, pattern=None),
        op="top_k",
        place=users_line(),
    )


def transposed(matrix: Node) -> Node:
    return transpose(matrix, [1, 0])


def _by_rows(matrix: Node, has_all_rows: bool = True) -> Node:
    assert matrix.sparsity is not None
    csr = layout(matrix.shape, [0, 1], has_all_rows)
    if matrix.sparsity.encoding.levels == csr.levels:
        return matrix
    return restored(matrix, replace(matrix.sparsity, encoding=csr, pattern=matrix.pattern))


def _listed(node: Node) -> Node:
    """In a format that has one value for each entry, and no padding."""
    assert node.sparsity is not None
    if (encoding := node.sparsity.encoding).is_upstreams:
        return node
    return restored(node, replace(node.sparsity, encoding=encoding.plain, pattern=node.pattern))


def _moved(
    op: str, operands: Sequence[Node], shape: Shape, axes: Sequence[int], *options: int
) -> Node:
    source = operands[0]
    return Whole(
        shape=shape,
        dtype=source.dtype,
        operands=tuple(operands),
        sparsity=source.sparsity and _sparsity(source, shape, axes),
        op=op,
        options=options,
    )


def _sparsity(model: Node, shape: Shape, axes: Sequence[int]) -> Sparsity:
    assert model.sparsity is not None
    encoding = new_encoding(shape, list(dict.fromkeys(axes)), [model])
    return replace(model.sparsity, encoding=encoding, pattern=None)
