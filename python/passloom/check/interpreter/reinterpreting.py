"""Numbers and vectors as little-endian bytes, for the ops that read one type as another."""

import math
from typing import Any

from passloom.check.interpreter.arrays import array_of
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.types import Type, Vector


def size_in_bytes(of: Type) -> int:
    if isinstance(of, Vector):
        return math.prod(of.sizes()) * size_in_bytes(of.element)
    if of.width % 8:
        raise NotCoveredError(f"{of} is not made of whole bytes")
    return int(of.width // 8)


def to_bytes(of: Type, values: Any) -> list[Any]:
    """Bytes, of which any may be poison."""
    data: list[Any] = []
    for value in values:
        if type(value) is Poison:
            data += [value] * size_in_bytes(of)
        elif isinstance(of, Vector):
            data += to_bytes(of.element, value.flat)
        else:
            data += of.to_bits(value).to_bytes(size_in_bytes(of), "little")
    return data


def from_bytes(of: Type, data: list[Any]) -> list[Any]:
    size = size_in_bytes(of)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    if isinstance(of, Vector):
        return [array_of(of.sizes(), from_bytes(of.element, chunk)) for chunk in chunks]
    return [_number(of, chunk) for chunk in chunks]


def _number(of: Type, data: list[Any]) -> Any:
    if Poison in map(type, data):
        return next(byte for byte in data if type(byte) is Poison)
    return of.from_bits(sum(byte << 8 * at for at, byte in enumerate(data)))
