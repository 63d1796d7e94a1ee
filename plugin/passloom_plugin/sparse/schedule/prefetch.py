"""Prefetches what a loop over stored entries will read a little later."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, integer_attr
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import is_defined_in, ops_of
from passloom_plugin.sparse.facts import CONSECUTIVE
from passloom_plugin.sparse.schedule.loops import For, load_clamped, recipe, replay

_LINE_BITS = 512


class Prefetch(Pass, name="loom-prefetch"):
    """Prefetch ahead of loops over stored entries.

    Unrolled loops prefetch their values and coordinates. Loops that load a vector at each
    coordinate prefetch the vector of a later entry.
    """

    entries: int = option(160, "How far ahead to fetch values and coordinates", minimum=0)
    rows: int = option(8, "How many entries ahead to fetch dense rows", minimum=0)

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [prefetch_in_loop.given(self)])


@pattern("scf.for")
def prefetch_in_loop(op: ir.OpView, options: Prefetch) -> Rewrite:
    if CONSECUTIVE not in op.attributes:
        return None
    loop = For(op)
    for load in ops_of(loop.body):
        with ir.InsertionPoint(load):
            if load.name == "memref.load" and options.entries and (loop.step or 1) > 1:
                _prefetch_stream(loop, load, options.entries)
            elif load.name == "vector.load" and options.rows:
                _prefetch_row(loop, load, options.rows)
    return MODIFIED


def _prefetch_stream(loop: For, load: ir.Operation, distance: int) -> None:
    buffer, *indices = load.operands
    if indices[-1:] == [loop.counter]:
        _prefetch(buffer, list(indices), distance)


def _prefetch_row(loop: For, load: ir.Operation, distance: int) -> None:
    buffer, *indices = load.operands
    recipes = [recipe(index, loop.op, [loop.counter]) for index in indices]
    ops = [op for each in recipes for op in each or ()]
    is_indirect = any(op.name == "memref.load" for op in ops)
    if None in recipes or not is_indirect or is_defined_in(buffer, loop.op):
        return
    mapping = {loop.counter: ix.value(ix.add(loop.counter, distance))}
    replay(ops, mapping, load_clamped)
    vector = ir.VectorType(load.result.type)
    element = vector.element_type
    bits = element.width if isinstance(element, ir.IntegerType | ir.FloatType) else 64
    for offset in range(0, vector.shape[0], _LINE_BITS // bits):
        _prefetch(buffer, [mapping.get(index, index) for index in indices], offset)


def _prefetch(buffer: Value, indices: Values, offset: int) -> None:
    """A prefetch never faults, so it may point past the buffer."""
    create(
        "memref.prefetch",
        [buffer, *indices[:-1], ix.value(ix.add(indices[-1], offset))],
        isWrite=ir.BoolAttr.get(False),
        localityHint=integer_attr(3, 32),
        isDataCache=ir.BoolAttr.get(True),
    )
