"""The encodings of einsum's results and intermediates."""

from dataclasses import replace

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import in_order, levels_named, nested_levels

NARROW, WIDE = 32, 64
"""The index widths, as in SciPy."""


def width_for(*counts: int) -> int:
    """SciPy's indices are signed."""
    return NARROW if max(counts, default=0) < 2 ** (NARROW - 1) else WIDE


def named_encoding(name: object, rank: int, width: int, is_sorted: bool = True) -> Encoding:
    try:
        *outer, last = levels_named(name, rank)
    except PassloomError as error:
        raise PassloomError(str(error).replace("it has", "the result has", 1)) from None
    is_free = all(each.format.bits for each in (*outer, last)) and not last.is_full
    return Encoding((*outer, replace(last, ordered=is_sorted) if is_free else last), width, width)


def nested_encoding(is_compressed: list[bool], width: int) -> Encoding:
    """One dense or compressed level for each dimension, in their order."""
    are_dense = [not each for each in is_compressed]
    return Encoding(nested_levels(in_order(len(are_dense)), are_dense), width, width)
