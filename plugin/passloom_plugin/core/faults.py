"""Which of upstream's ops are undefined for some operands, or may never end.

Upstream speculates several of these, such as `tensor.extract` and `arith.remsi`, and so makes
programs fault that did not. An op that only yields poison does not fault.
"""

import re

from mlir import ir

from passloom_plugin.core.building import Value, Values, literal_of
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.pure_ops import TERMINATORS, names
from passloom_plugin.core.traversal import defining_op

_UNSIGNED_DIVISIONS = names(
    arith="ceildivui divui remui", index="ceildivu divu remu", llvm="udiv urem"
)
_SIGNED_DIVISIONS = names(
    arith="ceildivsi divsi floordivsi remsi",
    index="ceildivs divs floordivs rems",
    llvm="sdiv srem",
)
_MEASURES = names(memref="dim", sparse_tensor="lvl", tensor="dim")
_SAFE_IF_STATIC = names(
    memref="collapse_shape copy expand_shape subview",
    tensor="expand_shape extract_slice insert_slice pad",
)
_NEVER = TERMINATORS | names(
    builtin="unrealized_conversion_cast",
    memref="""alloca_scope extract_aligned_pointer_as_index extract_strided_metadata get_global
        memory_space_cast rank reinterpret_cast transpose""",
    scf="if index_switch",
    sparse_tensor="""binary coordinates coordinates_buffer number_of_entries positions reduce select
        slice.offset slice.stride storage_specifier.get storage_specifier.init
        storage_specifier.set unary values""",
    vector="type_cast",
)
_ALWAYS = names(
    affine="load store vector_load vector_store",
    llvm="alloca load store",
    scf="forall parallel while",
    tensor="gather parallel_insert_slice reshape scatter",
    vector="""compressstore expandload gather load maskedload maskedstore scatter store
        transfer_read transfer_write""",
)
_DIVIDES_BY_A_VARIABLE = re.compile(r"(mod|div) (?![1-9])")


def may_fault(op: ir.Operation) -> bool:
    """For an op whose effects are known, and regardless of the ops in it."""
    name = op.name
    if name in _NEVER or name in _ALWAYS:
        return name in _ALWAYS
    operands: Values = list(op.operands)
    match name:
        case _ if name in _UNSIGNED_DIVISIONS or name in _SIGNED_DIVISIONS:
            divisors = _integers(operands[1])
            overflows = name in _SIGNED_DIVISIONS and -1 in divisors
            return not divisors or 0 in divisors or overflows or _sizes_may_differ(operands)
        case "math.ipowi":  # A negative power of zero is a division by zero.
            return min(_integers(operands[1]), default=-1) < 0 or _sizes_may_differ(operands)
        case _ if name in _MEASURES:
            shaped = ir.ShapedType(operands[0].type)
            return not (shaped.has_rank and _is_below(operands[1], shaped.rank))
        case "tensor.extract" | "memref.load":
            return not _is_in_bounds(*operands)
        case "tensor.insert" | "memref.store":  # Entries of a sparse tensor must come in order.
            is_sparse = getattr(operands[1].type, "encoding", None) is not None
            return is_sparse or not _is_in_bounds(*operands[1:])
        case "tensor.empty" | "tensor.generate" | "tensor.splat":
            return not all(map(_is_a_size, operands[name == "tensor.splat" :]))
        case "tensor.cast" | "tensor.bitcast" | "memref.cast":
            return not _only_forgets(operands[0].type, op.result.type)
        case _ if name in _SAFE_IF_STATIC:
            return not all(map(_is_static, [*operands, *op.results]))
        case "scf.for":
            return not _surely_ends(*operands[1:3])
        case "scf.execute_region":
            return len(op.regions[0].blocks) > 1
        case "affine.delinearize_index":
            return len(operands) > 1
        case "linalg.pack" | "linalg.unpack":
            return not all(map(_is_static, operands))
        case _ if name.startswith("affine."):
            return any(_DIVIDES_BY_A_VARIABLE.search(str(op.attributes[n])) for n in op.attributes)
        case _ if name.startswith(("bufferization.", "memref.", "sparse_tensor.")):
            return True
    return _sizes_may_differ(operands)


def _integers(value: Value) -> list[int]:
    """The elements of a constant, as signed numbers. Empty for any other value."""
    op = defining_op(value, "arith.constant", "index.constant", "llvm.mlir.constant")
    literal = None if op is None else literal_of(op)
    if isinstance(literal, ir.DenseIntElementsAttr):
        if not literal.is_splat:
            return _elements(literal)
        literal = literal.get_splat_value()
    if isinstance(literal, ir.BoolAttr):
        return [-literal.value]
    if isinstance(literal, ir.IntegerAttr) and getattr(literal.type, "width", 64) <= 64:
        return [literal.value]
    return []


def _elements(literal: ir.DenseIntElementsAttr) -> list[int]:
    """The bindings can read only the usual widths."""
    width = getattr(ir.ShapedType(literal.type).element_type, "width", 64)
    return [literal[at] for at in range(len(literal))] if width in (8, 16, 32, 64) else []


def _is_below(index: Value, limit: int) -> bool:
    return any(0 <= each < limit for each in _integers(index))


def _is_in_bounds(shaped: Value, *indices: Value) -> bool:
    """A dynamic size is a negative number, which no index is below."""
    return all(map(_is_below, indices, ir.ShapedType(shaped.type).shape))


def _is_a_size(size: Value) -> bool:
    return defining_op(size, *_MEASURES) is not None or _is_below(size, 2**63)


def _is_static(value: Value) -> bool:
    """Whether the verifier has seen all that matters of an operand of an op on shapes."""
    of = value.type
    if isinstance(of, ir.ShapedType):
        return of.has_static_shape and "?" not in str(getattr(of, "layout", ""))
    return not isinstance(of, ir.IndexType)


def _sizes_may_differ(operands: Values) -> bool:
    kinds = ir.RankedTensorType | ir.UnrankedTensorType
    shaped = [each for each in operands if isinstance(each.type, kinds) or is_buffer(each)]
    return len(shaped) > 1 and not all(ir.ShapedType(each.type).has_static_shape for each in shaped)


def _only_forgets(source: ir.Type, target: ir.Type) -> bool:
    """Whether a cast claims no size, stride or offset that its source's type lacks."""
    if not ir.ShapedType(target).has_rank:
        return True
    if not ir.ShapedType(source).has_rank:
        return False
    dynamic = ir.ShapedType.get_dynamic_size()
    pairs = zip(_numbers_of(source), _numbers_of(target), strict=False)
    return all(new in (old, dynamic) for old, new in pairs)


def _numbers_of(of: ir.Type) -> list[int]:
    if not isinstance(of, ir.MemRefType):
        return ir.ShapedType(of).shape
    try:
        strides, offset = of.get_strides_and_offset()
    except RuntimeError:  # The layout is not strided, so a cast cannot change it.
        return of.shape
    return [*of.shape, *strides, offset]


def _surely_ends(stop: Value, step: Value) -> bool:
    """A larger step than 1 may overflow past `stop`."""
    steps = _integers(step)
    largest = 2 ** (getattr(step.type, "width", 64) - 1) - 1
    return any(each == 1 or (each > 1 and _is_below(stop, largest - each)) for each in steps)
