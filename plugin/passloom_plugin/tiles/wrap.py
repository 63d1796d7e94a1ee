"""Puts each `arith` and `math` op on tiles into a map of its own, after which the IR verifies.

No tile holds `i1`, so a comparison of tiles has the type `i1` but stands for a mask: one bit for
each element. A mask exists only inside maps, and each map that needs it computes it again.
"""

from collections.abc import Iterator

from mlir import ir

from passloom_plugin.core.building import Value, Values, constant, emit, integer, is_nonzero
from passloom_plugin.core.diagnostics import PassError, collect_diagnostics, position_of
from passloom_plugin.core.errors import Diagnostic
from passloom_plugin.core.traversal import AnyOp, clone, defining_op, is_used, ops_in, users
from passloom_plugin.tiles.map import tile_map
from passloom_plugin.tiles.ops import CONSTANT
from passloom_plugin.tiles.types import Tile, is_tile, mismatch, tile_of, uses_tiles

TESTS = ("arith.cmpf", "arith.cmpi", "math.isfinite", "math.isinf", "math.isnan", "math.isnormal")
_LOGIC = ("arith.andi", "arith.ori", "arith.xori")


def wrap_tile_ops(root: AnyOp) -> None:
    ops = [op for op in ops_in(root) if _is_on_tiles(op)]
    masks = _find_masks([op for op in ops if op.name in TESTS])
    for op in ops:
        if op.name not in TESTS:
            with ir.InsertionPoint(op), op.location:
                for result in op.results:
                    is_constant = op.name == "arith.constant"
                    tile = _filled(op) if is_constant else _Wrapper(op, masks).map_for(result)
                    result.replace_all_uses_with(tile)
            op.erase()
    while masks:
        unused = [mask for mask in masks if not is_used(mask)]
        if not unused:
            raise PassError(_owner(masks.pop()), "this mask depends on itself")
        masks.difference_update(unused)
        for mask in unused:
            _owner(mask).erase()


def verification_errors(op: AnyOp) -> list[Diagnostic]:
    """What MLIR's verifier says about `op`, without reporting it."""
    errors: list[Diagnostic] = []
    try:
        with collect_diagnostics(op.context, errors.append):
            op.operation.verify()
    except ir.MLIRError:  # type: ignore[attr-defined]
        return errors
    return []


def _is_on_tiles(op: ir.Operation) -> bool:
    return op.name.startswith(("arith.", "math.")) and uses_tiles(op)


def _filled(op: ir.Operation) -> Value:
    tile, number = tile_of(op.result), op.attributes["value"]
    if not isinstance(number, ir.FloatAttr | ir.IntegerAttr) or number.type != tile.element:
        raise PassError(op, f"a constant tile repeats one {tile.element}, not {number}")
    if tile.element != tile.scalar:
        scalar = constant(tile.scalar, number.value)
    else:
        scalar = emit("arith.constant", to=tile.element, value=number)
    if isinstance(tile.element, ir.F16Type | ir.F32Type) or tile.element == integer(32):
        return emit(CONSTANT, scalar, to=tile.type)
    # That op takes no f64, and arith makes no si8 or ui8 for it.
    return tile_map([emit("ub.poison", to=tile.type)], tile.type, lambda _: scalar)


def _find_masks(tests: list[ir.Operation]) -> set[Value]:
    """The results of the tests, and of the logic on them."""
    for test in tests:
        _common_tile(test)
        if [result.type for result in test.results] != [integer(1)]:
            raise PassError(test, f"'{test.name}' on tiles gives a mask, whose type is i1")
    masks: set[Value] = set()
    pending: Values = [test.result for test in tests]
    while pending:
        mask = pending.pop()
        masks.add(mask)
        for user in users(mask):
            if _is_on_tiles(user):
                continue
            if user.name not in _LOGIC:
                raise PassError(
                    user,
                    f"'{user.name}' cannot take a comparison of tiles, which has a bit for each "
                    "element: use it in 'arith.select' on tiles, or convert it to a tile",
                    Diagnostic("note", "compared here", position_of(_owner(mask).location)),
                )
            if user.result not in masks:
                pending.append(user.result)
    return masks


