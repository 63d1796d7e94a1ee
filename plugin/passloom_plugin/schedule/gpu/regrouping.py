"""Reshapes the dense parallel loops of a nest. Each function replaces the loop that it is given."""

import functools
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control import branch, for_each, for_loop, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import blocks_of, clone, ops_of
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.gpu.nests import (
    Nest,
    has_effect,
    parallel_loop,
    steering,
    trips_of,
    varying_with,
)
from passloom_plugin.schedule.loops import For

Copies = dict[Value, Value]


def flattened(nest: Nest, rows: For | None) -> Nest:
    """The leading dense loops as one loop from 0, inside any one over the `rows`."""
    dense, copies = nest.dense, Copies()
    others = [each for each in dense if each != rows]
    counts = list(map(trips_of, others))
    bounds = ix.values([0, functools.reduce(ix.mul, counts, 1)])

    def element(flat: Index) -> None:
        for loop, count in zip(others[::-1], counts[::-1], strict=True):
            number = flat if loop == others[0] else ix.rem(flat, count)
            copies[loop.counter] = _counter_at(loop, number)
            flat = flat if loop == others[0] else ix.div(flat, count)
        for loop in dense:
            for op in ops_of(loop.body)[:-1]:
                if loop == dense[-1] or not has_effect(op):
                    clone(op, copies)

    def row(counter: Value) -> None:
        assert rows is not None
        copies[rows.counter] = counter
        parallel_loop(bounds[1], element, bounds[0]) if others else element(0)

    with ir.InsertionPoint(nest.root.op):
        start, stop = (rows.start, rows.stop) if rows else bounds
        root = parallel_loop(stop, row if rows else element, start)
    nest.root.op.erase()
    return Nest.of(root.op)


def jam(columns: For, most: int, outside: ir.InsertionPoint) -> None:
    """Runs several columns in each iteration of a loop from 0, so that one walk serves them all.

    The columns of one iteration lie far apart, so that neighbouring lanes read neighbours.
    """
    if any(has_effect(op) and len(op.results) for op in ops_of(columns.body)):
        return
    with outside:
        count = trips_of(columns)
        together = max(min(most, count), 1) if isinstance(count, int) else most
        stride = ix.value(ix.ceil_div(count, together))
    varying = varying_with(columns)

    def iteration(first: Value) -> None:
        wanted = [ix.add(first, ix.mul(stride, number)) for number in range(together)]
        # One past the end repeats this lane's first, as another lane's would be read in a race.
        safe = [first, *(ix.select(ix.less(n, count), n, first) for n in wanted[1:])]
        each = [{columns.counter: ix.value(column)} for column in safe]
        for op in ops_of(columns.body)[:-1]:
            if has_effect(op):
                for column, copies in zip(wanted, each, strict=True):
                    when(ix.less(column, count), functools.partial(clone, op, copies))
            else:
                _jam_op(op, each, varying)

    with ir.InsertionPoint(columns.op):
        for_each(columns.start, stride, iteration, facts.parallel())
    columns.op.erase()


def _jam_op(op: ir.Operation, each: list[Copies], varying: set[Value]) -> None:
    def in_all(values: Sequence[Value]) -> Values:
        return [copies.get(value, value) for copies in each for value in values]

    def assign(values: Sequence[Value], for_all: Values) -> None:
        for number, copies in enumerate(each):
            copies.update(zip(values, for_all[number * len(values) :], strict=False))

    def run(block: ir.Block) -> Values:
        *ops, terminator = ops_of(block)
        for nested in ops:
            _jam_op(nested, each, varying)
        return in_all(list(terminator.operands))

    def iteration(counter: Value, carried: Values) -> Values:
        assign([For(op).counter], [counter] * len(each))
        assign(list(For(op).body.arguments)[1:], carried)
        return run(For(op).body)

    results: Values = list(op.results)
    if varying.isdisjoint(results):
        assign(results, list(clone(op, each[0]).results) * len(each))
    elif op.name not in ("scf.for", "scf.if") or not varying.isdisjoint(steering(op)):
        for copies in each:
            clone(op, copies)
    elif op.name == "scf.if":
        ways = (functools.partial(run, block) for block in blocks_of(op))
        types = [result.type for result in results] * len(each)
        assign(results, branch(in_all(steering(op))[0], types, *ways))
    else:
        start, stop, step = in_all(steering(op))[:3]
        initial, known = in_all(For(op).initial), facts.facts_of(op)
        assign(results, for_loop(start, stop, initial, iteration, step=step, attributes=known))


def _counter_at(loop: For, number: Index) -> Value:
    start = 0 if ix.known(loop.start) == 0 else loop.start
    return ix.value(ix.add(start, ix.mul(number, loop.step or 1)))
