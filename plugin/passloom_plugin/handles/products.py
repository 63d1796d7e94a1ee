"""Recognises the linalg ops that a sparse library can compute."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.traversal import AnyOp, body_of, ops_in
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSR_LEVELS, coo_levels
from passloom_plugin.handles.interface import ELEMENTS
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.dense import is_blank
from passloom_plugin.sparse.sparsify.expression import Accumulator, Apply, Element, Expression
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand, UnsupportedError, indexing_maps

Loops = tuple[int | None, ...]


@dataclass(frozen=True)
class ProductFactor:
    operand: Operand
    is_transposed: bool = False


@dataclass(frozen=True)
class Match:
    """`output += op(a) op(b)`. In an SDDMM and an SpGEMM, a CSC matrix counts as its transpose."""

    name: str
    a: ProductFactor
    b: ProductFactor
    output: Operand
    scale: Operand | None = None
    """In an SDDMM into an empty result: the matrix that samples and scales the product."""
    is_transposed: bool = False
    """In an SpMM whose sparse factor is on the right: the product is the output's transpose."""


def library_format(encoding: Encoding | None) -> str | None:
    if encoding is None or len(encoding.levels) != 2 or encoding.axes is None:
        return None
    (outer, inner), is_row_major = encoding.levels, encoding.axes[0].dimension == 0
    is_canonical = outer.ordered and inner.ordered and inner.unique
    if _widths(encoding) not in ({32}, {64}) or not is_canonical:
        return None
    formats = [outer.format, inner.format]
    if formats == [each.format for each in CSR_LEVELS]:
        return "csr" if is_row_major else "csc"
    return "coo" if formats == [each.format for each in coo_levels(2)] and is_row_major else None


def match(op: AnyOp) -> Match | None:
    maps = indexing_maps(op)
    if maps is None or len(op.results) != 1:
        return None
    try:
        kernel = Formula.of(op)
        factors = _summed_factors(read_body(kernel, frozenset(kernel.sparse_inputs)))
    except UnsupportedError:
        return None
    inputs, output = kernel.inputs, kernel.output
    if sorted(factors) != list(range(len(inputs))) or not all(map(_suits, (*inputs, output))):
        return None
    sparse, dense = (
        [each for each in inputs if bool(each.encoding) is flag] for flag in (True, False)
    )
    is_sampled = _is_sampled_by_output(op)
    if is_sampled is None or (is_sampled and (sparse or not output.encoding)):
        return None
    if output.encoding is None:
        is_pair = len(sparse) == len(dense) == 1
        return _with_dense_result(sparse[0], dense[0], output) if is_pair else None
    if is_sampled:
        return _oriented("sddmm", dense, output)
    if not is_blank(output.value):
        return None
    if len(sparse) == 1 and (sparse[0].value.type, sparse[0].dimensions) == (
        output.value.type,
        output.dimensions,
    ):
        return _oriented("sddmm", dense, output, sparse[0])
    if dense or any(_widths(each.encoding) != _widths(output.encoding) for each in sparse):
        return None
    found = _oriented("spgemm", sparse, output)
    return None if found is None or found.a.is_transposed or found.b.is_transposed else found


def _widths(encoding: Encoding | None) -> set[int]:
    return {encoding.position_width or 64, encoding.coordinate_width or 64} if encoding else set()


def _suits(operand: Operand) -> bool:
    tensor = operand.value.type
    return (
        isinstance(tensor, ir.RankedTensorType)
        and str(tensor.element_type) in ELEMENTS
        and None not in operand.dimensions
        and (operand.encoding is None or library_format(operand.encoding) is not None)
    )


def _summed_factors(body: Expression) -> list[int]:
    """The operands whose product the body adds to the result; none if it does anything else."""

    def factors(node: Expression) -> list[int]:
        if isinstance(node, Apply) and node.name in ("arith.mulf", "complex.mul"):
            return [number for operand in node.operands for number in factors(operand)]
        return [node.operand if isinstance(node, Element) else -1]

    if not isinstance(body, Apply) or body.name not in ("arith.addf", "complex.add"):
        return []
    terms = [each for each in body.operands if not isinstance(each, Accumulator)]
    return factors(terms[0]) if len(terms) == 1 else []


def _is_sampled_by_output(op: AnyOp) -> bool | None:
    """Whether the body acts only where the result has an entry; None for any other semiring."""
    result = list(body_of(op).arguments)[-1]
    semiring = ops_in(op, "sparse_tensor.unary", "sparse_tensor.binary", "sparse_tensor.select")
    for each in semiring:
        if (
            each.name != "sparse_tensor.unary"
            or each.operands[0] != result
            or len(each.regions[1].blocks)
        ):
            return None
    return bool(semiring)


def _with_dense_result(matrix: Operand, dense: Operand, output: Operand) -> Match | None:
    is_transposed = len(output.dimensions) == 2 and output.dimensions[0] not in matrix.dimensions
    order = output.dimensions[::-1] if is_transposed else output.dimensions
    kept = order[0] if order else None
    summed = next((loop for loop in matrix.dimensions if loop != kept), None)
    a = _factor(matrix, matrix.dimensions, (kept, summed))
    b = _factor(dense, dense.dimensions, (summed, *order[1:]))
    loops = {summed, *output.dimensions}
    if a is None or b is None or len(loops) != len(output.dimensions) + 1 or len(loops) > 3:
        return None
    return Match("spmv" if len(loops) == 2 else "spmm", a, b, output, None, is_transposed)


def _oriented(
    name: str, pair: list[Operand], output: Operand, scale: Operand | None = None
) -> Match | None:
    """Orders and transposes two matrices so that their product has the output's storage order."""
    row, column = _stored(output)
    if len(pair) != 2 or any(len(each.dimensions) != 2 for each in pair):
        return None
    first, second = pair if row in pair[0].dimensions else pair[::-1]
    summed = next((loop for loop in first.dimensions if loop not in (row, column)), None)
    a = _factor(first, _stored(first), (row, summed))
    b = _factor(second, _stored(second), (summed, column))
    return None if a is None or b is None else Match(name, a, b, output, scale)


def _stored(operand: Operand) -> Loops:
    return tuple(each.dimension for each in operand.variables) or operand.dimensions


def _factor(operand: Operand, loops: Loops, wanted: Loops) -> ProductFactor | None:
    return ProductFactor(operand, loops != wanted) if loops in (wanted, wanted[::-1]) else None
