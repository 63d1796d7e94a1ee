"""Reads `dense<...>` and `sparse<...>` attributes from their text.

The bindings give no access to sparse, complex or bf16 elements, and misread a splat of `i1`.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from passloom.check.interpreter.arrays import Array, Point, array_of, filled
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.scalars import Complex, Float, Integer
from passloom.check.interpreter.types import Type

_LITERAL = re.compile(r"\b(dense|sparse)<([^<>]*)>")
_NUMBER = re.compile(r"[-+\w.]+")


@dataclass(frozen=True)
class Literal:
    kind: str
    text: str

    @staticmethod
    def find(text: str) -> "Literal | None":
        match = _LITERAL.search(text)
        return match and Literal(match[1], match[2])

    def array(self, shape: Sequence[int], element: Type) -> Array:
        if self.kind == "sparse":
            array = filled(shape, element.zero)
            for point, value in self.entries(len(shape), element):
                array[point] = value
            return array
        numbers = _numbers(self.text, element, math.prod(shape))
        return filled(shape, numbers[0]) if len(numbers) == 1 else array_of(shape, numbers)

    def entries(self, rank: int, element: Type) -> list[tuple[Point, Any]]:
        """Those that a `sparse<...>` lists."""
        if not self.text:
            return []
        cut = self.text.index("]]") + 2 if self.text.startswith("[[") else self.text.index(",")
        indices = [int(each) for each in _NUMBER.findall(self.text[:cut])]
        indices = indices * rank if len(indices) == 1 else indices
        at = [tuple(indices[start : start + rank]) for start in range(0, len(indices), rank)]
        values = _numbers(self.text[cut:].lstrip(", "), element, len(at))
        return list(zip(at, values * len(at) if len(values) == 1 else values, strict=False))


def _numbers(text: str, element: Type, count: int) -> list[Any]:
    if not isinstance(element, Integer | Float | Complex):
        raise NotCoveredError(f"there are no constants of {element.spelling}")
    if text.startswith('"0x'):
        return list(_unpacked(bytes.fromhex(text[3:-1]), element, count))
    words = _NUMBER.findall(text)
    if isinstance(element, Complex):
        parts = [number(word, element.part) for word in words]
        return list(map(complex, parts[::2], parts[1::2]))
    return [number(word, element) for word in words]


def number(word: str, of: Integer | Float) -> Any:
    if isinstance(of, Integer):
        return of.fit(word == "true" if word.isalpha() else int(word))
    return of.from_bits(int(word, 16)) if word.startswith("0x") else of.fit(float(word))


def _unpacked(data: bytes, element: Type, count: int) -> Iterator[Any]:
    """Long lists are printed as their bytes, with eight `i1` to a byte."""
    if element.width == 1:
        return (element.fit(data[at // 8] >> at % 8) for at in range(count))
    size = -(-element.width // 8)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    return (element.from_bits(int.from_bytes(chunk, "little")) for chunk in chunks)
