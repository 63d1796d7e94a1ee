"""Views and builders for the sparse iteration ops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    emit,
    index_attr,
    integer_attr,
    read_integer,
    segments,
)
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp, body_of, defining_op
from passloom_plugin.formats.types import iterator_type
from passloom_plugin.sparse.iteration.window import Window

EXTRACT_SPACE = "sparse_tensor.extract_iteration_space"
EXTRACT_VALUE = "sparse_tensor.extract_value"
POSITION = "loom.position"
WINDOW = "loom.window"
SLOT_COUNT = "loom.slot_count"
ITERATE = "sparse_tensor.iterate"
FOREACH = "sparse_tensor.foreach"
COITERATE = "sparse_tensor.coiterate"

_MOST_SPACES = 63  # A case is a set of bits in a signed 64-bit integer.

Case = frozenset[int]
"""The numbers of the spaces that have an entry at a coordinate."""


@dataclass(frozen=True)
class Space:
    tensor: Value
    levels: range
    parent: Value | None = None
    window: Window | None = None
    """On the first of the levels. The spaces of a `coiterate` all have the same."""

    @staticmethod
    def of(value: Value) -> "Space | None":
        """None unless `value` comes from `extract_iteration_space`, through at most a window."""
        if cut := defining_op(value, WINDOW):
            whole, *bounds = cut.operands
            space = Space.of(whole)
            return None if not space or space.window else replace(space, window=Window(*bounds))
        op = defining_op(value, EXTRACT_SPACE)
        if op is None:
            return None
        tensor, *parent = op.operands
        levels = range(read_integer(op, "loLvl"), read_integer(op, "hiLvl"))
        return Space(tensor, levels, parent[0] if parent else None)

    @staticmethod
    def of_all_coordinates(size: Index) -> "Space":
        """The one level of an empty dense vector. Lowering reads only its size, and drops it."""
        vector = "tensor<?xi8, #sparse_tensor.encoding<{map = (i) -> (i : dense)}>>"
        return Space(emit("tensor.empty", ix.value(size), to=ir.Type.parse(vector)), range(1))

    def slot_count(self) -> Value:
        return emit(SLOT_COUNT, self.extract(), to=ir.IndexType.get())

    def extract(self) -> Value:
        parent = [] if self.parent is None else [self.parent]
        first, stop = index_attr(self.levels.start), index_attr(self.levels.stop)
        whole = emit(EXTRACT_SPACE, self.tensor, *parent, loLvl=first, hiLvl=stop)
        return emit(WINDOW, whole, *self.window, to=whole.type) if self.window else whole


@dataclass(frozen=True)
class Iterate:
    """The parts of an `iterate`. Its block takes carried values, coordinates, then the iterator."""

    op: AnyOp

    @property
    def space(self) -> Space | None:
        return Space.of(self.op.operands[0])

    @property
    def initial(self) -> Values:
        return list(self.op.operands)[1:]

    @property
    def body(self) -> ir.Block:
        return body_of(self.op)

    @property
    def carried(self) -> Values:
        return list(self.body.arguments)[: len(self.op.results)]

    @property
    def coordinates(self) -> dict[int, Value]:
        """The coordinates that the loop names, by their offset in its space."""
        arguments = list(self.body.arguments)[len(self.op.results) : -1]
        return dict(zip(named_coordinates(self.op), arguments, strict=True))

    @property
    def iterator(self) -> Value:
        return list(self.body.arguments)[-1]


def named_coordinates(op: AnyOp) -> list[int]:
    return _members(read_integer(op, "crdUsedLvls"))


def cases_of(coiterate: AnyOp) -> list[Case]:
    masks = ir.ArrayAttr(coiterate.attributes["cases"])
    return [frozenset(_members(ir.IntegerAttr(mask).value)) for mask in masks]


def iterate(
    space: Space,
    named: Sequence[int],
    initial: Values,
    body: Callable[[Values, Values, Value], Values],
) -> ir.Operation:
    """A loop whose `body` maps carried values, named coordinates and iterator to new values."""
    value, types = space.extract(), [each.type for each in initial]
    op = create(ITERATE, [value, *initial], types, regions=1, crdUsedLvls=mask_attribute(named))
    coordinates = [ir.IndexType.get()] * len(named)
    block = op.regions[0].blocks.append(*types, *coordinates, iterator_type(value.type))
    arguments: Values = list(block.arguments)
    with ir.InsertionPoint(block):
        results = body(arguments[: len(types)], arguments[len(types) : -1], arguments[-1])
        create("sparse_tensor.yield", results)
    return op


def coiterate(
    spaces: Sequence[Space],
    cases: Sequence[Case],
    initial: Values,
    body: Callable[[Values, Value, dict[int, Value]], Values],
) -> ir.Operation:
    """Like `iterate` over one level; `body` gets the case's iterators by the space's number."""
    return coiterate_levels(
        spaces, cases, [0], initial, lambda carried, at, iterators: body(carried, at[0], iterators)
    )


def coiterate_levels(
    spaces: Sequence[Space],
    cases: Sequence[Case],
    named: Sequence[int],
    initial: Values,
    body: Callable[[Values, Values, dict[int, Value]], Values],
) -> ir.Operation:
    """Like `coiterate` over any number of levels; `body` gets the `named` coordinates."""
    if len(spaces) > _MOST_SPACES:
        raise PassError(None, f"cannot merge {len(spaces)} sparse operands: {_MOST_SPACES} at most")
    values, types = [space.extract() for space in spaces], [each.type for each in initial]
    op = create(
        COITERATE,
        [*values, *initial],
        types,
        regions=len(cases),
        crdUsedLvls=mask_attribute(named),
        cases=cases_attribute(cases),
        operandSegmentSizes=segments(len(values), len(initial)),
    )
    for region, case in zip(op.regions, cases, strict=True):
        iterators = [iterator_type(values[number].type) for number in sorted(case)]
        block = region.blocks.append(*types, *[ir.IndexType.get()] * len(named), *iterators)
        carried, rest = _split(list(block.arguments), len(types))
        coordinates, rest = _split(rest, len(named))
        with ir.InsertionPoint(block):
            results = body(carried, coordinates, dict(zip(sorted(case), rest, strict=True)))
            create("sparse_tensor.yield", results)
    return op


def _split(values: Values, at: int) -> tuple[Values, Values]:
    return values[:at], values[at:]


def cases_attribute(cases: Sequence[Case]) -> ir.Attribute:
    return ir.ArrayAttr.get([mask_attribute(sorted(case)) for case in cases])


def mask_attribute(members: Sequence[int]) -> ir.Attribute:
    return integer_attr(sum(1 << member for member in members))


def _members(mask: int) -> list[int]:
    return [bit for bit in range(64) if mask >> bit & 1]
