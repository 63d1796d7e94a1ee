"""Turns the words of a `passloom-run` command line into a kernel's arguments."""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from passloom.files import is_text, load
from passloom.runtime.signature import DataType, Parameter, Signature
from passloom.storage.arrays import Array, DType, Place, convert, misfit, numeric_array, subscript
from passloom.storage.scipy_formats import unchecked
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.guards.sizes import Size

_GENERATOR = re.compile(r"(ones|zeros|random)(?::(.*))?", re.I | re.S | re.ASCII)
_SHAPE = re.compile(r"[0-9]{1,18}(?:x[0-9]{1,18})*", re.I)
_FREE_SIZE = 8
_RANDOM_ENTRIES_PER_ROW = 8

Number = bool | int | float | complex


def read_arguments(signature: Signature, words: Sequence[str]) -> list[Any]:
    """Files and numbers come first: they give the generated arguments their sizes."""
    signature.check_count(len(words))
    values: dict[int, Any] = {}
    sizes: dict[Size, int] = {}
    for parameter, word in zip(signature.parameters, words, strict=True):
        number, wanted = parameter.number, parameter.type
        shape: Sequence[int | None] = wanted.shape or ()
        with _naming(parameter):
            if match := _GENERATOR.fullmatch(word):
                shape = shape if match[2] is None else _shape(word, match[2], wanted)
            elif (given := _number(word)) is None:
                values[number] = _from_file(word, wanted)
                shape = values[number].shape
            elif wanted.shape is None:
                values[number] = _from_text(numeric_array(given), wanted.dtype)[()]
        if wanted.shape is None and number in values and wanted.dtype.kind in "iu":
            sizes[Size(number, None)] = int(values[number])
        sizes |= {Size(number, at): size for at, size in enumerate(shape) if size is not None}

    random = np.random.default_rng(0)
    for parameter, word in zip(signature.parameters, words, strict=True):
        if (number := parameter.number) not in values:
            rank = len(parameter.type.shape or ())
            known = tuple(_size(Size(number, at), signature, sizes) for at in range(rank))
            with _naming(parameter):
                values[number] = _generate(word, parameter.type, known, random)
    return [values[number] for number in range(len(words))]


@contextmanager
def _naming(parameter: Parameter) -> Iterator[None]:
    try:
        yield
    except PassloomError as error:
        raise PassloomError(f"{parameter}: {error}") from None


def _shape(word: str, text: str, wanted: DataType) -> list[int]:
    if not _SHAPE.fullmatch(text):
        raise PassloomError(f"{word!r} has no shape after its colon, as random:100x32 has")
    shape = list(map(int, text.lower().split("x")))
    declared = wanted.shape or ()
    if len(shape) != len(declared) or any(
        size not in (None, given) for size, given in zip(declared, shape, strict=True)
    ):
        raise PassloomError(f"'{word}' does not fit {wanted}")
    return shape


def _number(word: str) -> Number | None:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    for kind in (int, float, complex):
        with suppress(ValueError):
            number: Number = kind(word)
            if kind is int and not -(2**63) <= number.real < 2**64:
                continue
            if np.isinf(number) and "inf" not in word.lower():
                raise PassloomError(f"{word} is too large for any type")
            return number
    if re.fullmatch(r"[+-]?[0-9.]*,[0-9,.]+", word):
        raise PassloomError(f"{word!r} is not a number: write it with a point, and no commas")
    return None


def _from_file(path: str, wanted: DataType) -> Any:
    if not (Path(path).suffix or os.sep in path or os.path.lexists(path)):
        raise PassloomError(f"{path!r} is not a file, a number, or one of ones, zeros and random")
    data = load(path)
    if wanted.shape is None and data.shape in ((1,), (1, 1)):
        data = (data.toarray() if scipy.sparse.issparse(data) else data).reshape(())
    elif len(wanted.shape or ()) == 1 and data.ndim == 2 and 1 in data.shape:
        data = data.reshape(math.prod(data.shape))  # Matrix Market stores a vector as a matrix.
    wanted.check_shape(data.shape)
    if scipy.sparse.issparse(data) and wanted.encoding is None:
        _check_memory(f"'{path}' as a dense array", math.prod(data.shape), data.dtype)
        data = data.toarray()
    if is_text(Path(path)):
        data = _from_text(data, wanted.dtype)
    elif wanted.is_buffer:
        data = convert(data, wanted.dtype)
    return np.require(data, requirements="C") if isinstance(data, np.ndarray) else data


