"""`loom-tiles-to-nvvm`: one rule for each tile op."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, elements_of, emit, vector_from
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control import for_each_element
from passloom_plugin.core.conversion import convert_types, forwards_values
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import ops_in, values_defined_by
from passloom_plugin.dialects import facts
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.fuse import FuseTileOps
from passloom_plugin.tiles.kernels import declared_block, kernels_in
from passloom_plugin.tiles.map import MAP, apply_to_elements
from passloom_plugin.tiles.nvvm import wmma
from passloom_plugin.tiles.nvvm.choice import FragmentChoice
from passloom_plugin.tiles.nvvm.fragments import Fragment
from passloom_plugin.tiles.nvvm.hardware import WARP
from passloom_plugin.tiles.nvvm.places import Place
from passloom_plugin.tiles.nvvm.spaces import lower_memory_spaces
from passloom_plugin.tiles.nvvm.transfers import Transfers
from passloom_plugin.tiles.nvvm.warps import WARP_RULES
from passloom_plugin.tiles.ops import COMPUTE, CONSTANT, EXTRACT, INSERT, LOAD, STORE
from passloom_plugin.tiles.scalars import SCALAR_RULES
from passloom_plugin.tiles.types import is_tile
from passloom_plugin.tiles.verify import VerifyTiles

_ALSO_FORWARDING = (
    "gpu.func",
    "gpu.return",
    "ub.poison",
    "affine.for",
    "affine.if",
    "affine.yield",
)


class TilesToNVVM(Pass, name="loom-tiles-to-nvvm"):
    """Lower matrix tiles to `nvvm.wmma` ops, with maps applied in registers.

    Each tile becomes a vector of the elements that one thread holds. Upstream's
    `convert-gpu-to-nvvm` lowers the rest of the kernel.
    """

    def run(self, root: ir.Operation) -> None:
        if root.name not in ("builtin.module", "gpu.module"):
            raise PassError(root, f"'{self.name}' runs on a module, to which it may add globals")
        facts.require_subgroup_size(root, WARP)
        FuseTileOps().run(root)
        VerifyTiles().run(root)
        modules = ops_in(root, "gpu.module")
        for scope in modules:
            _lower(scope)
        if root not in modules and (not modules or _first_with_tiles(root)):
            _lower(root)


@dataclass(frozen=True)
class _Lowering:
    fragments: FragmentChoice
    transfers: Transfers
    has_extractions: bool
    """If not, each use of a tile involves the whole warp, and nothing needs pinning."""

    def pinned(self, held: Value, fragment: Fragment) -> Value:
        if self.has_extractions:
            wmma.pin(held, fragment)
        return held


def _lower(scope: ir.Operation) -> None:
    for kernel in kernels_in(scope):
        if block := declared_block(kernel):  # Upstream tells the driver only of this attribute.
            kernel.attributes["known_block_size"] = ir.DenseI32ArrayAttr.get(list(block))
    lower_memory_spaces(scope)
    apply_once(scope, [*WARP_RULES, *SCALAR_RULES, copy_elements])
    fragments = FragmentChoice(scope)
    transfers = Transfers(scope, fragments.largest_rearranged)
    lowering = _Lowering(fragments, transfers, bool(ops_in(scope, EXTRACT)))
    rules = (load, store, fill, multiply, apply_map, extract, insert)
    convert_types(
        scope,
        lambda of: fragments.of_type(of).type if is_tile(of) else None,
        [rule.given(lowering) for rule in rules],
        retype=lambda name: forwards_values(name) or name in _ALSO_FORWARDING,
    )
    if op := _first_with_tiles(scope):
        raise PassError(op, f"'{op.name}' has no lowering to NVVM for tiles")


def _first_with_tiles(scope: ir.Operation) -> ir.Operation | None:
    found = [
        op
        for op in ops_in(scope)
        if any(is_tile(value.type) for value in [*op.operands, *values_defined_by(op)])
    ]
    # A cast is a symptom; the op beside it is the cause.
    return min(found, key=lambda op: op.name.startswith("builtin."), default=None)


@pattern(LOAD)
def load(op: ir.OpView, _: Values, lowering: _Lowering) -> Rewrite:
    fragment, place = lowering.fragments.of(op.result), Place.of(Access(op.operation))
    return lowering.pinned(lowering.transfers.load(fragment, place), fragment)


@pattern(STORE)
def store(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    fragment = lowering.fragments.of_type(op.operands[0].type)
    lowering.transfers.store(fragment, operands[0], Place.of(Access(op.operation)))
    return ERASE


@pattern(CONSTANT)
def fill(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    fragment = lowering.fragments.of_type(op.result.type)
    return emit("vector.broadcast", *cast(operands, [fragment.tile.scalar]), to=fragment.type)


@pattern(COMPUTE)
def multiply(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    a, b, c = operands
    fragments = lowering.fragments.of_product(op.result)
    # These differ where f16 and tf32 products add to tiles of one type.
    held, needed = lowering.fragments.of_type(op.result.type), fragments[2]
    product = wmma.multiply(fragments, [a, b, lowering.transfers.rearrange(c, held, needed)])
    return lowering.pinned(lowering.transfers.rearrange(product, needed, held), held)


@pattern(MAP)
def apply_map(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    source, target = (lowering.fragments.of_type(each.type) for each in (op.operands[0], op.result))
    elements = zip(*map(elements_of, operands), strict=True)
    mapped = vector_from([apply_to_elements(op, list(each)) for each in elements])
    return lowering.pinned(lowering.transfers.rearrange(mapped, source, target), target)


@pattern(EXTRACT)
def extract(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    held, index = operands
    position = _position(op, lowering.fragments.of_type(op.operands[0].type), index)
    return cast(
        [emit("vector.extract", held, position, static_position=_at_operand())], [op.result.type]
    )


@pattern(INSERT)
def insert(op: ir.OpView, operands: Values, lowering: _Lowering) -> Rewrite:
    value, held, index = operands
    fragment = lowering.fragments.of_type(op.result.type)
    (element,) = cast([value], [fragment.tile.scalar])
    position = _position(op, fragment, index)
    for copy in range(0, fragment.length, fragment.share):
        held = emit(
            "vector.insert",
            element,
            held,
            ix.value(ix.add(position, copy)),
            static_position=_at_operand(),
        )
    return held


@pattern("memref.copy")
def copy_elements(op: ir.OpView) -> Rewrite:
    """For a view, upstream would call a library of the host."""
    source, target = op.operands
    if not all(isinstance(each.type, ir.MemRefType) for each in op.operands):
        raise PassError(op, "on CUDA, a copy needs buffers of known rank")

    def move(at: Values) -> None:
        create("memref.store", [emit("memref.load", source, *at), target, *at])

    for_each_element(source, move)
    return ERASE


def _position(op: ir.OpView, fragment: Fragment, index: Value) -> Value:
    if (number := ix.known(index)) is not None and number not in range(fragment.share):
        holds = f"holds {fragment.share} element(s) of {fragment.tile.type}"
        raise PassError(op, f"there is no element {number}: on CUDA, each thread {holds}")
    return index


def _at_operand() -> ir.Attribute:
    """The `static_position` of a vector op whose position is an operand."""
    return ir.DenseI64ArrayAttr.get([ir.ShapedType.get_dynamic_size()])