def _common_tile(op: ir.Operation) -> Tile | None:
    """The one type of the tiles among the operands."""
    tiles = [tile_of(value) for value in op.operands if is_tile(value.type)]
    for tile in tiles[1:]:
        if reason := mismatch(tiles[0], tile):
            raise PassError(op, f"'{op.name}' mixes {reason}")
        if tile != tiles[0]:
            elements = f"{tiles[0].element} and {tile.element}"
            raise PassError(op, f"'{op.name}' mixes tiles of {elements}: convert one first")
    return tiles[0] if tiles else None


def _owner(result: Value) -> ir.Operation:
    op = defining_op(result)
    assert op is not None
    return op


class _Wrapper:
    """Builds the map for one op, and for the masks that it uses."""

    def __init__(self, op: ir.Operation, masks: set[Value]) -> None:
        self._op, self._masks = op, masks
        self._elements: dict[Value, Value] = {}

    def map_for(self, result: Value) -> Value:
        op = self._op
        if not is_tile(result.type):
            raise PassError(op, f"'{op.name}' on tiles gives a tile, not {result.type}")
        sources = list(dict.fromkeys(self._sources(op)))
        if not sources:
            hint = f"'{CONSTANT}' makes a tile of a scalar"
            raise PassError(op, f"'{op.name}' gives a tile but takes none: {hint}")
        for source in sources:
            if reason := mismatch(self._tile_behind(source), tile_of(result)):
                raise PassError(op, f"'{op.name}' mixes {reason}")
        tile = _common_tile(op) or self._tile_behind(sources[0])
        inputs: dict[Value, Value] = {}
        for source in sources:
            if is_tile(source.type):
                inputs[source] = source
            elif self._tile_behind(source) == tile:
                inputs.update((each, each) for each in self._sources(_owner(source)))
            else:
                inputs[source] = _Wrapper(_owner(source), self._masks).flags(tile)

        def body(elements: Values) -> Value:
            for source, element in zip(inputs, elements, strict=True):
                self._elements[source] = element if is_tile(source.type) else is_nonzero(element)
            return self._element(result)

        return tile_map(list(inputs.values()), result.type, body)

    def flags(self, tile: Tile) -> Value:
        """A test's mask as a tile of ones and zeros, to carry it to another element type."""
        inputs = list(dict.fromkeys(self._sources(self._op)))

        def body(elements: Values) -> Value:
            self._elements.update(zip(inputs, elements, strict=True))
            holds = self._element(self._op.result)
            return emit("arith.select", holds, constant(tile.scalar, 1), constant(tile.scalar, 0))

        return tile_map(inputs, tile.type, body)

    def _sources(self, op: ir.Operation) -> Iterator[Value]:
        """The tiles that `op` takes, and the tests from which its masks come."""
        for operand in op.operands:
            if operand in self._masks and _owner(operand).name in _LOGIC:
                yield from self._sources(_owner(operand))
            elif operand in self._masks or is_tile(operand.type):
                yield operand

    def _tile_behind(self, source: Value) -> Tile:
        tile = Tile.of(source.type) or _common_tile(_owner(source))
        if tile is None:
            raise PassError(_owner(source), "a comparison that gives a mask takes tiles")
        return tile

    def _element(self, value: Value) -> Value:
        """Builds what `value` is at one element. A scalar is the same at all."""
        if value not in self._elements and (value in self._masks or is_tile(value.type)):
            op = _owner(value)
            scalars = {operand: self._element(operand) for operand in op.operands}
            copy = clone(op, scalars)
            for original, result in zip(op.results, copy.results, strict=True):
                if tile := Tile.of(result.type):
                    result.set_type(tile.scalar)
                self._elements[original] = result
            if errors := verification_errors(copy):
                raise PassError(op, f"on the elements of these tiles, {errors[0].message}")
        return self._elements.get(value, value)
