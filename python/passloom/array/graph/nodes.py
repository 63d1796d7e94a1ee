"""The nodes. Each stands for an array, is immutable, and is equal only to itself."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from passloom.storage.arrays import DType
from passloom_plugin.core.errors import Position as Place
from passloom_plugin.formats.encoding import Encoding

Shape = tuple[int, ...]


class Size(int):
    """A size that a kernel can read from its parameter, so that it need not be told."""

    parameter: int
    axis: int | None
    """None stands for the number of stored values."""

    def __new__(cls, value: int, parameter: int, axis: int | None) -> Self:
        size = super().__new__(cls, value)
        size.parameter, size.axis = parameter, axis
        return size


class Pattern(NamedTuple):
    """The stored positions of `source`, whose axes lie along `axes` of another node."""

    source: "Node"
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Sparsity:
    encoding: Encoding
    """Its format, if it comes to be stored."""
    fill: "Node"
    """The number that an absent entry stands for."""
    density: float
    """A guess at the share of its elements that are stored."""
    pattern: Pattern | None = None
    """Another node that is known to have the same entries."""

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        """Those along which entries may be absent, in storage order."""
        levels = list(self.encoding.levels)
        while len(levels) > 1 and levels[-1].is_full:
            levels.pop()
        return tuple(dict.fromkeys(level.axis.dimension for level in levels if level.axis))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    shape: Shape
    dtype: DType
    operands: tuple["Node", ...] = ()
    sparsity: Sparsity | None = None
    is_weak: bool = False
    """Whether it is a Python number, which takes the dtype of the array that it meets."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def fill(self) -> "Node":
        assert self.sparsity is not None
        return self.sparsity.fill

    @property
    def pattern(self) -> Pattern:
        assert self.sparsity is not None
        return self.sparsity.pattern or Pattern(self, tuple(range(self.ndim)))

    @functools.cached_property
    def varying_axes(self) -> frozenset[int]:
        """Along the others it is only broadcast."""
        match self:
            case Reindex(axes=axes, operands=[operand]):
                return frozenset(n for k in operand.varying_axes if (n := axes[k]) is not None)
            case Map():
                return frozenset().union(*(each.varying_axes for each in self.operands))
            case Position(axis=axis):
                return frozenset({axis})
        return frozenset(range(self.ndim))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Input(Node):
    """An argument of the kernel."""

    number: int
    name: str
    is_number: bool = False
    """Whether it is passed by value."""
    keeps_forms: bool = False
    """Whether it is a `Tensor` that would keep a copy of itself in another order."""
    is_foreign: bool = False
    """Whether it is another library's, whose entries the kernel may get in another order."""
    peek: Callable[[], Any] | None = field(default=None)
    """Gives a Python number's value, or a count of stored values. The graph then depends on it."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    """A number or an array that is no argument."""

    value: Any
    varies: bool = False
    """Whether other calls may have another value here, so that the kernel should not hold it."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SizeOf(Node):
    size: Size


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Position(Node):
    """Each element is its own index along an axis."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(Node):
    """Applies `op` to each element. An operand has the result's shape, or is a number."""

    op: str
    gates: tuple[int, ...] = ()
    """The operands that decide which entries a sparse result has."""
    needs_all: bool = True
    """Whether all of the gates must have an entry, or any."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Variable(Map):
    """The same as its operand, which `grad` differentiates by."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reindex(Node):
    """A transposition, a broadcast or a diagonal."""

    axes: tuple[int | None, ...]
    """For each axis of the operand, the result's that runs along it. None drops one of size 1."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduce(Node):
    """Combines the elements along `axes` by `op`. An absent entry must change nothing."""

    op: str
    axes: tuple[int, ...]

    @property
    def kept(self) -> list[int]:
        return [axis for axis in range(self.operands[0].ndim) if axis not in self.axes]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Whole(Node):
    """An operation on whole arrays that is no formula, such as a slice or a triangular solve."""

    op: str
    options: tuple[Any, ...] = ()
    place: Place | None = None
    """The user's line, if it can fail when it runs."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PythonInt(Whole):
    """The checked result of arithmetic on Python's integers, which int64 may not hold."""

    rough: Node
    """The same as a float."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Carried(Node):
    """A loop's counter, or a part of its state."""


@dataclass(frozen=True, eq=False)
class Body:
    parameters: tuple[Node, ...]
    results: tuple[Node, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Loop(Node):
    """Its operands are the first state, after the bounds of a counter if it has no `condition`."""

    step: Body
    condition: Body | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outcome(Node):
    """A part of the last state of its operand, a loop."""

    number: int


INDEX, BOOL = np.dtype(np.int64), np.dtype(bool)


def dependencies(node: Node) -> tuple[Node, ...]:
    bodies = filter(None, (node.step, node.condition)) if isinstance(node, Loop) else ()
    return (*node.operands, *(each for body in bodies for each in body.results))


def in_order(
    roots: Iterable[Node], sources: Callable[[Node], tuple[Node, ...]] = dependencies
) -> Iterator[Node]:
    """Each node once, after all that it depends on."""
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(sources(node)))]
