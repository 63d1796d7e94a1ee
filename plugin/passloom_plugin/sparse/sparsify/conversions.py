"""Lowers the ops that copy a sparse tensor's entries, to another format or to other places."""

from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, element_type, emit, read_integer
from passloom_plugin.core.casts import change_type
from passloom_plugin.core.control import require
from passloom_plugin.core.patterns import ERASE, MODIFIED, Pattern, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import AnyOp, attributes_of, clone
from passloom_plugin.formats.assembly import copy_of
from passloom_plugin.formats.axes import axes_of
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.types import encoding_of, is_sparse, unbatched, with_format
from passloom_plugin.sparse.sorting import Entries, sorted_tensor
from passloom_plugin.sparse.sparsify.kernel import Formula, UnsupportedError
from passloom_plugin.sparse.sparsify.stages import Stages
from passloom_plugin.sparse.streams.casting import with_elements
from passloom_plugin.sparse.streams.dense import dense_entries, scattered
from passloom_plugin.sparse.streams.files import read_entries, write_entries
from passloom_plugin.sparse.streams.foreach import simplify_foreach
from passloom_plugin.sparse.streams.joining import concatenated, padded
from passloom_plugin.sparse.streams.listed import listed_entries
from passloom_plugin.sparse.streams.packing import in_batches, inserted, with_quota
from passloom_plugin.sparse.streams.reordering import reordered
from passloom_plugin.sparse.streams.reshaping import RESHAPES, reshaped
from passloom_plugin.sparse.streams.slice_types import drop_slice_encodings
from passloom_plugin.sparse.streams.slicing import element_at, sliced, with_part

CONVERT = "sparse_tensor.convert"
_MOVES = (
    *RESHAPES,
    *(f"tensor.{name}" for name in ("extract_slice", "insert_slice", "pad", "concat")),
    *("sparse_tensor.concatenate", "sparse_tensor.new"),
)
OPS_ON_ENTRIES = frozenset(
    [CONVERT, *_MOVES, "sparse_tensor.reorder_coo", "sparse_tensor.out", "tensor.extract"]
)
StagesFor = Callable[[AnyOp], Stages]


def plain_types_first(root: ir.Operation) -> None:
    drop_slice_encodings(root)
    apply_once(root, [make_dense_first])


def copying_patterns(stages: StagesFor) -> list[Pattern]:
    return [each.given(stages) for each in (lower_convert, lower_move, lower_reorder)]


def lower_reads(root: ir.Operation) -> None:
    """After the linalg ops, in whose bodies these may stand."""
    apply_once(root, [lower_extract, lower_out, simplify_foreach])


@pattern("arith.constant", "tensor.from_elements", "tensor.generate", "tensor.splat")
def make_dense_first(op: ir.OpView) -> Rewrite:
    """These make only dense tensors, but folding a reshape gives them its sparse type."""
    old = op.result.type
    if not is_sparse(old):
        return None
    dense = with_format(old, None)
    if op.operation.name == "arith.constant":  # Its elements can be retyped only as text.
        text = str(op.get_asm(use_local_scope=True)).replace(str(old), str(dense))
        return emit(CONVERT, clone(ir.Operation.parse(text), {}).result, to=old)
    change_type(op.result, dense, CONVERT)
    return MODIFIED


@pattern(CONVERT, "tensor.cast")
def lower_convert(op: ir.OpView, stages_for: StagesFor) -> Rewrite:
    if not all(isinstance(each.type, ir.RankedTensorType) for each in (*op.operands, op.result)):
        return None
    source, result, stages = op.operands[0], ir.RankedTensorType(op.result.type), stages_for(op)
    old, new = encoding_of(source.type), encoding_of(result)
    if op.operation.name != CONVERT and old == new:
        return None
    element, shares = result.element_type, stages.shares_buffers
    if old and not new and old.levels[-1].unique and not old.may_scatter_repeats:
        source = with_elements(source, element, shares)  # It has fewer than the result.
    uncast = ir.RankedTensorType.get(result.shape, element_type(source), result.encoding)
    if old == new:
        is_own = shares or element != element_type(source)  # An insertion needs its own buffers.
        moved: Value | None = source if is_own or not old else copy_of(source)
    elif listed := listed_entries(source, axes_of(new) if new else None):
        moved = _stored(op, replace(listed, tensor=uncast), stages)
    else:
        moved = converted(op, source, uncast, stages)
    return moved and _as(with_elements(moved, element, shares), result)


@pattern(*_MOVES)
def lower_move(op: ir.OpView, stages_for: StagesFor) -> Rewrite:
    name, result = op.operation.name, op.result.type
    has_sparse_operand = any(is_sparse(each.type) for each in op.operands)
    if not (has_sparse_operand or is_sparse(result) or name.startswith("sparse_tensor.")):
        return None
    if not isinstance(result, ir.RankedTensorType):
        return None
    if name in (*RESHAPES, "tensor.extract_slice") and not has_sparse_operand:
        dense = emit(name, *op.operands, to=with_format(result, None), **attributes_of(op))
        return converted(op, dense, result, stages_for(op))
    return _stored(op, _moved(op), stages_for(op))


