"""A module as plain Python objects, which are much quicker to query than the bindings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from passloom.check.interpreter.types import Type, element_of
from passloom_plugin.core.errors import Position

DYNAMIC = -(1 << 63)
"""In a list of static numbers, it stands for the next of the op's operands."""


@dataclass(eq=False, slots=True)
class Name:
    """An SSA value."""

    type: Type
    constant: Any = None
    """The attribute that gives its value, if a constant op defines it."""


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Name]
    ops: list["Op"] = field(default_factory=list)


Region = list[Block]


@dataclass(eq=False, slots=True)
class Op:
    name: str
    operands: list[Name]
    results: list[Name]
    attributes: dict[str, Any]
    regions: list[Region]
    position: Position | None
    scope: dict[str, "Op"]
    """The symbols of the nearest module around the op."""
    type: Type
    """The type of the first result."""
    successors: list[Block] = field(default_factory=list)
    step: Any = None
    """Its rule, as a `Step`."""

    @property
    def described(self) -> str:
        return f"'{self.name}' at {self.position}" if self.position else f"'{self.name}'"

    def on_elements(self) -> "Op":
        """An element-wise op as it applies to one element of each operand."""
        operands, results = (
            [Name(element_of(name.type)) for name in names]
            for names in (self.operands, self.results)
        )
        return replace(self, operands=operands, results=results, type=results[0].type)

    def as_scalar(self, name: str, of: Type, **attributes: Any) -> "Op":
        """Another op in this one's place, whose operand and result have the type `of`."""
        names = [Name(of)]
        return Op(name, names, names, attributes, [], self.position, self.scope, of)

    def segments(self, operands: Sequence[Any]) -> list[list[Any]]:
        """The operands of an op that has several lists of them."""
        return split(operands, self.attributes["operandSegmentSizes"])

    def mixed(self, attribute: str, dynamic: Iterable[int]) -> list[int]:
        """A list of numbers that are partly in an attribute, and partly operands."""
        given = iter(dynamic)
        return [next(given) if each == DYNAMIC else each for each in self.attributes[attribute]]

    def flags(self, attribute: str) -> list[str]:
        """The words of an attribute such as `#arith.overflow<nsw, nuw>` or `#gpu<dim x>`."""
        inside: str = self.attributes.get(attribute, "").partition("<")[2]
        return inside.removesuffix(">").replace(",", " ").split()

    def keyword(self, attribute: str) -> str | None:
        """The case of an enumeration, if the op has the attribute."""
        return next(reversed(self.flags(attribute)), None)

    def symbol(self, attribute: str) -> "Op":
        """The function or the global that an attribute refers to."""
        outermost, *nested = self.attributes[attribute]
        found = self.scope[outermost]
        for name in nested:
            found = found.regions[0][0].ops[0].scope[name]
        return found


def split(values: Sequence[Any], counts: Sequence[int]) -> list[list[Any]]:
    parts, start = [], 0
    for count in counts:
        parts.append(list(values[start : start + count]))
        start += count
    return parts
