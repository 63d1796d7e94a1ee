"""Everything that decides a kernel, and nothing else: it holds no size unless asked to.

Values have numbers. A statement names its loops by labels, one character each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from passloom.storage.arrays import DType
from passloom_plugin.core.errors import Position
from passloom_plugin.formats.encoding import Encoding

FIRST = "0"
"""In place of a label: the one element along an axis of size 1."""
NOT_FINITE = "the result is not finite"


@dataclass(frozen=True)
class Type:
    rank: int
    dtype: DType
    encoding: Encoding | None = None


@dataclass(frozen=True)
class Read:
    """An element of a value. That of a sparse one may be absent. With no labels, all of it."""

    value: int
    labels: str = ""


@dataclass(frozen=True)
class Literal:
    data: bytes
    dtype: DType


@dataclass(frozen=True)
class Counter:
    label: str


@dataclass(frozen=True)
class Apply:
    """A ufunc, or one of the ops on absence that `emitter/bodies.py` lists."""

    op: str
    operands: tuple["Expression", ...]
    dtype: DType


Expression = Read | Literal | Counter | Apply


@dataclass(frozen=True)
class Nest:
    """Loops that compute `body`, and combine it over the labels that the result lacks."""

    body: Expression
    labels: str
    reducer: str = "add"
    sizes: tuple[tuple[str, Expression], ...] = ()
    """Of the loops that index nothing which it reads."""
    pattern: Read | None = None
    """The value, if any, whose stored positions the result has."""
    needs_terms: bool = False
    """Whether a masked sum must leave out the mask's entries at which it has no term."""


@dataclass(frozen=True)
class Step:
    """An operation of `emitter/wholes.py`."""

    op: str
    operands: tuple[Expression, ...]
    options: tuple[Any, ...] = ()
    place: Position | None = None


@dataclass(frozen=True)
class Line:
    results: tuple[int, ...]
    statement: "Statement"


@dataclass(frozen=True)
class Block:
    parameters: tuple[int, ...]
    lines: tuple[Line, ...]
    results: tuple[Expression, ...]


@dataclass(frozen=True)
class Repeat:
    """As `Loop` in the graph."""

    operands: tuple[Expression, ...]
    step: Block
    condition: Block | None


Statement = Nest | Step | Repeat


@dataclass(frozen=True)
class Parameter:
    name: str
    is_number: bool = False
    keeps_forms: bool = False
    sizes: tuple[tuple[int, int], ...] = ()
    """The axes whose size is fixed, with that size."""


@dataclass(frozen=True)
class Program:
    name: str
    title: str = field(compare=False, repr=False)
    """What remarks give as their source."""
    types: tuple[Type, ...]
    """Of each value."""
    parameters: tuple[Parameter, ...]
    body: Block
    results: tuple[Type, ...]
    device: str
    writes_in_place: bool = False
    """Whether its one result goes into a last parameter, a buffer."""
    leaves_check: bool = False
    """Whether the caller must then make sure that the result is finite."""


def reads_in(*expressions: Expression | None) -> list[Read]:
    """Each once, from left to right."""

    def walk(expression: Expression | None) -> Iterator[Read]:
        if isinstance(expression, Read):
            yield expression
        for operand in expression.operands if isinstance(expression, Apply) else ():
            yield from walk(operand)

    return list(dict.fromkeys(read for each in expressions for read in walk(each)))


def values_in(part: Statement | Block) -> set[int]:
    """Those from outside that it needs."""
    if isinstance(part, Block):
        inner = (values_in(line.statement) for line in part.lines)
        own = {*part.parameters, *(number for line in part.lines for number in line.results)}
        return {read.value for read in reads_in(*part.results)}.union(*inner) - own
    if isinstance(part, Nest):
        reads = reads_in(part.body, part.pattern, *(size for _, size in part.sizes))
        return {read.value for read in reads}
    blocks = filter(None, (part.step, part.condition)) if isinstance(part, Repeat) else ()
    return {read.value for read in reads_in(*part.operands)}.union(*map(values_in, blocks))
