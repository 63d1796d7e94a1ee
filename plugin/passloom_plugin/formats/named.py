"""The levels of the formats that have a name, and of those that passes choose for temporaries."""

import functools
import re
from collections.abc import Iterable, Sequence

from passloom_plugin.core import registry
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Level
from passloom_plugin.formats.levels import COMPRESSED, DENSE, MASKED, SINGLETON, LevelFormat, Sorted

Levels = tuple[Level, ...]


def nested_levels(axes: Iterable[Axis], are_dense: Iterable[bool]) -> Levels:
    """Each is dense or compressed."""
    pairs = zip(axes, are_dense, strict=True)
    return tuple(Level(DENSE if is_dense else COMPRESSED, axis) for axis, is_dense in pairs)


def listed_levels(axes: Sequence[Axis], *, is_unique: bool = True, soa: bool = True) -> Levels:
    """COO. With `soa`, each coordinate has a buffer of its own."""
    return tuple(
        Level(
            SINGLETON if n else COMPRESSED, axis, is_unique and axis == axes[-1], soa=soa and n > 0
        )
        for n, axis in enumerate(axes)
    )


def in_order(rank: int) -> list[Axis]:
    return list(map(Axis, range(rank)))


@functools.cache
def dense_levels(rank: int) -> Levels:
    return nested_levels(in_order(rank), [True] * rank)


@functools.cache
def coo_levels(rank: int) -> Levels:
    return listed_levels(in_order(rank))


def bsr_levels(rows: int, columns: int, *, has_padding: bool = False) -> Levels:
    """A side of 1 needs no level, so blocks of 1 x 1 give CSR."""
    axes = [
        Axis(n, size, inner) for inner in (False, True) for n, size in enumerate((rows, columns))
    ]
    axes = [each for each in axes if each.block > 1 or not each.within_block]
    *outer, last = nested_levels(axes, [True, False, True, True][: len(axes)])
    return (*outer, Level(MASKED, last.axis) if has_padding else last)


CSR_LEVELS = nested_levels(in_order(2), [True, False])
CSC_LEVELS = nested_levels(in_order(2)[::-1], [True, False])
_MATRICES = {"csr": CSR_LEVELS, "csc": CSC_LEVELS, "dcsr": nested_levels(in_order(2), [False] * 2)}

COMPILED_NAMES = (*_MATRICES, "coo", "csf")
"""The formats in which a kernel can build a result."""


def levels_named(format: object, rank: int) -> Levels:
    """For a name, or a level format to go below dense levels, or one such for each dimension."""
    is_list = isinstance(format, list | tuple)
    if rank == 0 or (format in (*_MATRICES, "bsr") and rank != 2):
        raise PassloomError(f"it has {rank} dimension(s), so it cannot have format {format!r}")
    if format == "coo":
        return coo_levels(rank)
    if format in COMPILED_NAMES:
        return _MATRICES.get(str(format)) or nested_levels(in_order(rank), [False] * rank)
    formats = list(map(_level_format, format if is_list else [*[DENSE] * (rank - 1), format]))  # type: ignore[call-overload]
    if not is_list and isinstance(formats[-1], Sorted):
        raise PassloomError('"sorted" orders the rows of another level, as in ("sorted", "slices")')
    if len(formats) != rank:
        raise PassloomError(f"it has {rank} dimension(s), but the format has {len(formats)}")
    return tuple(Level(each, Axis(n), ordered=each.ordered) for n, each in enumerate(formats))


def level_format_spelled(text: str) -> LevelFormat:
    """The inverse of `str`."""
    name, *parameters = re.findall(r"-?\w+", text)
    if (cls := registry.find_format(name)) is None:
        raise PassloomError(f"unknown level format '{name}': import the module that declares it")
    try:
        return cls(*map(int, parameters))  # type: ignore[no-any-return]
    except (TypeError, ValueError):
        raise PassloomError(
            f"the level format '{name}' cannot take the parameters of {text}"
        ) from None


def _level_format(given: object) -> LevelFormat:
    is_known = isinstance(given, str) and registry.find_format(given.partition("(")[0])
    found = level_format_spelled(str(given)) if is_known else given
    if isinstance(found, type) and issubclass(found, LevelFormat):
        found = found()
    if isinstance(found, LevelFormat) and not hasattr(found, "name"):
        raise PassloomError(f"the format {type(found).__name__} needs a `name=`")
    if not isinstance(found, LevelFormat) or (found.bits and found not in (DENSE, COMPRESSED)):
        others = [name for name, cls in registry.formats().items() if not (cls.bits or cls.is_full)]
        names = ", ".join([*COMPILED_NAMES, "bsr", *others])
        only = 'only passloom.tensor takes "auto"'
        raise PassloomError(f"unknown format {given!r}: the formats are {names}; {only}")
    return found
