"""Casts values to fewer bits, where that changes none of them."""

import itertools

import numpy as np

from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import NARROW_TYPES, Encoding

_PIECE = 1 << 15  # It stays in the cache.


def narrowed(values: Array, encoding: Encoding) -> Array:
    """The values as `encoding` stores them."""
    if encoding.narrow is None:
        return values
    if not fits(values, encoding.narrow):
        raise PassloomError(f"its values do not all fit {encoding.narrow}, as the format needs")
    return values.real.astype(NARROW_TYPES[encoding.narrow])


def narrowest(values: Array) -> str | None:
    """The first of `NARROW_TYPES` that holds them all, if that is narrower than they are."""
    kinds = {"f": "fi", "i": "i"}.get(values.dtype.kind, "")
    names = (name for name in NARROW_TYPES if name[0] in kinds)
    shorter = (name for name in names if int(name[1:]) < 8 * values.itemsize)
    return next((name for name in shorter if fits(values, name)), None)


def fits(values: Array, narrow: str) -> bool:
    """Whether each value comes back bit for bit, the sign of a zero included."""
    edges = itertools.pairwise([0, *range(64, len(values), _PIECE), len(values)])
    pieces = (values[start:stop] for start, stop in edges)
    with np.errstate(all="ignore"):
        return all(
            piece.real.astype(NARROW_TYPES[narrow]).astype(piece.dtype).tobytes() == piece.tobytes()
            for piece in pieces
        )
