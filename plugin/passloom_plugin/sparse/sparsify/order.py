"""Chooses the order of the loops from the operands' formats. No IR is involved."""

from collections.abc import Sequence

from passloom_plugin.sparse.encoding import Axis
from passloom_plugin.sparse.sparsify.kernel import UnsupportedError


def loop_order(
    level_orders: Sequence[Sequence[Axis]], loop_count: int, output: Sequence[int | None]
) -> list[Axis]:
    """The loop variables, outermost first, such that each operand is walked in storage order.

    `output` lists the loops that index the result; the others are reductions.
    """
    walked = _merge_orders(level_orders, output)
    taken = {variable.dimension for variable in walked}
    dense = [Axis(loop) for loop in range(loop_count) if loop not in taken]
    # The loop along the result's rows goes just outside the innermost reductions. There it can
    # become a register tile, which is stored once. Other dense loops are best outermost.
    tile = [variable for variable in dense if [variable.dimension] == list(output[-1:])]
    outer = [Axis(loop) for loop in output[:-1] if loop is not None and Axis(loop) in dense]
    reductions = [variable for variable in dense if variable.dimension not in output]
    split = len(walked)
    while split and walked[split - 1].dimension not in output:
        split -= 1
    return [*outer, *walked[:split], *tile, *walked[split:], *reductions]


def _merge_orders(orders: Sequence[Sequence[Axis]], output: Sequence[int | None]) -> list[Axis]:
    blocks = {(variable.dimension, variable.block) for order in orders for variable in order}
    if len(blocks) != len({dimension for dimension, _ in blocks}):
        raise UnsupportedError("its operands divide a dimension into different blocks")
    remaining = [list(order) for order in orders]
    merged: list[Axis] = []
    while any(remaining):
        heads = [order[0] for order in remaining if order]
        ready = [head for head in heads if not any(head in order[1:] for order in remaining)]
        if not ready:
            raise UnsupportedError("its operands store their dimensions in conflicting orders")
        merged.append(min(ready, key=lambda variable: variable.dimension not in output))
        remaining = [[each for each in order if each != merged[-1]] for order in remaining]
    return merged