def _moved(op: AnyOp) -> Entries:
    encoding = encoding_of(op.result.type)

    def entries(tensor: Value) -> Entries:
        if is_sparse(tensor.type):
            return Entries.of(tensor)
        # Only where it has no blocks, which need not divide an operand.
        ranks = {ir.ShapedType(each.type).rank for each in (tensor, op.result)}
        axes = encoding.axes if encoding and ranks == {len(encoding.levels)} else None
        return listed_entries(tensor, axes) or dense_entries(tensor, axes, not encoding)

    match op.operation.name:
        case "sparse_tensor.new":
            return read_entries(op)
        case "tensor.extract_slice":
            return sliced(op)
        case "tensor.insert_slice":
            return with_part(op, entries(op.operands[0]), entries(op.operands[1]))
        case "tensor.pad":
            return padded(op, entries(op.operands[0]))
        case "tensor.concat" | "sparse_tensor.concatenate":
            along = read_integer(op, "dim" if "dim" in op.attributes else "dimension")
            parts = list(map(entries, op.operands))
            return concatenated(parts, along, ir.RankedTensorType(op.result.type))
    return reshaped(op)


@pattern("sparse_tensor.reorder_coo")
def lower_reorder(op: ir.OpView, stages_for: StagesFor) -> Rewrite:
    return None if stages_for(op).for_gpu else reordered(op)


@pattern("tensor.extract")
def lower_extract(op: ir.OpView) -> Rewrite:
    tensor, *indices = op.operands
    return element_at(tensor, indices) if is_sparse(tensor.type) else None


@pattern("sparse_tensor.out")
def lower_out(op: ir.OpView) -> Rewrite:
    write_entries(op)
    return ERASE


def converted(op: AnyOp, source: Value, tensor: ir.Type, stages: Stages) -> Value | None:
    """`source` in any format. None if that is for a GPU, which cannot build it."""
    if old := encoding_of(source.type):
        axes_of(old)
    encoding = encoding_of(tensor)
    if encoding is None or can_append_to(encoding):
        return stages.convert(op, source, tensor)
    if stages.for_gpu:
        return None
    if encoding.batch_rank:
        whole = converted(op, source, with_format(tensor, unbatched(encoding)), stages)
        return whole and in_batches(whole, tensor)
    if encoding.levels[-1].stored_per_block:
        dense = stages.convert(op, source, with_format(tensor, None)) if old else source
        return with_quota(dense, tensor)
    axes = axes_of(encoding)
    entries = Entries.of(source) if old else dense_entries(source, axes, keeps_zeros=False)
    return inserted(sorted_tensor(entries, axes, has_dense_top=False), tensor)


def as_result(computed: Value, kernel: Formula, stages: Stages) -> Value:
    """In the format that the kernel's op gives its result."""
    wanted = kernel.output.value.type
    result = computed if computed.type == wanted else converted(kernel.op, computed, wanted, stages)
    if result is None:
        raise UnsupportedError("a GPU cannot build the format of its result")
    return result


def can_append_to(encoding: Encoding) -> bool:
    """Each level must have all coordinates, or positions, or be a part of COO."""
    axes_of(encoding)
    return not encoding.batch_rank and all(
        level.is_full
        or level.has_positions
        or (number > 0 and not encoding.levels[number - 1].unique)
        for number, level in enumerate(encoding.levels)
    )


def _stored(op: AnyOp, entries: Entries, stages: Stages) -> Value | None:
    """A tensor of the type that `entries` names."""
    tensor, encoding = entries.tensor, encoding_of(entries.tensor)
    if encoding and stages.for_gpu:
        return None
    _require_shape(op, entries, axes_of(encoding) if encoding else ())
    if encoding is None:
        return scattered(entries)
    width = entries.width if entries.width == encoding.coordinate_width else 0
    has_dense_top = encoding.levels[0].is_full
    moved = sorted_tensor(replace(entries, width=width), axes_of(encoding), has_dense_top)
    return moved if moved.type == tensor else converted(op, moved, tensor, stages)


def _require_shape(op: AnyOp, entries: Entries, axes: tuple[Axis, ...]) -> None:
    name, tensor = op.operation.name, entries.tensor
    for at, size in enumerate(entries.shape):
        if not tensor.is_dynamic_dim(at) and not ix.is_int(size, known := tensor.shape[at]):
            require(
                ix.equal(size, known), f"'{name}' needs dimension {at} of its result to be {known}"
            )
    for axis in axes:
        if axis.within_block and tensor.is_dynamic_dim(axis.dimension):
            wanted = f"the block size to divide dimension {axis.dimension} of its result"
            is_whole = ix.equal(ix.rem(entries.shape[axis.dimension], axis.block), 0)
            require(is_whole, f"'{name}' needs {wanted}")


def _as(tensor: Value, of: ir.Type) -> Value:
    return tensor if tensor.type == of else emit("tensor.cast", tensor, to=of)
