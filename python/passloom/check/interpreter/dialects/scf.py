"""The scf dialect. Parallel loops run in order, under a watch for races."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.tensor import insert_slice
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.facts import PARALLEL, held_to
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import defined


def steps(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise UndefinedBehaviourError(f"the step {step} is not positive")
    return range(lower, upper, step)


def nest(frame: Frame, *bounds: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The indices of loops with these lower bounds, upper bounds and steps."""
    ranges = list(map(steps, *bounds))
    if not all(ranges):
        return iter(())
    frame.machine.spend_on((each[-1] - each[0]) // each.step + 1 for each in ranges)
    return itertools.product(*ranges)


def run_in_parallel(frame: Frame, op: Op, *bounds: Sequence[int]) -> list[list[Any]]:
    """What the body yields for each index of a `nest`."""
    with held_to(PARALLEL, frame, op, nest(frame, *bounds)) as points:
        return [frame.run(op.regions[0], *indices) for indices in points]


@rule("scf.for", takes_poison=True)
def for_(frame: Frame, op: Op, lower: int, upper: int, step: int, *carried: Any) -> list[Any]:
    of, state = op.operands[0].type, list(carried)
    if "unsignedCmp" in op.attributes:
        lower, upper, step = (of.to_bits(defined(each)) for each in (lower, upper, step))
    with held_to(op.attributes, frame, op, steps(lower, upper, step)) as indices:
        for index in indices:
            state = frame.run(op.regions[0], of.fit(index), *state)
    return state


@rule("scf.while", takes_poison=True)
def while_(frame: Frame, op: Op, *carried: Any) -> list[Any]:
    (before, after), state = op.regions, list(carried)
    while True:
        goes_on, *state = frame.run(before, *state)
        if not goes_on:
            return state
        state = frame.run(after, *state)


@rule("scf.if")
def if_(frame: Frame, op: Op, condition: int) -> list[Any]:
    region = op.regions[0 if condition else 1]
    return frame.run(region) if region else []


@rule("scf.index_switch")
def index_switch(frame: Frame, op: Op, index: int) -> list[Any]:
    default, *regions = op.regions
    cases = zip(op.attributes["cases"], regions, strict=True)
    return frame.run(next((region for case, region in cases if case == index), default))


@rule("scf.execute_region")
def execute_region(frame: Frame, op: Op) -> list[Any]:
    return frame.run(op.regions[0])


@rule("scf.parallel", takes_poison=True)
def parallel(frame: Frame, op: Op, *operands: Any) -> list[Any]:
    *bounds, totals = op.segments(operands)
    reducers = op.regions[0][0].ops[-1].regions
    for row in run_in_parallel(frame, op, *bounds):
        terms = zip(reducers, totals, row, strict=True)
        totals = [frame.run(reducer, total, term)[0] for reducer, total, term in terms]
    return totals


@rule("scf.reduce", takes_poison=True)
def reduce(frame: Frame, op: Op, *terms: Any) -> list[Any]:
    return list(terms)


@rule("scf.forall")
def forall(frame: Frame, op: Op, *operands: Any) -> list[Any]:
    """Each iteration sees the outputs as they were, and inserts slices into the results."""
    *dynamic, outputs = op.segments(operands)
    bounds = map(op.mixed, ("staticLowerBound", "staticUpperBound", "staticStep"), dynamic)
    body = op.regions[0][0]
    results = dict(zip(body.arguments[len(body.arguments) - len(outputs) :], outputs, strict=True))
    with held_to(PARALLEL, frame, op, nest(frame, *bounds)) as points:
        for indices in points:
            frame.run(op.regions[0], *indices, *outputs)
            for insertion in body.ops[-1].regions[0][0].ops:
                source, _, *where = (frame.values[name] for name in insertion.operands)
                target = insertion.operands[1]
                results[target] = insert_slice(frame, insertion, source, results[target], *where)
    return list(results.values())


@rule("scf.forall.in_parallel", "tensor.parallel_insert_slice")
def in_parallel(frame: Frame, op: Op, *operands: Any) -> list[Any]:
    """The loop carries these out."""
    return []
