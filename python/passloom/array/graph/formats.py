"""The encodings of results and intermediates."""

import graphlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding
from passloom_plugin.formats.named import in_order, levels_named, nested_levels

NARROW, WIDE = 32, 64
"""The index widths, as in SciPy."""

DENSE_SLACK = 8
"""A dense level is much quicker to index than a sparse one, and may take this much more room."""
_SMALL = 2**16

_Name = TypeVar("_Name")


def width_for(*counts: int) -> int:
    """SciPy's indices are signed."""
    return NARROW if max(counts, default=0) < 2 ** (NARROW - 1) else WIDE


def named_encoding(name: object, rank: int, width: int, is_sorted: bool = True) -> Encoding:
    if isinstance(name, Encoding):
        return Encoding(name.levels, width, width)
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


def has_room_for(size: int, entries: float) -> bool:
    """Whether a dense level of that size costs about as much as the entries."""
    return size <= _SMALL + DENSE_SLACK * entries


def layout(shape: Sequence[int], sparse_axes: Sequence[int], has_dense_top: bool) -> Encoding:
    """Like CSR or CSF along `sparse_axes`. Each entry then holds all of the other axes."""
    rest = [axis for axis in range(len(shape)) if axis not in sparse_axes]
    are_dense = [has_dense_top and len(sparse_axes) > 1, *[False] * (len(sparse_axes) - 1)]
    levels = nested_levels(map(Axis, [*sparse_axes, *rest]), [*are_dense, *[True] * len(rest)])
    return Encoding(levels, width_for(*shape), width_for(*shape))


def renamed(encoding: Encoding, axes: Sequence[int]) -> Encoding:
    """The same buffers, where dimension n has become `axes[n]`."""
    levels = (
        replace(level, axis=replace(axis, dimension=axes[axis.dimension]))
        for level, axis in zip(encoding.levels, encoding.axes or (), strict=True)
    )
    return replace(encoding, levels=tuple(levels))


def agreeing_order(orders: Sequence[Sequence[_Name]]) -> list[_Name]:
    """An order of all the names that agrees with each of the `orders`, if there is one."""
    sorter: graphlib.TopologicalSorter[_Name] = graphlib.TopologicalSorter()
    for order in orders:
        for count, name in enumerate(order):
            sorter.add(name, *order[:count])
    try:
        return list(sorter.static_order())
    except graphlib.CycleError:
        return list(dict.fromkeys(itertools.chain(*orders)))
