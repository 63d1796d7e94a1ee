"""Turns the words of a `passloom-run` command line into a kernel's arguments."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from passloom.runtime.arrays import Array, DType
from passloom.runtime.files import load
from passloom.runtime.signature import Parameter, Signature, Size
from passloom_plugin.core.errors import PassloomError

_GENERATOR = re.compile(r"(ones|zeros|random)(?::(\d+(?:x\d+)*))?")
_FREE_SIZE = 8
_RANDOM_ENTRIES_PER_ROW = 8

Number = bool | int | float | complex


def read_arguments(signature: Signature, words: Sequence[str]) -> list[Any]:
    """Files and numbers come first: they give the generated arguments their sizes."""
    signature.check_count(len(words))
    parameters = signature.parameters
    values: dict[int, Any] = {}
    sizes: dict[Size, int] = {}
    for number, (parameter, word) in enumerate(zip(parameters, words, strict=True)):
        shape: Sequence[int | None] = parameter.type.shape or ()
        if match := _GENERATOR.fullmatch(word):
            shape = [int(size) for size in match[2].split("x")] if match[2] else shape
            if len(shape) != len(parameter.type.shape or ()):
                raise PassloomError(f"{parameter}: '{word}' does not fit {parameter.type}")
        elif _number(word) is None:
            values[number] = _from_file(parameter, word)
            shape = values[number].shape
        elif parameter.type.shape is None:
            values[number] = _number(word)
            if isinstance(values[number], int):
                sizes[Size(number, None)] = values[number]
        sizes |= {Size(number, at): size for at, size in enumerate(shape) if size is not None}

    random = np.random.default_rng(0)
    for number, (parameter, word) in enumerate(zip(parameters, words, strict=True)):
        if number not in values:
            rank = len(parameter.type.shape or ())
            known = tuple(_size(Size(number, at), signature, sizes) for at in range(rank))
            try:
                values[number] = _generate(parameter, word.partition(":")[0], known, random)
            except (ValueError, OverflowError) as error:
                raise PassloomError(f"{parameter}: cannot generate '{word}': {error}") from None
    return [values[number] for number in range(len(words))]


def _number(word: str) -> Number | None:
    if word in ("true", "false"):
        return word == "true"
    for kind in (int, float, complex):
        try:
            return kind(word)
        except ValueError:
            continue
    return None


def _from_file(parameter: Parameter, path: str) -> Any:
    try:
        data: Any = load(path)
    except PassloomError as error:
        raise PassloomError(f"{parameter}: {error}") from None
    wanted = parameter.type
    if len(wanted.shape or ()) == 1 and data.ndim == 2 and 1 in data.shape:
        data = data.reshape(-1)  # Matrix Market stores a vector as a matrix.
    if not path.endswith((".npy", ".npz")):
        # Text has no precision of its own, and a pattern's ones may as well be integers.
        entries = data.data if scipy.sparse.issparse(data) else data
        is_whole = entries.dtype.kind == "f" and np.all((entries % 1 == 0) & (abs(entries) < 2**63))
        if wanted.dtype.kind in "fc" and np.can_cast(data.dtype, wanted.dtype, "same_kind"):
            data = _with_dtype(data, wanted.dtype)
        elif is_whole:
            data = data.astype(np.int64)
    if wanted.is_buffer:
        data = parameter.convert_number(data.toarray() if scipy.sparse.issparse(data) else data)
    return np.ascontiguousarray(data) if isinstance(data, np.ndarray) and data.ndim else data


def _with_dtype(data: Any, dtype: DType) -> Any:
    is_beyond_scipy = dtype == np.float16 and scipy.sparse.issparse(data)
    return (data.toarray() if is_beyond_scipy else data).astype(dtype)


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
    parameter: Parameter, word: str, shape: tuple[int, ...], random: np.random.Generator
) -> Any:
    dtype = parameter.type.dtype

    def draw(size: tuple[int, ...]) -> Array:
        if dtype.kind in "biu":
            return np.asarray(random.integers(0, 2 if dtype.kind == "b" else 10, size), dtype)
        imaginary = 1j * random.random(size) if dtype.kind == "c" else 0
        return np.asarray(random.random(size) + imaginary, dtype)

    if parameter.type.encoding is not None and word in ("zeros", "random"):
        count = 0 if word == "zeros" or 0 in shape else _RANDOM_ENTRIES_PER_ROW * shape[0]
        coordinates = tuple(random.integers(0, max(size, 1), count) for size in shape)
        entries = draw((count,)).astype(np.float32 if dtype == np.float16 else dtype)
        return _with_dtype(scipy.sparse.coo_array((entries, coordinates), shape=shape), dtype)
    if word == "random":
        return draw(shape)
    fill = {"ones": 1, "zeros": 0}.get(word, _number(word))
    return np.full(shape, parameter.convert_number(fill))
