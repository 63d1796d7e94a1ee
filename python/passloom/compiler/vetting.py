"""Decides whether a module may be compiled in the caller's process.

MLIR and LLVM abort on much that verifies, so this lists what is known to be safe. Anything else
is not refused: it compiles in a child process.
"""

import functools
import math

from mlir import ir

from passloom.compiler.guards.shapes import DIMS, size_operands
from passloom.compiler.limits import MOST_DENSE_ELEMENTS, check_limits, element_count
from passloom.pipeline.source import CompileError, Source
from passloom.runtime.signature import DTYPES
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.diagnostics import PassError, report
from passloom_plugin.core.traversal import defining_op, ops_in, values_defined_by
from passloom_plugin.formats.encoding import Format
from passloom_plugin.formats.types import encoding_of, is_sparse
from passloom_plugin.sparse.sparsify.conversions import CONVERT
from passloom_plugin.sparse.sparsify.kernel import SEMIRING_OPS, indexing_maps

_MOST_STATIC_ELEMENTS = 1 << 32
_MOST_VECTOR_ELEMENTS = 64

_SAFE_DIALECTS = ("arith.", "complex.", "index.", "math.", "gpu.subgroup_mma_")
_SAFE_OPS = frozenset(
    """
    builtin.module cf.assert func.call func.func func.return
    gpu.barrier gpu.block_dim gpu.block_id gpu.func gpu.global_id gpu.grid_dim gpu.lane_id
    gpu.module gpu.num_subgroups gpu.return gpu.subgroup_id gpu.subgroup_size gpu.thread_id
    gpu.yield linalg.index linalg.yield loom.tile_map
    memref.alloc memref.alloca memref.copy memref.dealloc memref.load memref.store
    scf.condition scf.for scf.if scf.while scf.yield
    sparse_tensor.binary sparse_tensor.convert sparse_tensor.reduce sparse_tensor.select
    sparse_tensor.unary sparse_tensor.yield
    tensor.empty vector.load vector.store
    """.split()  # noqa: SIM905
)
_SAFE_IF_DENSE = frozenset(
    """
    bufferization.alloc_tensor bufferization.materialize_in_destination bufferization.to_tensor
    tensor.cast tensor.extract tensor.from_elements tensor.insert tensor.splat
    """.split()  # noqa: SIM905
)
_SAFE_FORMATS = (Format.DENSE, Format.COMPRESSED, Format.SINGLETON)
_ANY_TILE = '!gpu.mma_matrix<16x16xf16, "AOp">'


class RiskyError(Exception):
    """The compilation must start again in a child process."""


def vet_source(source: Source) -> None:
    if source.may_crash_parser:
        raise RiskyError


def vet_module(module: ir.Module, is_cautious: bool) -> None:
    """Raises CompileError past a limit and, if cautious, RiskyError for anything unusual."""
    ops = ops_in(module.operation)
    types = {value.type: op for op in reversed(ops) for value in values_defined_by(op)}
    try:
        check_limits(module, ops, types)
    except PassError as error:
        report(error.diagnostic)
        raise CompileError("the module is too large to compile") from None
    if is_cautious and not (all(map(_is_safe_op, ops)) and all(map(_is_safe_type, types))):
        raise RiskyError


def vet_sizes(module: ir.Module) -> None:
    """Once calls are inlined. MLIR folds constant sizes into types, and aborts on an overflow."""

    largest = 0  # Of the constant sizes so far. A dynamic dimension may turn out to be one of them.

    @functools.cache
    def most_if_folded(size: Value) -> int:
        """0 for a size that only the call knows."""
        if (number := ix.known(size)) is not None:
            return abs(number) or 1
        if (op := defining_op(size)) is None:
            return 0
        if op.name in DIMS:
            return max([largest, *ir.ShapedType(op.operands[0].type).shape])
        return 2**64 if all(map(most_if_folded, op.operands)) else 0

    for op in ops_in(module.operation):
        if sizes := [most for most in map(most_if_folded, size_operands(op)) if most]:
            largest = max(largest, *sizes)
            if element_count(op.result.type) * math.prod(sizes) > MOST_DENSE_ELEMENTS:
                raise RiskyError


def vet_sparsified(module: ir.Module) -> None:
    """What our sparsifier has left would go to upstream's."""
    for op in ops_in(module.operation):
        if op.name in SEMIRING_OPS or op.name == CONVERT:
            raise RiskyError
        if op.name.startswith("linalg.") and any(is_sparse(each.type) for each in op.operands):
            raise RiskyError


def _is_safe_op(op: ir.Operation) -> bool:
    name = op.name
    if name in DIMS:  # MLIR aborts if it folds a dimension past the rank.
        shaped = ir.ShapedType(op.operands[0].type)
        return shaped.has_rank and ix.known(op.operands[1]) in range(shaped.rank)
    if name in ("math.ipowi", "math.fpowi"):  # MLIR's folder or LLVM rejects other exponents.
        of = op.operands[1].type
        return str(of.element_type if isinstance(of, ir.ShapedType) else of) in ("i32", "i64")
    if name in _SAFE_IF_DENSE:
        return not any(is_sparse(each.type) for each in (*op.operands, *op.results))
    return name in _SAFE_OPS or name.startswith(_SAFE_DIALECTS) or indexing_maps(op) is not None


def _is_safe_type(of: ir.Type) -> bool:
    if isinstance(of, ir.VectorType):
        is_small = of.rank == 1 and not of.scalable and of.shape[0] <= _MOST_VECTOR_ELEMENTS
        return is_small and _is_safe_type(of.element_type)
    if not isinstance(of, ir.RankedTensorType | ir.MemRefType):
        # Through aliases, a short text can give a type that takes for ever to print.
        if isinstance(of, ir.IntegerType | ir.IndexType | ir.FloatType | ir.ComplexType):
            return str(of) in DTYPES
        return of.typeid == ir.Type.parse(_ANY_TILE).typeid
    if not 0 < element_count(of) <= _MOST_STATIC_ELEMENTS or not _is_safe_type(of.element_type):
        return False
    if isinstance(of, ir.MemRefType):
        return isinstance(of.layout, ir.StridedLayoutAttr) or of.affine_map == _identity(of)
    if isinstance(of.element_type, ir.VectorType):
        return False
    if (encoding := encoding_of(of)) is None:
        return of.encoding is None
    is_plain = encoding.axes is not None and not encoding.is_slice
    return is_plain and all(level.format in _SAFE_FORMATS for level in encoding.levels)


def _identity(of: ir.ShapedType) -> ir.AffineMap:
    return ir.AffineMap.get_identity(of.rank)
