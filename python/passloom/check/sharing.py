"""Compares what memory the returned memrefs share. A caller sees that by writing to one."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from passloom.check.values import Home

_NEW = "new memory"


class Move(NamedTuple):
    """Of one result, from where it lay before the passes to where it lies now."""

    result: int
    old: Home
    new: Home

    @property
    def is_copy(self) -> bool:
        """Buffer deallocation does this, so that a caller owns each result."""
        return self.new.memory == _NEW != self.old.memory

    def __str__(self) -> str:
        if self.old.memory == self.new.memory:
            return f"is another part of {self.new.memory}"
        return f"lay in {self.old.memory}, and now lies in {self.new.memory}"


def moves(before: Mapping[int, Home], after: Mapping[int, Home]) -> Iterator[Move]:
    """Also those that stay in their place. A tensor that has become a memref does not count."""
    numbers = [each for each in before if each in after]
    for number in numbers:
        yield Move(number, _among(numbers, before, number), _among(numbers, after, number))


def _among(numbers: list[int], homes: Mapping[int, Home], number: int) -> Home:
    """The layout of new memory matters only to the other results that lie in it."""
    memory, (offset, *strides) = homes[number]
    if isinstance(memory, str):
        return homes[number]
    first = next(each for each in numbers if homes[each].memory == memory)
    if first == number:
        return Home(_NEW, ())
    return Home(f"result {first}", (offset - homes[first].layout[0], *strides))
