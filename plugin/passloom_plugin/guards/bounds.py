"""Guards the ops whose sizes must fit in some other way than by being equal."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import Condition, all_of, any_of
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.guards.allocations import product_fits
from passloom_plugin.guards.failures import require
from passloom_plugin.guards.subscripts import DOWN, UP, extreme
from passloom_plugin.sparse.sparsify.kernel import indexing_maps, loop_of

Describe = Callable[[Value, int], str]
Requirement = tuple[Condition, str, Values]
"""What must hold, its wording, and the two numbers to show if it does not."""


def guard_bounds(op: ir.Operation, describe: Describe) -> None:
    requirements = _subscripts if op.name.startswith("linalg.") else _REQUIREMENTS.get(op.name)
    if requirements is not None:
        is_parallel = op.name == "tensor.parallel_insert_slice"  # Its region admits no other op.
        with ir.InsertionPoint(op.parent or op if is_parallel else op), op.location:
            for holds, wording, numbers in requirements(op, describe):
                require(holds, op, f"'{op.name}' needs {wording}", numbers)


def _subscripts(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    """A compound subscript, as in a convolution, at both ends of its range."""
    uses = [
        (loop_of(expression), operand, at, subscripts)
        for operand, subscripts in zip(op.operands, indexing_maps(op) or (), strict=False)
        for at, expression in enumerate(subscripts.results)
    ]
    extents = {loop: (operand, at) for loop, operand, at, _ in uses if loop is not None}
    for _, operand, at, subscripts in (use for use in uses if use[0] is None):
        counts = [ix.size_of(*extents[loop]) for loop in sorted(extents)]
        size, subscript = ix.size_of(operand, at), subscripts.get_submap([at])
        first, last = (extreme(subscript, counts, end) for end in (DOWN, UP))
        is_empty, name = any_of([ix.equal(count, 0) for count in counts]), describe(operand, at)
        yield any_of([ix.less(last, size), is_empty]), f"its last index below {name}", [last, size]
        yield any_of([ix.less(first, size), is_empty]), f"no negative index in {name}", []


def _slice(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    inserts = op.name.endswith("insert_slice")
    whole, *dynamic = list(op.operands)[inserts:]
    remaining = iter(dynamic)
    offsets, sizes, strides = (
        ix.mixed(op, f"static_{name}", remaining) for name in ("offsets", "sizes", "strides")
    )
    for at, (first, count, stride) in enumerate(zip(offsets, sizes, strides, strict=True)):
        size, last = (
            ix.size_of(whole, at),
            ix.value(ix.add(first, ix.mul(ix.sub(count, 1), stride))),
        )
        # `last` may have wrapped round, unless the count is small or the slice stays in one place.
        stays = stride == 0 if isinstance(stride, int) else ix.equal(stride, 0)
        is_short = [ix.less(ix.sub(count, 1), size), all_of([stays, ix.signed_less(0, count)])]
        fits = all_of([ix.less(first, size), ix.less(last, size), any_of(is_short)])
        yield (
            any_of([fits, ix.equal(count, 0)]),
            f"its last index below {describe(whole, at)}",
            [last, size],
        )
    part = op.operands[0]
    if inserts:
        dynamic_dimensions = filter(
            ir.ShapedType(part.type).is_dynamic_dim, range(ir.ShapedType(part.type).rank)
        )
        given = [size for size in sizes if not isinstance(size, int)]
        for at, count in zip(dynamic_dimensions, given, strict=True):
            size = ix.size_of(part, at)
            yield ix.equal(count, size), f"its size to equal {describe(part, at)}", [count, size]


def _expansion(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    source, *dynamic = op.operands
    sizes = ix.mixed(op, "static_output_shape", iter(dynamic))
    for at, group in enumerate(ir.ArrayAttr(op.attributes["reassociation"])):
        factors = [sizes[ir.IntegerAttr(each).value] for each in ir.ArrayAttr(group)]
        yield _real_sizes(factors)
        product, size = _product(factors), ix.size_of(source, at)
        yield (
            ix.equal(product, size),
            f"its sizes' product to equal {describe(source, at)}",
            [product, size],
        )


def _reshape(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    source, shape = op.operands
    before, after = ir.ShapedType(source.type), ir.ShapedType(op.result.type)
    if before.has_rank and after.has_rank:
        sizes = (emit("tensor.extract", shape, ix.value(at)) for at in range(after.rank))
        factors = [
            each
            if isinstance(each.type, ir.IndexType)
            else emit("arith.index_cast", each, to=ir.IndexType.get())
            for each in sizes
        ]
        yield _real_sizes(factors)
        wanted = _product(factors)
        count = _product(ix.size_of(source, at) for at in range(before.rank))
        wording = (
            f"as many elements as the tensor with {describe(source, 0)} has"
            if before.rank
            else "one element"
        )
        yield ix.equal(wanted, count), wording, [wanted, count]


def _real_sizes(sizes: Sequence[Index]) -> Requirement:
    """Others could have the right product too, once it wraps around."""
    fits = product_fits(1, ix.values([ix.maximum(size, 1) for size in sizes]))
    return fits, "sizes that are neither negative nor too large", []


def _product(factors: Iterable[Index]) -> Value:
    return ix.value(functools.reduce(ix.mul, factors, 1))


def _blocking(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    encoding, source = encoding_of(op.result.type), op.operands[0]
    for axis in encoding.axes or () if encoding else ():
        if axis.within_block:
            size = ix.size_of(source, axis.dimension)
            wording = f"the block size to divide {describe(source, axis.dimension)}"
            yield ix.equal(ix.rem(size, axis.block), 0), wording, [ix.value(axis.block), size]


def _insertion(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    """Into a sparse tensor. hazards.py guards the dense ones, after the schedule."""
    _, tensor, *indices = op.operands
    for at, index in enumerate(indices if encoding_of(tensor.type) else ()):
        size = ix.size_of(tensor, at)
        yield ix.less(index, size), f"its index below {describe(tensor, at)}", [index, size]


def _dimension(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    shaped, at = ir.ShapedType(op.operands[0].type), op.operands[1]
    if shaped.has_rank and ix.known(at) not in range(shaped.rank):
        yield ix.less(at, shaped.rank), "a dimension below the rank", ix.values([at, shaped.rank])


def _padding(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    for amount in list(op.operands)[1:]:
        yield ix.less(amount, 2**62), "a padding that is not negative", []


def _parallel_steps(op: ir.Operation, describe: Describe) -> Iterator[Requirement]:
    """hazards.py guards those of `scf.for`, after the schedule."""
    for step in op.opview.step if op.name == "scf.parallel" else op.opview.dynamicStep:  # type: ignore[attr-defined]
        if (ix.known(step) or 0) <= 0:
            yield ix.less(ix.sub(step, 1), 2**63 - 1), "a positive step", []


_REQUIREMENTS = {
    "tensor.insert": _insertion,
    "tensor.dim": _dimension,
    "memref.dim": _dimension,
    "tensor.pad": _padding,
    "scf.forall": _parallel_steps,
    "scf.parallel": _parallel_steps,
    "tensor.extract_slice": _slice,
    "tensor.insert_slice": _slice,
    "tensor.parallel_insert_slice": _slice,
    "memref.subview": _slice,
    "tensor.expand_shape": _expansion,
    "memref.expand_shape": _expansion,
    "tensor.reshape": _reshape,
    "sparse_tensor.convert": _blocking,
}
