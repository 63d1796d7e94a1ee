"""What a linalg op computes, in the terms that the emitter needs."""

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import linalg

from passloom_plugin.core.building import Value
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.sparse.encoding import Axis, Encoding, Format
from passloom_plugin.sparse.layout import layout_of
from passloom_plugin.sparse.types import encoding_of


class UnsupportedError(Exception):
    """Why an op is left to upstream's sparsifier. Raised before any IR is built."""


@dataclass(frozen=True)
class Operand:
    value: Value
    subscripts: ir.AffineMap
    dimensions: tuple[int | None, ...]
    """For each dimension, the loop that indexes it; None for any other expression."""
    encoding: Encoding | None
    variables: tuple[Axis, ...]
    """For each level of a sparse operand, the loop (or the part of one) that walks it."""


@dataclass(frozen=True)
class Kernel:
    op: AnyOp
    inputs: tuple[Operand, ...]
    output: Operand

    @staticmethod
    def of(op: AnyOp) -> "Kernel":
        maps = indexing_maps(op)
        if maps is None:
            raise UnsupportedError("it is not a structured op")
        if len(op.results) != 1:
            raise UnsupportedError(f"it has {len(op.results)} results")
        *inputs, output = (
            operand_of(value, subscripts)
            for value, subscripts in zip(op.operands, maps, strict=True)
        )
        if output.encoding is not None:
            raise UnsupportedError("its result is sparse")
        if not _are_distinct_loops(output.dimensions):
            raise UnsupportedError("its result is not indexed by distinct loop indices")
        return Kernel(op, tuple(inputs), output)

    @property
    def loop_count(self) -> int:
        return self.output.subscripts.n_dims

    @property
    def sparse_inputs(self) -> dict[int, Operand]:
        return {number: each for number, each in enumerate(self.inputs) if each.encoding}

    def is_reduction(self, variable: Axis) -> bool:
        return variable.dimension not in self.output.dimensions


def indexing_maps(op: AnyOp) -> list[ir.AffineMap] | None:
    """One map for each operand; None unless `op` is a structured linalg op."""
    if not op.operation.name.startswith("linalg."):
        return None
    maps = linalg.get_indexing_maps(op.operation)  # type: ignore[attr-defined]
    return None if maps is None else [ir.AffineMapAttr(each).value for each in maps]


def operand_of(value: Value, subscripts: ir.AffineMap) -> Operand:
    dimensions = tuple(loop_of(expression) for expression in subscripts.results)
    encoding = encoding_of(value.type)
    if encoding is None:
        return Operand(value, subscripts, dimensions, None, ())
    if not _are_distinct_loops(dimensions):
        raise UnsupportedError("a sparse operand is not indexed by distinct loop indices")
    loops = [loop for loop in dimensions if loop is not None]
    variables = tuple(
        Axis(loops[axis.dimension], axis.block, axis.within_block) for axis in _axes(encoding)
    )
    return Operand(value, subscripts, dimensions, encoding, variables)


def _axes(encoding: Encoding) -> tuple[Axis, ...]:
    if encoding.is_slice:
        raise UnsupportedError("an operand is a slice")
    if encoding.axes is None:
        raise UnsupportedError("an operand's level map is neither a permutation nor a blocking")
    for above, below in zip(encoding.levels, encoding.levels[1:], strict=False):
        if not above.unique and below.format is not Format.SINGLETON:
            raise UnsupportedError("a level below a non-unique one is not a singleton")
    if not encoding.levels[-1].unique and not all(level.ordered for level in encoding.levels):
        raise UnsupportedError("an operand may repeat an entry anywhere in its storage")
    if any(len(field.levels) > 1 for field in layout_of(encoding).fields[:-2]):
        raise UnsupportedError("an operand has a sparse level below array-of-structs COO")
    return encoding.axes


def loop_of(expression: ir.AffineExpr) -> int | None:
    try:
        return ir.AffineDimExpr(expression).position
    except ValueError:
        return None


def _are_distinct_loops(dimensions: tuple[int | None, ...]) -> bool:
    return None not in dimensions and len(set(dimensions)) == len(dimensions)
