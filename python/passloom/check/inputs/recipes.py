"""The inputs that a function is tried on, simplest first, so that a failure is easy to read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from passloom.check.inputs.numbers import Numbers, draw
from passloom.check.inputs.patterns import Sparsity, places
from passloom.check.inputs.sizes import (
    EqualSizes,
    Sizes,
    all_equal,
    assign,
    dense_elements,
    shape_of,
    size_groups,
)
from passloom.check.survey import Traits
from passloom.check.values import SparseValue, Value
from passloom.runtime.signature import Parameter, Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.guards.sizes import Size

_DISTINCT_SIZES = (5, 4, 3, 6, 2)
_ROOMY = 13
_LONG = 71  # Enough for an unrolled vector loop and its remainder.
_MOST_ELEMENTS = 1 << 24
_MOST_ELEMENTS_BY_CHOICE = 1 << 16
_ROUNDS_FOR_SCALARS = 40
_USUAL_COUNT, _LARGEST_COUNT = 12, 256


@dataclass(frozen=True)
class Input:
    name: str
    arguments: tuple[Value, ...]
    is_given: bool = False
    is_extreme: bool = False


@dataclass(frozen=True)
class Recipe:
    name: str
    sizes: Sizes
    pattern: Sparsity = Sparsity.HALF
    numbers: Numbers = Numbers.SMALL
    odd: tuple[int, Sparsity] | None = None
    """The number of a parameter, and the other pattern that it gets."""


def generate(signature: Signature, traits: Traits, seed: int) -> Iterator[Iterator[Input]]:
    """For each kind of input, ever more cautious attempts. Use the first that is defined."""
    groups = size_groups(signature)
    equal = all_equal(groups, signature)
    if dense_elements(signature, equal) > _MOST_ELEMENTS:
        raise PassloomError("its arguments are too large to make up")
    for number, recipe in enumerate(_recipes(signature, traits, groups)):
        maker = InputMaker(signature, traits, np.random.default_rng([seed, number]))
        yield map(maker.make, _attempts(recipe, equal))


def usual_sizes(groups: list[EqualSizes]) -> Sizes:
    return assign(groups, [_DISTINCT_SIZES[at % len(_DISTINCT_SIZES)] for at in range(len(groups))])


def _attempts(recipe: Recipe, equal: Sizes) -> Iterator[Recipe]:
    yield recipe
    if recipe.sizes != equal:
        yield replace(recipe, sizes=equal)
    yield replace(recipe, sizes=equal, numbers=Numbers.TAME)


def _recipes(signature: Signature, traits: Traits, groups: list[EqualSizes]) -> Iterator[Recipe]:
    sizes = usual_sizes(groups)
    sparse = [each for each in signature.parameters if each.type.encoding]
    if all(each.type.shape is None for each in signature.parameters):
        rounds = _ROUNDS_FOR_SCALARS if signature.parameters else 0
        yield Recipe("small numbers", sizes)
        yield from [Recipe("small numbers", sizes)] * (rounds // 4)
        yield from [Recipe("fractions", sizes, numbers=Numbers.FRACTIONS)] * (rounds // 10)
        yield from [Recipe("extreme values", sizes, numbers=Numbers.EXTREME)] * rounds
        if len(signature.parameters) > 1:
            yield Recipe("equal numbers", sizes, numbers=Numbers.EQUAL)
            yield from [Recipe("numbers from 1 to 3", sizes, numbers=Numbers.TAME)] * (rounds // 8)
        return
    yield Recipe("one entry", sizes, Sparsity.ONE_ENTRY)
    yield Recipe("empty", sizes, Sparsity.EMPTY)
    yield Recipe("empty rows", sizes, Sparsity.EMPTY_ROWS)
    yield Recipe("random", sizes)
    yield Recipe("stored zeros", sizes, numbers=Numbers.WITH_ZEROS)
    yield Recipe("full", sizes, Sparsity.FULL)
    for parameter in sparse if len(sparse) > 1 else ():
        yield Recipe(
            f"{parameter.name or parameter} empty", sizes, odd=(parameter.number, Sparsity.EMPTY)
        )
    yield Recipe("fractions", usual_sizes(groups[::-1]), numbers=Numbers.FRACTIONS)
    yield Recipe("extreme values", sizes, numbers=Numbers.EXTREME)
    free = [group for group in groups if group.fixed is None]
    if free:
        yield Recipe("sizes of 1", assign(groups, [1] * len(groups)), Sparsity.FULL)
    if free and not traits.has_sparse:  # Upstream has no sparse tensors without elements.
        yield Recipe("sizes of 0", assign(groups, [0] * len(groups)))
    for group in free:
        is_square = len({size.parameter for size in group.members}) < len(group.members)
        long = _stretched(groups, group, _LONG // 4 if is_square else _LONG)
        yield Recipe("a long dimension", long, Sparsity.FULL)
    yield from _at_index_limits(signature, traits, groups, sizes)
    if sparse and free:  # Searches leap here, and a row gets its entries out of order.
        roomy = assign(groups, [_ROOMY + number % 3 for number in range(len(groups))])
        yield Recipe("scattered entries", roomy, Sparsity.THIN)
        for each in sparse if len(sparse) > 1 else ():
            yield Recipe(f"{each.name or each} scattered", roomy, odd=(each.number, Sparsity.THIN))


def _at_index_limits(
    signature: Signature, traits: Traits, groups: list[EqualSizes], sizes: Sizes
) -> Iterator[Recipe]:
    encodings = [each.type.encoding for each in signature.parameters if each.type.encoding]
    if any(each.coordinate_width for each in encodings):
        yield Recipe("the first and last coordinates", sizes, Sparsity.CORNERS)
    for group in groups:
        bits = group.narrowest_coordinate
        if bits and group.fixed is None and (bits <= 16 or not traits.makes_arrays):
            wide = _stretched(groups, group, 2**bits, others=1)
            if dense_elements(signature, wide) <= _MOST_ELEMENTS_BY_CHOICE:
                yield Recipe(f"coordinates at the limit of {bits} bits", wide, Sparsity.CORNERS)
    if groups and any(each.position_width == 8 for each in encodings):
        rank = min(
            len(each.type.shape or ()) for each in signature.parameters if each.type.encoding
        )
        roomy = assign(groups, [math.ceil(256 ** (1 / rank))] * len(groups))
        if dense_elements(signature, roomy) <= _MOST_ELEMENTS_BY_CHOICE:
            yield Recipe("positions at the limit of 8 bits", roomy, Sparsity.FULL)


def _stretched(groups: list[EqualSizes], long: EqualSizes, size: int, others: int = 2) -> Sizes:
    return assign(groups, [size if group is long else others for group in groups])


@dataclass(frozen=True)
class InputMaker:
    signature: Signature
    traits: Traits
    random: np.random.Generator

    def make(self, recipe: Recipe) -> Input:
        arguments = (self.argument(each, recipe) for each in self.signature.parameters)
        return Input(recipe.name, tuple(arguments), is_extreme=recipe.numbers is Numbers.EXTREME)

    def argument(self, parameter: Parameter, recipe: Recipe) -> Value:
        return (self._scalar if parameter.type.shape is None else self._array)(parameter, recipe)

    def _scalar(self, parameter: Parameter, recipe: Recipe) -> Value:
        declared, number = parameter.type, recipe.sizes.get(Size(parameter.number, None))
        if number is None and declared.spelling == "index" and not self.traits.only_calculates:
            number = self._count_or_position(recipe)
        if number is None:
            number = draw(recipe.numbers, 1, declared, self.traits, self.random)[0]
        scalar: np.generic = declared.dtype.type(number)
        return scalar

    def _count_or_position(self, recipe: Recipe) -> int:
        """A huge or negative one would be no use."""
        signature = self.signature
        shapes = (shape_of(signature, each.number, recipe.sizes) for each in signature.parameters)
        most = min((size for shape in shapes for size in shape), default=None)
        if recipe.numbers in (Numbers.TAME, Numbers.EQUAL):
            return 1 if most is None or most > 1 else 0
        bounds = [each for each in self.traits.integers if 0 < each <= _LARGEST_COUNT]
        if most is None and bounds and recipe.numbers is Numbers.EXTREME:
            return int(self.random.choice(bounds) + self.random.integers(-1, 2))
        return int(self.random.integers(_USUAL_COUNT if most is None else max(most, 1)))

    def _array(self, parameter: Parameter, recipe: Recipe) -> Value:
        traits, random = self.traits, self.random
        declared, shape = parameter.type, shape_of(self.signature, parameter.number, recipe.sizes)
        odd = recipe.odd
        pattern = odd[1] if odd and odd[0] == parameter.number else recipe.pattern
        # Zeros in a dense operand would hide what happens to the entries of a sparse one.
        is_beside_sparse = any(each.type.encoding for each in self.signature.parameters)
        is_thinned = pattern in (Sparsity.EMPTY, Sparsity.ONE_ENTRY, Sparsity.EMPTY_ROWS)
        is_full = is_beside_sparse or not is_thinned or not shape or recipe.numbers is Numbers.TAME
        if declared.encoding is None and is_full:
            return draw(recipe.numbers, math.prod(shape), declared, traits, random).reshape(shape)
        at = places(pattern, shape, declared.encoding, random)
        values = draw(recipe.numbers, len(at), declared, traits, random)
        entries = SparseValue(shape, at, values)
        return entries if declared.encoding else entries.toarray()
