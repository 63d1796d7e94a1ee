"""The shapes and patterns that a proof goes through, and the words for what they cover."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from passloom.check.defaults import Bounds
from passloom.check.inputs.sizes import EqualSizes, assign, shape_of, size_groups
from passloom.check.prove import patterns
from passloom.check.prove.overlaps import Starts, overlaps
from passloom.check.prove.patterns import Pattern
from passloom.check.survey import Traits
from passloom.check.values import Placed, SparseValue, Value
from passloom.runtime.signature import Parameter, Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.guards.sizes import Size

Shapes = tuple[tuple[int, ...], ...]
Choices = dict[EqualSizes, list[int]]

_ADVICE = "give it inputs whose shapes and patterns to cover, or allow more cases"
_LETTERS = "mnpqrstuvwabcdefghijklo"


class Case(NamedTuple):
    """All of an input but its values."""

    shapes: Shapes
    patterns: dict[int, Pattern]
    """By the numbers of the sparse arguments."""
    starts: Starts
    given: Sequence[Value] = ()


@dataclass(frozen=True)
class Plan:
    groups: Sequence[Iterator[Case]]
    """Each is of one choice of shapes. The smallest come first."""
    headline: str
    details: Sequence[str] = ()
    is_given: bool = False


def name_of(parameter: Parameter) -> str:
    return parameter.name or f"argument {parameter.number}"


def spelled(shape: Sequence[object]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape))


def listed(words: Sequence[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if words[1:] else words)


def given_plan(inputs: Sequence[Sequence[Value]]) -> Plan:
    def case(arguments: Sequence[Value]) -> Case:
        sparse = ((n, each) for n, each in enumerate(arguments) if isinstance(each, SparseValue))
        entries = {n: tuple(map(tuple, each.coordinates.tolist())) for n, each in sparse}
        starts = {n: each.start for n, each in enumerate(arguments) if isinstance(each, Placed)}
        return Case(tuple(each.shape for each in arguments), entries, starts, arguments)

    what = "shapes and patterns" if case(inputs[0]).patterns else "shapes"
    which = "given input" if len(inputs) == 1 else f"{len(inputs)} given inputs"
    return Plan(
        [iter([case(each)]) for each in inputs], f"the {what} of the {which}", is_given=True
    )


def full_plan(signature: Signature, bounds: Bounds, traits: Traits) -> Plan:
    """A sparse tensor has no size of 0."""
    wanted = range(int(traits.has_sparse), bounds.size + 1)
    choices = {
        group: sorted({group.near(size) for size in wanted})
        for group in size_groups(signature)
        if any(each.dimension is not None for each in group.members)
    }
    all_shapes = _all_shapes(signature, choices, bounds.cases)
    details = [_sizes(signature, choices)] if choices else []
    encodings = {p.number: p.type.encoding for p in signature.parameters if p.type.encoding}

    def tensors(shapes: Shapes) -> patterns.Tensors:
        return [(shapes[number], encoding) for number, encoding in encodings.items()]

    def cases(shapes: Shapes, most: int) -> Iterator[Case]:
        for each in patterns.patterns(tensors(shapes), most):
            entries = dict(zip(encodings, each, strict=True))
            yield from (Case(shapes, entries, starts) for starts in placings[shapes])

    places = [patterns.place_count(tensors(each)) for each in all_shapes]
    placings = {each: [*overlaps(signature, traits.may_overlap, each)] for each in all_shapes}
    arrangements = patterns.arrangement_count([*encodings.values()])
    mosts = _share(places, [len(each) * arrangements for each in placings.values()], bounds.cases)
    largest = listed([*dict.fromkeys(spelled(all_shapes[-1][each]) for each in encodings)])
    reach = f"{'up to' if choices else 'of'} {largest}"
    if not encodings:
        headline = f"dynamic sizes up to {max(map(max, choices.values()))}" if choices else ""
    elif mosts == places:
        headline = f"every pattern {reach}"
    else:
        headline = f"patterns {reach}"
        has_blocks = any(each.levels[-1].is_full for each in encodings.values())
        details.append(_which_patterns(places, mosts, "dense blocks" if has_blocks else "entries"))
    return Plan(
        list(map(cases, all_shapes, mosts)), headline, [*details, *_arrangements(signature)]
    )


def _all_shapes(signature: Signature, choices: Choices, limit: int) -> list[Shapes]:
    if math.prod(map(len, choices.values())) > limit:
        raise PassloomError(f"its arguments have over {limit} shapes: {_ADVICE}")
    every = (assign([*choices], [*sizes]) for sizes in itertools.product(*choices.values()))
    numbers = range(len(signature.parameters))
    found = [tuple(shape_of(signature, number, sizes) for number in numbers) for sizes in every]
    return sorted(found, key=lambda shapes: sum(map(math.prod, shapes)))


def _share(places: Sequence[int], weights: Sequence[int], budget: int) -> list[int]:
    """How many places each shape's patterns may fill. All get the same limit on their number.

    A shape's weight is the number of cases that one pattern makes.
    """
    for limit in (1 << power for power in reversed(range(budget.bit_length() + 1))):
        mosts = [patterns.most_entries(each, limit) for each in places]
        counts = map(patterns.pattern_count, places, mosts)
        if sum(map(operator.mul, counts, weights)) <= budget:
            if all(most >= min(count, 2) for count, most in zip(places, mosts, strict=True)):
                return mosts
            break
    raise PassloomError(f"its arguments have too many patterns or overlaps: {_ADVICE}")


def _which_patterns(places: Sequence[int], mosts: Sequence[int], units: str) -> str:
    cut = [(count, most) for count, most in zip(places, mosts, strict=True) if most < count]
    most = min(most for _, most in cut)
    complete = max((each for each in places if each < min(cut)[0]), default=0)
    if complete <= most:
        return f"only those with up to {most} {units} in all"
    room = f"the arguments have room for up to {complete} {units}"
    return f"every pattern where {room}; else those with up to {most}"


def _sizes(signature: Signature, choices: Choices) -> str:
    names: dict[Size, Any] = {}
    by_range: dict[str, list[str]] = {}
    letters = iter(_LETTERS)
    for group, sizes in choices.items():
        name = next(letters) if sizes[1:] else str(sizes[0])
        names |= dict.fromkeys(group.members, name)
        if sizes[1:]:
            steps = f" in steps of {group.block}" if group.block > 1 else ""
            by_range.setdefault(f"from {sizes[0]} to {sizes[-1]}{steps}", []).append(name)
    shapes = [
        f"{spelled(shape_of(signature, each.number, names))} for {name_of(each)}"
        for each in signature.parameters
        if None in (each.type.shape or ())
    ]
    ranges = (f", with {listed(group)} {span}" for span, group in by_range.items())
    return f"the shape is {listed(shapes)}{''.join(ranges)}"


def _arrangements(signature: Signature) -> Iterator[str]:
    for each in signature.parameters:
        if each.type.encoding and patterns.is_unordered(each.type.encoding):
            yield f"the entries of {name_of(each)} come in rising or in falling order"
        if each.type.encoding and patterns.has_repeats(each.type.encoding):
            yield f"the entries of {name_of(each)} are all stored once, or all twice"
