"""Moves fragments between registers and memory, also where `wmma.load` and `wmma.store` may not.

Those need aligned lines that do not overlap, in the fragment's own order; a repeated row is already
undefined. Otherwise each thread moves its elements one by one. It learns which they are by loading,
as the same kind of fragment, constant tiles whose elements are their own coordinates.
"""

import functools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import Condition, branch
from passloom_plugin.core.traversal import body_of
from passloom_plugin.tiles.nvvm import wmma
from passloom_plugin.tiles.nvvm.fragments import Fragment
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT
from passloom_plugin.tiles.nvvm.places import Place, address_of, advance
from passloom_plugin.tiles.nvvm.spaces import GLOBAL, SHARED, define_shared, get_global
from passloom_plugin.tiles.nvvm.warps import most_warps, warp_number

SCRATCH = "loom_scratch"
_PITCH_ALIGNMENT = 16  # What CUDA asks; PTX asks more than its own default strides give.


class Transfers:
    """`scope` is the module that gets the constant tiles and each warp's `scratch_bytes`."""

    def __init__(self, scope: ir.Operation, scratch_bytes: int) -> None:
        self._scope, self._scratch_bytes = scope, scratch_bytes

    def load(self, fragment: Fragment, place: Place) -> Value:
        def together() -> Values:
            stride = place.pitch // fragment.element_bytes
            return [wmma.load(fragment, place.address, stride, place.by_columns)]

        def one_by_one() -> Values:
            addresses, size = self._addresses(fragment, place), _alignment(fragment)
            name, mask = "llvm.intr.masked.gather", _every_element(fragment)
            return [emit(name, addresses, mask, to=fragment.type, alignment=size)]

        return branch(_suits_wmma(fragment, place), [fragment.type], together, one_by_one)[0]

    def store(self, fragment: Fragment, held: Value, place: Place) -> None:
        def together() -> Values:
            stride = place.pitch // fragment.element_bytes
            wmma.store(fragment, held, place.address, stride, place.by_columns)
            return []

        def one_by_one() -> Values:
            self._scatter(fragment, held, place)
            return []

        # On the other targets, the tile ops of one subgroup take effect in order.
        wmma.synchronize_warp()
        branch(_suits_wmma(fragment, place), [], together, one_by_one)
        wmma.synchronize_warp()

    def rearrange(self, held: Value, source: Fragment, target: Fragment) -> Value:
        """Elements of the target's type, from where `source` has them to where `target` does."""
        if source == target:
            return held
        tile, by_columns = target.tile, target.by_columns
        line = tile.rows if by_columns else tile.columns
        address = address_of(get_global(*self._scratch), ix.values([warp_number(), 0]))
        wmma.synchronize_warp()
        self._scatter(source, held, Place(address, line * target.element_bytes, by_columns), target)
        wmma.synchronize_warp()
        return wmma.load(target, address, line, by_columns)

    def _scatter(
        self, fragment: Fragment, held: Value, place: Place, stored: Fragment | None = None
    ) -> None:
        """`stored` gives the element type, if that is not the fragment's own."""
        stored = stored or fragment
        addresses = self._addresses(fragment, place, stored.element_bytes)
        operands = [held, addresses, _every_element(fragment)]
        create("llvm.intr.masked.scatter", operands, alignment=_alignment(stored))

    def _addresses(self, fragment: Fragment, place: Place, size: int | None = None) -> Value:
        """Of the elements that this thread holds."""
        size = size or fragment.element_bytes
        steps = (size, place.pitch) if place.by_columns else (place.pitch, size)
        wide = fragment.vector_of(integer(64))
        offsets = [
            emit("arith.muli", self._coordinates(fragment, axis), constant(wide, step))
            for axis, step in enumerate(steps)
            if step
        ]
        total = functools.reduce(functools.partial(emit, "arith.addi"), offsets)
        return advance(place.address, total)

    def _coordinates(self, fragment: Fragment, axis: int) -> Value:
        """The row (axis 0) or the column of each element that this thread holds."""
        tile, by_columns = fragment.tile, fragment.by_columns
        lines, line = (tile.columns, tile.rows) if by_columns else (tile.rows, tile.columns)
        name = self._table(lines, line, tile.scalar, counts_lines=axis == by_columns)
        numbers = wmma.load(fragment, llvm.address_of(name, GLOBAL), line, by_columns)
        if isinstance(tile.scalar, ir.FloatType):
            numbers = emit("arith.fptoui", numbers, to=fragment.vector_of(integer(32)))
        return emit("arith.extui", numbers, to=fragment.vector_of(integer(64)))

    def _table(self, lines: int, line: int, element: ir.Type, *, counts_lines: bool) -> str:
        name = f"loom_{'line' if counts_lines else 'place'}_numbers_{lines}x{line}x{element}"
        if name in ir.SymbolTable(self._scope):
            return name
        literal = ir.FloatAttr if isinstance(element, ir.FloatType) else ir.IntegerAttr
        numbers = [n // line if counts_lines else n % line for n in range(lines * line)]
        content = ir.DenseElementsAttr.get(
            [literal.get(element, number) for number in numbers],
            type=ir.RankedTensorType.get([len(numbers)], element),
        )
        with ir.InsertionPoint.at_block_begin(body_of(self._scope)):
            llvm.define_constant(
                name,
                llvm.array_type(len(numbers), element),
                content,
                addr_space=integer_attr(GLOBAL, 32),
                alignment=integer_attr(ALIGNMENT),
            )
        return name

    @functools.cached_property
    def _scratch(self) -> tuple[str, ir.Type]:
        shape = [most_warps(self._scope), self._scratch_bytes]
        of = ir.MemRefType.get(shape, integer(8), memory_space=integer_attr(SHARED))
        return define_shared(self._scope, SCRATCH, of), of


def _suits_wmma(fragment: Fragment, place: Place) -> Condition:
    """The same for a whole warp. LLVM folds it where it can tell the address's low bits."""
    tile = fragment.tile
    line = (tile.rows if place.by_columns else tile.columns) * fragment.element_bytes
    if place.pitch % _PITCH_ALIGNMENT or not line <= place.pitch < 2**31:
        return False
    if not fragment.is_accumulator and place.by_columns != fragment.by_columns:
        return False
    alignment = ALIGNMENT if fragment.length * fragment.element_bytes > 16 else 16
    word = integer(64)
    bits = emit("llvm.ptrtoint", place.address, to=word)
    excess = emit("arith.andi", bits, constant(word, alignment - 1))
    return ix.equal(excess, constant(word, 0))


def _alignment(fragment: Fragment) -> ir.Attribute:
    return integer_attr(fragment.element_bytes, 32)


def _every_element(fragment: Fragment) -> Value:
    return constant(fragment.vector_of(integer(1)), True)
