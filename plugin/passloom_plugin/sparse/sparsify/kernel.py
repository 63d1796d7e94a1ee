"""What a linalg op computes, in the terms that the emitters need."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from mlir import ir
from mlir.dialects import linalg

from passloom_plugin.core.building import Value
from passloom_plugin.core.effects import is_itself_pure
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp, body_of, captured_values, ops_in, ops_of
from passloom_plugin.dialects.requests import Request
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.types import encoding_of, is_sparse
from passloom_plugin.sparse.sparsify.equations import Equation, as_distinct_loops
from passloom_plugin.sparse.sparsify.equations import UnsupportedError as UnsupportedError
from passloom_plugin.sparse.sparsify.expression import BodyRule

SEMIRING_OPS = tuple(f"sparse_tensor.{name}" for name in ("unary", "binary", "reduce", "select"))


@dataclass(frozen=True, eq=False)
class Operand:
    value: Value
    subscripts: ir.AffineMap
    element: Value | None
    """What stands for its element in the body."""
    equations: tuple[Equation, ...] = ()
    """For the loops that were added to make its subscripts distinct loops."""
    rides_on: int | None = None
    """The input that has its pattern. It then counts as dense, and is read by position."""

    @staticmethod
    def whole(value: Value, element: Value | None = None) -> "Operand":
        """An operand whose dimensions are the loops."""
        return Operand(value, ir.AffineMap.get_identity(ir.ShapedType(value.type).rank), element)

    @functools.cached_property
    def dimensions(self) -> tuple[int | None, ...]:
        """For each dimension, the loop that indexes it; None for any other expression."""
        return tuple(map(loop_of, self.subscripts.results))

    @property
    def loops(self) -> set[int]:
        plain = {loop for loop in self.dimensions if loop is not None}
        return plain.union(*(each.factors for each in self.equations))

    @property
    def has_distinct_loops(self) -> bool:
        return None not in self.dimensions and len(set(self.dimensions)) == len(self.dimensions)

    def with_distinct_loops(self, unused: Iterator[int], is_result: bool = False) -> "Operand":
        """A dense input needs none, as its subscripts are simply computed."""
        if self.has_distinct_loops or not (self.encoding or is_result):
            return self
        subscripts, equations = as_distinct_loops(self.subscripts, unused, is_result)
        return replace(self, subscripts=subscripts, equations=equations)

    @functools.cached_property
    def encoding(self) -> Encoding | None:
        return encoding_of(self.value.type) if self.rides_on is None else None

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
    rule: BodyRule | None = None
    """A body of our own, in place of the op's. It reads all the inputs that have an element."""
    sizes: Mapping[int, Index] = field(default_factory=dict)
    """Of loops that may index none of these operands."""

    def __post_init__(self) -> None:
        for operand in (*self.inputs, self.output):
            if operand.encoding and operand.encoding.axes is None:
                reason = "an operand's level map is neither a permutation nor a blocking"
                raise UnsupportedError(reason)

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
        output, unused = operands[count + result], itertools.count(maps[0].n_dims)
        kernel = Formula(
            op,
            tuple(each.with_distinct_loops(unused) for each in operands[:count]),
            output.with_distinct_loops(unused, is_result=True),
            terminator.operands[result],
            Request.of(op, maps[0].n_dims),
        )
        # These are the other results' initial values: right only if each is written just once.
        others = [each for each in operands[count:] if each is not output and kernel.reads(each)]
        inputs = (*kernel.inputs, *(each.with_distinct_loops(unused) for each in others))
        return replace(kernel, inputs=inputs) if others else kernel

    @staticmethod
    def copying(op: AnyOp, source: Value, destination: Value) -> "Formula":
        return Formula(op, (Operand.whole(source, source),), Operand.whole(destination), source)

    @functools.cached_property
    def loops(self) -> list[int]:
        return sorted(self.output.loops.union(*(each.loops for each in self.inputs)))

    @functools.cached_property
    def equations(self) -> list[Equation]:
        return [each for operand in (*self.inputs, self.output) for each in operand.equations]

    @functools.cached_property
    def reductions(self) -> list[int]:
        """Among the op's own loops."""
        others = {*self.output.dimensions, *(each.defines for each in self.equations)}
        return [loop for loop in self.loops if loop not in others]

    @property
    def has_reductions(self) -> bool:
        """Whether an element of the result may be written other than once."""
        return bool(self.reductions or self.output.equations)

    @property
    def sparse_inputs(self) -> dict[int, Operand]:
        return {number: each for number, each in enumerate(self.inputs) if each.encoding}

    @property
    def has_riders(self) -> bool:
        return any(each.rides_on is not None for each in self.inputs)

    def is_tied(self, loop: int) -> bool:
        return any(loop in each.factors for each in self.equations)

    def is_reduction(self, variable: Axis) -> bool:
        return variable.dimension not in self.output.dimensions

    @functools.cached_property
    def ops(self) -> list[ir.Operation]:
        """The ops of the body that compute `yields` from the operands' elements, in order."""
        return ops_of(body_of(self.op))[:-1] if self.rule else self.ops_computing(self.yields)

    def ops_computing(self, value: Value) -> list[ir.Operation]:
        given = {each.element for each in (*self.inputs, self.output)}
        wanted, ops = {value} - given, []
        for op in reversed(ops_of(body_of(self.op)) if wanted else []):
            if wanted.intersection(op.results):
                ops.append(op)
                wanted |= set(captured_values(op)) - given
        return ops[::-1]

    def reads(self, operand: Operand) -> bool:
        if self.rule:
            return operand.element is not None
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


def _check_scalar(body: list[ir.Operation]) -> None:
    for op in (nested for each in body for nested in ops_in(each)):
        is_scalar = not any(map(is_sparse, op.results.types))
        has_no_meaning = op.name not in (*SEMIRING_OPS, "scf.if") and ops_in(op, *SEMIRING_OPS)
        if has_no_meaning or not (op.name in SEMIRING_OPS or (is_scalar and is_itself_pure(op))):
            raise UnsupportedError(f"its body contains '{op.name}'")
