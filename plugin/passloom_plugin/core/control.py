"""Structured control flow from Python callbacks. Each builder returns the results of its op."""

import functools
from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, create, emit, integer
from passloom_plugin.core.indices import Index

Condition = Value | bool


def for_loop(
    start: Index,
    stop: Index,
    carried: Sequence[Value],
    body: Callable[[Value, Values], Sequence[Value]],
    *,
    step: Index = 1,
    attributes: Mapping[str, ir.Attribute] | None = None,
) -> Values:
    types = [value.type for value in carried]
    bounds = start, stop, step
    of = next((each.type for each in bounds if not isinstance(each, int)), ir.IndexType.get())
    operands = [*(constant(of, n) if isinstance(n, int) else n for n in bounds), *carried]
    loop = create("scf.for", operands, types, regions=1, **(attributes or {}))
    block = loop.regions[0].blocks.append(of, *types)
    counter, *arguments = block.arguments
    with ir.InsertionPoint(block):
        create("scf.yield", body(counter, list(arguments)))
    return list(loop.results)


def while_loop(
    carried: Sequence[Value],
    goes_on: Callable[[Values], Condition],
    body: Callable[[Values], Sequence[Value]],
    *,
    attributes: Mapping[str, ir.Attribute] | None = None,
) -> Values:
    types = [value.type for value in carried]
    loop = create("scf.while", carried, types, regions=2, **(attributes or {}))
    test, step = (region.blocks.append(*types) for region in loop.regions)
    with ir.InsertionPoint(test):
        create("scf.condition", [as_value(goes_on(list(test.arguments))), *test.arguments])
    with ir.InsertionPoint(step):
        create("scf.yield", body(list(step.arguments)))
    return list(loop.results)


def branch(
    condition: Condition,
    types: Sequence[ir.Type],
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]] = list,
) -> Values:
    if isinstance(condition, bool):
        return list(then() if condition else otherwise())
    op = create("scf.if", [condition], types, regions=2)
    for region, build in zip(op.regions, (then, otherwise), strict=True):
        if build is not list:
            with ir.InsertionPoint(region.blocks.append()):
                create("scf.yield", build())
    return list(op.results)


def scan_while(start: Index, stop: Index, holds: Callable[[Value], Condition]) -> Value:
    """The first index from `start` at which `holds` fails, or `stop`."""

    def goes_on(state: Values) -> Value:
        return both(ix.less(state[0], stop), lambda: holds(state[0]))

    return while_loop([ix.value(start)], goes_on, lambda state: [ix.value(ix.add(state[0], 1))])[0]


def bisect(start: Index, stop: Index, is_early: Callable[[Value], Value]) -> Value:
    """Like `scan_while`, for a test that never holds again once it has failed."""

    def halve(bounds: Values) -> Values:
        low, high = bounds
        middle = ix.value(ix.div(ix.add(low, high), 2))
        goes_up = is_early(middle)
        return [ix.select(goes_up, ix.add(middle, 1), low), ix.select(goes_up, high, middle)]

    return while_loop(ix.values([start, stop]), lambda bounds: ix.less(*bounds), halve)[0]


def greatest(start: Index, stop: Index, term: Callable[[Value], Index]) -> Value:
    """It is 0 if the range is empty."""

    def step(at: Value, most: Values) -> Values:
        return [ix.value(ix.maximum(most[0], term(at)))]

    return for_loop(start, stop, [ix.value(0)], step)[0]


def for_each(
    start: Index,
    stop: Index,
    body: Callable[[Value], object],
    attributes: Mapping[str, ir.Attribute] | None = None,
    *,
    step: Index = 1,
) -> None:
    """A loop that carries nothing."""

    def iteration(counter: Value, _: Values) -> Values:
        body(counter)
        return []

    for_loop(start, stop, [], iteration, step=step, attributes=attributes)


def for_each_element(
    buffer: Value,
    body: Callable[[Values], object],
    attributes: Mapping[str, ir.Attribute] | None = None,
) -> None:
    """A nest of loops in row-major order. `body` gets the indices."""

    def nest(outer: Values) -> None:
        if len(outer) == ir.ShapedType(buffer.type).rank:
            body(outer)
        else:
            for_each(
                0, ix.size_of(buffer, len(outer)), lambda index: nest([*outer, index]), attributes
            )

    nest([])


def when(condition: Condition, body: Callable[[], object]) -> None:
    """A branch that yields nothing."""

    def then() -> Values:
        body()
        return []

    branch(condition, [], then)


def require(condition: Condition, message: str, **attributes: ir.Attribute) -> None:
    """Ends the program unless `condition` holds."""
    if condition is not True:
        text = ir.StringAttr.get(message)
        create("cf.assert", [as_value(condition)], regions=0, msg=text, **attributes)


def both(first: Value, second: Callable[[], Condition]) -> Value:
    """Tests `second` only if `first` holds."""
    return branch(first, [first.type], lambda: [as_value(second())], lambda: [first])[0]


def as_value(condition: Condition) -> Value:
    if isinstance(condition, bool):
        return constant(integer(1), condition)
    return condition


def all_of(conditions: Sequence[Condition]) -> Condition:
    return _combine(conditions, True, "arith.andi")


def any_of(conditions: Sequence[Condition]) -> Condition:
    return _combine(conditions, False, "arith.ori")


def seldom(condition: Value) -> Value:
    """Tells LLVM to keep the registers for the code that runs when `condition` fails."""
    return emit("llvm.intr.expect", condition, as_value(False))


def negate(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    return emit("arith.xori", condition, as_value(True))


def _combine(conditions: Sequence[Condition], neutral: bool, name: str) -> Condition:
    if any(condition is (not neutral) for condition in conditions):
        return not neutral
    dynamic = [condition for condition in conditions if not isinstance(condition, bool)]
    return functools.reduce(lambda a, b: emit(name, a, b), dynamic) if dynamic else neutral
