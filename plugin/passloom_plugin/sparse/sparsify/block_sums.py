"""Sums a row of small dense blocks in a vector, with one lane for each element of a block.

No block then waits for the one before it, and the result is stored once.
"""

from collections.abc import Callable, Iterator

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, elements_of, emit
from passloom_plugin.dialects import combiners
from passloom_plugin.formats.axes import Coordinates
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point

_MOST_LANES = 16


def sums_blocks(nest: LoopNest, point: Point) -> bool:
    """Whether what is left is a loop over blocks, then over a block's rows, then along each."""
    plan, element = nest.plan, nest.plan.kernel.output.element_type
    if len(plan.order) != point.depth + 3 or plan.for_gpu or plan.tiled or plan.kernel.equations:
        return False
    blocks, row, column = plan.order[point.depth :]
    return (
        plan.combiner is not None
        and plan.kernel.request.thread_loop is None
        and isinstance(element, ir.FloatType)
        and [plan.kernel.is_reduction(each) for each in (blocks, row, column)]
        == [True, False, True]
        and row.within_block
        and column.within_block
        and row.block * column.block <= _MOST_LANES
    )


def sum_blocks(
    nest: LoopNest, point: Point, initial: Callable[[Coordinates], Value]
) -> Iterator[tuple[Value, Coordinates]]:
    """The result's element in each row of the blocks, and its coordinates."""
    plan, combiner = nest.plan, nest.plan.combiner
    assert combiner is not None
    row, column = plan.order[-2:]
    anywhere = ir.DenseI64ArrayAttr.get([ir.ShapedType.get_dynamic_size()])

    def add(point: Point, carried: Values) -> Values:
        if point.depth < len(plan.order):
            return nest.loop(point, carried, add, {})
        at = ix.add(ix.mul(point.coordinates[row], column.block), point.coordinates[column])
        total = emit("vector.extract", carried[0], ix.value(at), static_position=anywhere)
        total = nest.compute(point, total)
        return [emit("vector.insert", total, carried[0], ix.value(at), static_position=anywhere)]

    start = combiners.identity(combiner, plan.kernel.output.element_type)
    # Between iterations, LLVM takes a vector apart unless its length is a power of two.
    lanes = ir.VectorType.get([1 << (row.block * column.block - 1).bit_length()], start.type)
    partials = elements_of(add(point, [emit("vector.broadcast", start, to=lanes)])[0])
    for number in range(row.block):
        coordinates = {**point.coordinates, row: ix.value(number)}
        own = partials[number * column.block : (number + 1) * column.block]
        yield emit(combiner, initial(coordinates), combiners.combine(combiner, own)), coordinates
