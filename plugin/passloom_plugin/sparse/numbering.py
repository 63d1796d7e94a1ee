"""Gives the coordinates that occur in a long dimension the numbers 0, 1, 2 and on, in their order.

Sizes are known only at run time. If the dimension is short, every loop here runs zero times and
the tensors keep their buffers, so the loops that read them exist once and test nothing.
"""

import itertools
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, allocate, element_type, emit, types_of
from passloom_plugin.core.call_graph import runtime_function
from passloom_plugin.core.control import branch, for_each
from passloom_plugin.core.indices import Index
from passloom_plugin.core.llvm import link
from passloom_plugin.core.traversal import body_of, enclosing, has_body
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.dialects.runtime import NUMBER
from passloom_plugin.formats.assembly import assemble, level_sizes, take_apart
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.types import encoding_of

_GROUPS, _NUMBERS = 0, 1  # Rows of the table of numbering.mlir.


class Use(NamedTuple):
    """A level that lists coordinates of the dimension, or of its blocks."""

    tensor: Value
    level: int


class Numbering:
    def __init__(self, uses: Sequence[Use], size: Index, unit: int, is_long: Value) -> None:
        """Groups of `unit` coordinates stay together. That must be a multiple of every block."""
        self.is_long, self._unit = is_long, unit
        groups = ix.value(ix.div(size, unit))
        lists = [_List(use, unit, is_long) for use in uses]
        *starts, total = itertools.accumulate((each.count for each in lists), ix.add, initial=0)
        self._table = allocate([4, ix.value(total)], ir.IndexType.get())
        for each, start in zip(lists, starts, strict=True):
            each.gather(self._table, start, groups)
        arguments = [self._table, ix.select(is_long, groups, 0)]
        callee = runtime_function(self._table.owner, NUMBER, types_of(arguments), [groups.type])
        count = emit("func.call", *arguments, to=groups.type, callee=callee)
        self.size = ix.select(is_long, ix.mul(count, unit), size)
        self.tensors = [
            each.renumbered(self._table, start, self.size)
            for each, start in zip(lists, starts, strict=True)
        ]
        """One for each use."""
        self._sources = dict(zip(self.tensors, (use.tensor for use in uses), strict=True))

    def source_of(self, tensor: Value) -> Value | None:
        """What one of `tensors` was before."""
        return self._sources.get(tensor)

    def original(self, number: Value, block: int = 1) -> Value:
        """The coordinate that a number stands for, given that the dimension is long."""
        together = self._unit // block
        return _regrouped(
            ix.load(self._table, [_GROUPS, ix.div(number, together)]), number, together
        )

    def index(self, number: Value) -> Value:
        """Like `original`, for any length."""
        return branch(
            self.is_long, [number.type], lambda: [self.original(number)], lambda: [number]
        )[0]


def numbering_source() -> str:
    return files(__package__).joinpath("numbering.mlir").read_text(encoding="utf-8")


def define_numbering(root: ir.Operation) -> None:
    """Gives the function that a `Numbering` calls its body, for code that has no runtime."""
    module = root if root.name == "builtin.module" else enclosing(root, "builtin.module")
    if module and NUMBER in (symbols := ir.SymbolTable(module)) and not has_body(symbols[NUMBER]):
        with ir.InsertionPoint(body_of(module)):
            link(module, ir.Module.parse(numbering_source()))


def _regrouped(group: Value, coordinate: Value, together: int) -> Value:
    """The coordinate in the same place of another group."""
    if together == 1:
        return group
    return ix.value(ix.add(ix.mul(group, together), ix.rem(coordinate, together)))


class _List:
    """The coordinates of one use. Those of other levels may lie between them."""

    def __init__(self, use: Use, unit: int, is_long: Value) -> None:
        encoding = encoding_of(use.tensor.type)
        assert encoding is not None and encoding.axes is not None
        self._use, self._is_long, self._has_gaps = use, is_long, not encoding.is_packed
        self._axis = encoding.axes[use.level]
        self._field = layout_of(encoding).coordinates(use.level)
        self._together, self._parts = unit // self._axis.block, take_apart(use.tensor)
        self._buffer, length = self._parts[self._field]
        self._length = ix.select(is_long, length, 0)
        self.count = ix.div(self._length, len(self._field.levels))

    def gather(self, table: Value, start: Index, groups: Index) -> None:
        def step(position: Value) -> None:
            coordinate = ix.load(self._buffer, [self._slot(position, self._use.level)])
            group = ix.div(coordinate, self._together)
            if self._has_gaps:  # They may hold anything.
                group = ix.minimum(group, ix.sub(groups, 1))
            ix.store(group, table, [_GROUPS, ix.add(start, position)])

        for_each(0, self.count, step, keep_as_scheduled())

    def renumbered(self, table: Value, start: Index, size: Value) -> Value:
        tensor, own = self._use
        fresh = allocate([self._length], element_type(self._buffer))

        def step(position: Value) -> None:
            for level in self._field.levels:
                slot = self._slot(position, level)
                coordinate = ix.load(self._buffer, [slot])
                if level == own:
                    number = ix.load(table, [_NUMBERS, ix.add(start, position)])
                    coordinate = _regrouped(number, coordinate, self._together)
                ix.store(coordinate, fresh, [slot])

        for_each(0, self.count, step, keep_as_scheduled())
        chosen = emit("arith.select", self._is_long, fresh, self._buffer)
        buffers = [chosen if key == self._field else each[0] for key, each in self._parts.items()]
        sizes = level_sizes(tensor)
        sizes[own] = ix.value(ix.div(size, self._axis.block))
        lengths = [length for _, length in self._parts.values()]
        return assemble(of_any_size(tensor.type, self._axis.dimension), sizes, buffers, lengths)

    def _slot(self, position: Value, level: int) -> Index:
        levels = self._field.levels
        return ix.add(ix.mul(position, len(levels)), level - levels.start)


def of_any_size(tensor: ir.Type, dimension: int) -> ir.RankedTensorType:
    of = ir.RankedTensorType(tensor)
    shape = [of.get_dynamic_size() if at == dimension else n for at, n in enumerate(of.shape)]
    return ir.RankedTensorType.get(shape, of.element_type, of.encoding)
