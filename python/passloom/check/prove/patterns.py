"""Lists the patterns that the sparse arguments of a function can have together."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from passloom.check.inputs.patterns import fitted
from passloom.check.interpreter.arrays import Point, points
from passloom.check.interpreter.storage import axes_of, level_sizes, to_dimensions
from passloom_plugin.formats.encoding import Encoding

Pattern = tuple[Point, ...]
"""The entries of one tensor."""
Tensors = Sequence[tuple[tuple[int, ...], Encoding]]


def _split(shape: tuple[int, ...], encoding: Encoding) -> tuple[Point, Point]:
    """The sizes of the levels down to the last sparse one, and of the dense levels below that."""
    sizes = level_sizes(axes_of(encoding), shape)
    depth = max((n + 1 for n, each in enumerate(encoding.levels) if not each.is_full), default=0)
    return sizes[:depth], sizes[depth:]


def place_count(tensors: Tensors) -> int:
    """A place is what a pattern has or lacks as a whole: an entry, or a dense block."""
    return sum(math.prod(sparse) for each in tensors if (sparse := _split(*each)[0]))


def most_entries(places: int, limit: int) -> int:
    """The greatest number of filled places for which there are at most `limit` patterns."""
    totals = itertools.accumulate(math.comb(places, filled) for filled in range(places + 1))
    return sum(1 for _ in itertools.takewhile(lambda total: total <= limit, totals)) - 1


def pattern_count(places: int, most: int) -> int:
    return sum(math.comb(places, filled) for filled in range(most + 1))


def patterns(tensors: Tensors, most: int) -> Iterator[list[Pattern]]:
    """Those that fill at most so many places and that the formats can hold, the emptiest first."""
    always: list[Pattern] = []
    places: list[tuple[int, Pattern]] = []
    for number, (shape, encoding) in enumerate(tensors):
        sparse, dense = _split(shape, encoding)
        blocks = [
            tuple(to_dimensions(axes_of(encoding), above + below) for below in points(dense))
            for above in points(sparse)
        ]
        always.append(() if sparse else tuple(itertools.chain(*blocks)))
        places += [(number, block) for block in blocks if sparse]
    for filled in range(most + 1):
        for chosen in itertools.combinations(places, filled):
            found = list(always)
            for number, block in chosen:
                found[number] += block
            if all(map(_fits, found, tensors)):
                yield from _arrangements(found, [encoding for _, encoding in tensors])


def _fits(pattern: Pattern, tensor: tuple[tuple[int, ...], Encoding]) -> bool:
    coordinates = np.array(pattern, np.int64).reshape(len(pattern), len(tensor[0]))
    return not pattern or len(fitted(coordinates, *tensor)) == len(pattern)


def is_unordered(encoding: Encoding) -> bool:
    return not all(each.ordered for each in encoding.levels if each.format.bits)


def has_repeats(encoding: Encoding) -> bool:
    return not encoding.levels[-1].unique


def arrangement_count(encodings: Sequence[Encoding]) -> int:
    return 1 + any(map(is_unordered, encodings)) + any(map(has_repeats, encodings))


def _arrangements(found: list[Pattern], encodings: list[Encoding]) -> Iterator[list[Pattern]]:
    pairs = list(zip(found, encodings, strict=True))
    backwards = [each[::-1] if is_unordered(of) else each for each, of in pairs]
    twice = [each * 2 if has_repeats(of) else each for each, of in pairs]
    yield found
    yield from (each for each in (backwards, twice) if each != found)
