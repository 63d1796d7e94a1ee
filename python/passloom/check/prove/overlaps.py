"""Lists the ways in which two memref arguments of a function can share memory."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from passloom.check.aliasing import Overlap
from passloom.check.inputs.overlaps import places_in_buffer
from passloom.runtime.signature import Signature

Starts = dict[int, int]
"""For the arguments that share one memory, the element at which the buffer of each begins."""


def overlaps(
    signature: Signature, allowed: Sequence[Overlap], shapes: Sequence[tuple[int, ...]]
) -> Iterator[Starts]:
    """First none, and then each pair at every distance at which it may have a common element."""
    yield {}
    for *pair, only_as_one in allowed:
        first, second = (places_in_buffer(signature.parameters[n].type, shapes[n]) for n in pair)
        if first.size and second.size:
            every = range(first.min() - second.max(), first.max() - second.min() + 1)
            for shift in [0] * np.array_equal(first, second) if only_as_one else every:
                yield dict(zip(pair, (max(-shift, 0), max(shift, 0)), strict=True))


def described(signature: Signature, allowed: Sequence[Overlap], names: Sequence[str]) -> str | None:
    pair_count = math.comb(sum(each.type.is_buffer for each in signature.parameters), 2)
    if not allowed:
        return "its memrefs do not overlap" if pair_count else None
    clauses = [
        f"{names[first]} and {names[second]} " + ("may be the same" if as_one else "may overlap")
        for first, second, as_one in allowed
    ]
    if allowed[1:]:
        clauses.append("but only one pair at a time")
    return ", ".join(clauses) + "; no others overlap" * (len(allowed) < pair_count)
