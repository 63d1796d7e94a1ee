"""The encodings of einsum's results and intermediates."""

from dataclasses import replace

from passloom.storage.scipy_formats import CSC_LEVELS, CSR_LEVELS, coo_levels
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding, Format, Level

NARROW, WIDE = 32, 64
"""The index widths, as in SciPy."""

_MATRICES = {
    "csr": CSR_LEVELS,
    "csc": CSC_LEVELS,
    "dcsr": (Level(Format.COMPRESSED, Axis(0)), Level(Format.COMPRESSED, Axis(1))),
}
_NAMES = (*_MATRICES, "coo", "csf")


def width_for(*counts: int) -> int:
    """SciPy's indices are signed."""
    return NARROW if max(counts, default=0) < 2 ** (NARROW - 1) else WIDE


def named_encoding(name: str, rank: int, width: int, is_sorted: bool = True) -> Encoding:
    if name not in _NAMES:
        raise PassloomError(f"unknown format {name!r}: the formats are {', '.join(_NAMES)}")
    if rank == 0 or (name in _MATRICES and rank != 2):
        raise PassloomError(
            f"the result has {rank} dimension(s), so it cannot have format {name!r}"
        )
    if name == "coo":
        levels = coo_levels(rank)
    else:
        levels = _MATRICES.get(name) or nested_encoding([True] * rank, width).levels
    return Encoding((*levels[:-1], replace(levels[-1], ordered=is_sorted)), width, width)


def nested_encoding(is_compressed: list[bool], width: int) -> Encoding:
    """One dense or compressed level for each dimension, in their order."""
    formats = (Format.COMPRESSED if each else Format.DENSE for each in is_compressed)
    return Encoding(tuple(Level(each, Axis(n)) for n, each in enumerate(formats)), width, width)