def _from_text(data: Any, dtype: DType) -> Any:
    """Text has no type of its own: 0.1 may round to float32, and 1.0 may be an integer."""
    if isinstance(data, np.ndarray):
        return _numbers_as(data, dtype)

    def place(at: int) -> str:
        return subscript(each[at] for each in data.tocoo().coords)

    if data.format == "coo":
        data.sum_duplicates()  # Before a narrow type can overflow.
    data.data = _numbers_as(data.data, dtype, place)
    return data


def _numbers_as(numbers: Array, dtype: DType, place: Place | None = None) -> Array:
    if numbers.dtype.kind == "f" and dtype.kind in "biu":
        # From 2**53 on, the text may have had digits that the float lacks.
        is_whole = (numbers == np.trunc(numbers)) & (abs(numbers) < 2**53)
        if not is_whole.all():
            raise PassloomError(misfit(numbers, ~is_whole, dtype, place))
        numbers = numbers.astype(np.int64)
    if numbers.dtype.kind == "c" != dtype.kind:
        raise PassloomError(f"expected dtype {dtype}, got complex numbers")
    return convert(numbers, dtype, may_round=True, place=place)


def _size(size: Size, signature: Signature, known: dict[Size, int]) -> int:
    """Follows the signature's equalities to a size that is known, or else chooses one."""
    equal: list[Size | int] = [size]
    for member in equal:
        if isinstance(member, int) or member in known:
            return member if isinstance(member, int) else known[member]
        for pair in (*signature.equal_sizes, *signature.likely_equal_sizes):
            equal += [other for other in pair if member in pair and other not in equal]
    parameter = signature.parameters[size.parameter]
    print(
        f"note: nothing fixes dimension {size.dimension} of {parameter}, so it is {_FREE_SIZE}; "
        "give a shape as in random:100x32",
        file=sys.stderr,
    )
    known[size] = _FREE_SIZE
    return _FREE_SIZE


def _generate(
    word: str, wanted: DataType, shape: tuple[int, ...], random: np.random.Generator
) -> Any:
    kind, dtype = word.partition(":")[0].lower(), wanted.dtype
    what = f"'{word}' with shape {shape}"
    if min(shape, default=0) < 0:
        raise PassloomError(f"{what} has a negative size")
    if wanted.encoding is not None and kind in ("zeros", "random"):
        count = 0 if kind == "zeros" or 0 in shape else _RANDOM_ENTRIES_PER_ROW * shape[0]
        _check_memory(what, max(count * (len(shape) + 1), shape[0]), np.dtype(np.int64))
        coordinates = tuple(random.integers(0, max(size, 1), count) for size in shape)
        entries = _draw((count,), dtype, random)
        return unchecked("coo", shape, data=entries, coords=coordinates, has_canonical_format=False)
    _check_memory(what, math.prod(max(size, 1) for size in shape), dtype)
    if kind == "random":
        return _draw(shape, dtype, random)
    fill = {"ones": 1, "zeros": 0}.get(kind, _number(word))
    return np.full(shape, _numbers_as(numeric_array(fill), dtype))


def _draw(shape: tuple[int, ...], dtype: DType, random: np.random.Generator) -> Array:
    if dtype.kind in "biu":
        return np.asarray(random.integers(0, 2 if dtype.kind == "b" else 10, shape), dtype)
    imaginary = 1j * random.random(shape) if dtype.kind == "c" else 0
    return np.asarray(random.random(shape) + imaginary, dtype)


def _check_memory(what: str, count: int, dtype: DType) -> None:
    """Linux may grant more than it has, and then kill the process that fills it."""
    needed, most = count * dtype.itemsize, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > most // 2:
        raise PassloomError(
            f"{what} takes {needed / 2**30:,.1f} GiB, more than half of this machine's memory"
        )
