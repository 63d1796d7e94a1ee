"""What a linalg op computes, in the terms that the emitters need."""

import functools
import itertools
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import linalg

from passloom_plugin.core.building import Value
from passloom_plugin.core.effects import is_pure
from passloom_plugin.core.traversal import AnyOp, body_of, captured_values, ops_in, ops_of
from passloom_plugin.dialects.requests import Request
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.types import encoding_of, is_sparse

SEMIRING_OPS = tuple(f"sparse_tensor.{name}" for name in ("unary", "binary", "reduce", "select"))


class UnsupportedError(Exception):
    """Why an op is left to upstream's sparsifier."""


@dataclass(frozen=True, eq=False)
class Operand:
    value: Value
    subscripts: ir.AffineMap
    element: Value | None
    """What stands for its element in the body."""

    @staticmethod
    def whole(value: Value, element: Value | None = None) -> "Operand":
        """An operand whose dimensions are the loops."""
        return Operand(value, ir.AffineMap.get_identity(ir.ShapedType(value.type).rank), element)

    @functools.cached_property
    def dimensions(self) -> tuple[int | None, ...]:
        """For each dimension, the loop that indexes it; None for any other expression."""
        return tuple(map(loop_of, self.subscripts.results))

    @functools.cached_property
    def encoding(self) -> Encoding | None:
        return encoding_of(self.value.type)

    @functools.cached_property
    def variables(self) -> tuple[Axis, ...]:
        """For each level of a sparse operand, the loop (or the part of one) that walks it."""
        loops = [loop for loop in self.dimensions if loop is not None]
        axes = self.encoding.axes or () if self.encoding else ()
        return tuple(Axis(loops[axis.dimension], axis.block, axis.within_block) for axis in axes)

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.encoding.levels if self.encoding else ()

    @property
    def element_type(self) -> ir.Type:
        of = self.value.type
        return of.element_type if isinstance(of, ir.ShapedType) else of


@dataclass(frozen=True)
class Formula:
    op: AnyOp
    inputs: tuple[Operand, ...]
    output: Operand
    yields: Value
    """The value of the body that becomes the result's element."""
    request: Request = field(default_factory=Request)

    def __post_init__(self) -> None:
        for operand in (*self.inputs, self.output):
            check_can_be_walked(operand)
        if not _are_distinct_loops(self.output.dimensions):
            raise UnsupportedError("its result is not indexed by distinct loop indices")
        check_can_be_built(self.output.encoding)

    @staticmethod
    def of(op: AnyOp, result: int = 0) -> "Formula":
        maps = indexing_maps(op)
        if maps is None:
            raise UnsupportedError("it is not a structured op")
        *ops, terminator = ops_of(body_of(op))
        _check_scalar(ops)
        # The regions of a few named ops have no argument for the result.
        elements = itertools.chain(body_of(op).arguments, itertools.repeat(None))
        operands = list(map(Operand, op.operands, maps, elements))
        count = len(operands) - len(terminator.operands)
        output = operands[count + result]
        request = Request.of(op, output.subscripts.n_dims)
        kernel = Formula(op, tuple(operands[:count]), output, terminator.operands[result], request)
        if any(each is not output and kernel.reads(each) for each in operands[count:]):
            raise UnsupportedError("one of its results depends on another")
        return kernel

    @staticmethod
    def copying(op: AnyOp, source: Value, destination: Value) -> "Formula":
        return Formula(op, (Operand.whole(source, source),), Operand.whole(destination), source)

    @functools.cached_property
    def loops(self) -> list[int]:
        used = {loop for each in (*self.inputs, self.output) for loop in each.dimensions}
        return sorted(loop for loop in used if loop is not None)

    @property
    def has_reductions(self) -> bool:
        return len(self.loops) > len(self.output.dimensions)

    @property
    def sparse_inputs(self) -> dict[int, Operand]:
        return {number: each for number, each in enumerate(self.inputs) if each.encoding}

    def is_reduction(self, variable: Axis) -> bool:
        return variable.dimension not in self.output.dimensions

    @functools.cached_property
    def ops(self) -> list[ir.Operation]:
        """The ops of the body that compute `yields` from the operands' elements, in order."""
        return self.ops_computing(self.yields)

    def ops_computing(self, value: Value) -> list[ir.Operation]:
        given = {each.element for each in (*self.inputs, self.output)}
        wanted, ops = {value} - given, []
        for op in reversed(ops_of(body_of(self.op)) if wanted else []):
            if wanted.intersection(op.results):
                ops.append(op)
                wanted |= set(captured_values(op)) - given
        return ops[::-1]

    def reads(self, operand: Operand) -> bool:
        return operand.element in {self.yields}.union(*map(captured_values, self.ops))


def linalg_names(root: AnyOp) -> set[str]:
    """A pattern needs the name of each op that it matches."""
    return {op.name for op in ops_in(root) if op.name.startswith("linalg.")}


def indexing_maps(op: AnyOp) -> list[ir.AffineMap] | None:
    """One map for each operand; None unless `op` is a structured linalg op."""
    if not op.operation.name.startswith("linalg."):
        return None
    maps = linalg.get_indexing_maps(op.operation)  # type: ignore[attr-defined]
    return None if maps is None else [ir.AffineMapAttr(each).value for each in maps]


def loop_of(expression: ir.AffineExpr) -> int | None:
    try:
        return ir.AffineDimExpr(expression).position
    except ValueError:
        return None


def check_can_be_walked(operand: Operand) -> None:
    if (encoding := operand.encoding) is None:
        return
    if not _are_distinct_loops(operand.dimensions):
        raise UnsupportedError("a sparse operand is not indexed by distinct loop indices")
    if encoding.axes is None:
        raise UnsupportedError("an operand's level map is neither a permutation nor a blocking")


def check_can_be_built(encoding: Encoding | None) -> None:
    if encoding is None:
        return
    if encoding.batch_rank or any(level.stored_per_block for level in encoding.levels):
        raise UnsupportedError("its result has a batch or an n:m level")
    for above, below in itertools.pairwise(encoding.levels):
        if below.format.shares_positions and above.unique:
            raise UnsupportedError("its result has a singleton level below a unique one")


def _check_scalar(body: list[ir.Operation]) -> None:
    for op in (nested for each in body for nested in ops_in(each)):
        is_scalar = not len(op.regions) and not any(map(is_sparse, op.results.types))
        if op.name not in SEMIRING_OPS and not (is_scalar and is_pure(op)):
            raise UnsupportedError(f"its body contains '{op.name}'")


def _are_distinct_loops(dimensions: tuple[int | None, ...]) -> bool:
    return None not in dimensions and len(set(dimensions)) == len(dimensions)
