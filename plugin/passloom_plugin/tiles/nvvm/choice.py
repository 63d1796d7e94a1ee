"""Chooses the fragment that holds each tile."""

from collections import Counter, defaultdict
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.traversal import ops_in, users, values_defined_by
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.map import MAP
from passloom_plugin.tiles.nvvm.fragments import Fragment, product_shape
from passloom_plugin.tiles.ops import COMPUTE, LOAD
from passloom_plugin.tiles.types import Tile, is_tile, tile_of


class FragmentChoice:
    """Tiles of one type share a fragment, so they can meet in any map, loop, branch or call.

    It is the one that most loads and products want; the others pay for a rearrangement. Only a
    multiplicand that goes straight from its load into products keeps an order of its own.
    """

    def __init__(self, scope: ir.Operation) -> None:
        self._wanted: dict[ir.Type, Counter[Fragment]] = defaultdict(Counter)
        self._own: dict[Value, Fragment] = {}
        self._of_products: dict[Value, list[Fragment]] = {}
        products = {op.result: (op, product_shape(op)) for op in ops_in(scope, COMPUTE)}
        for op in ops_in(scope):
            for value in values_defined_by(op):
                if is_tile(value.type):
                    Fragment.of(tile_of(value), value.location)  # Refuses one that WMMA lacks.
        for op in ops_in(scope, LOAD):
            self._note_load(op)
        for result, (_, shape) in products.items():
            self._wanted[result.type][Fragment(tile_of(result), shape)] += 1
        for result, (op, shape) in products.items():
            a, b, c = map(self.of, op.operands)
            self._of_products[result] = [a, b, replace(c, shape=shape)]
        moves = [(self.of(op.operands[0]), self.of(op.result)) for op in ops_in(scope, MAP)]
        moves += [(used[2], self.of(result)) for result, used in self._of_products.items()]
        self.largest_rearranged = max(
            (new.tile_bytes for old, new in moves if old != new), default=0
        )
        """The bytes of the largest tile that moves from one fragment to another."""

    def of(self, tile: Value) -> Fragment:
        return self._own.get(tile) or self.of_type(tile.type)

    def of_type(self, of: ir.Type) -> Fragment:
        wanted, tile = self._wanted[of], Tile.of(of)
        assert tile is not None
        return wanted.most_common(1)[0][0] if wanted else Fragment.of(tile)

    def of_product(self, result: Value) -> list[Fragment]:
        """The fragments of its three operands. The accumulator may have to move into its own."""
        return self._of_products[result]

    def _note_load(self, op: ir.Operation) -> None:
        fragment = Fragment.of(tile_of(op.result))
        if not fragment.is_accumulator:
            fragment = replace(fragment, by_columns=Access(op).by_columns)
            if all(user.name == COMPUTE for user in users(op.result)):
                self._own[op.result] = fragment
            else:
                self._wanted[op.result.type][fragment] += 1
