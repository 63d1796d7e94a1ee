"""Builds a nest as one `linalg.generic`."""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import linalg

from passloom.array.emitter import scalars, ufuncs
from passloom.array.emitter.bodies import Body, semiring
from passloom.array.emitter.ufuncs import Scalar
from passloom.array.emitter.values import Environment, tensor_type
from passloom.array.graph.nodes import INDEX
from passloom.array.graph.reductions import identity
from passloom.array.planner.estimates import distinct
from passloom.array.planner.program import FIRST, Counter, Nest, Read, Type, reads_in
from passloom.storage.arrays import DType
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, create, emit, integer, integer_attr
from passloom_plugin.core.linalg import create_generic
from passloom_plugin.core.traversal import body_of

_EXTREMES = {"argmax": ("maximum", "greater"), "argmin": ("minimum", "less")}
_ONCE = "1"
"""The label of a loop of one iteration."""


def build_nest(nest: Nest, of: Type, given: Environment, destination: Value | None = None) -> Value:
    """A dense result starts in `destination`, if there is one."""
    reads = [read for read in reads_in(nest.pattern, nest.body) if read.labels]
    sizes = {label: given.index(size) for label, size in nest.sizes}
    if not reads and not sizes:
        return given.whole(nest.body)
    loops = distinct("".join([*(read.labels for read in reads), *sizes]).replace(FIRST, ""))
    sparse = [read for read in reads if given.program.types[read.value].encoding]
    if nest.pattern and sparse[1:] and set(loops) == set(nest.labels):
        # A product has only the entries common to all, but a sum has all of its first operand's.
        loops, sizes = loops + _ONCE, sizes | {_ONCE: ix.value(1)}
    summed = [label for label in loops if label not in nest.labels]
    inputs = [(given.built[read.value], read.labels) for read in reads]
    inputs += [(_unread(sizes[label]), label) for label in summed if label in sizes]

    def start(of: Type, reducer: str) -> Value:
        empty = destination or emit("tensor.empty", *map(size, nest.labels), to=tensor_type(of))
        if of.encoding or not (summed or sparse):
            return empty
        initial = scalars.number(identity(reducer, of.dtype), of.dtype)
        filled: Value = linalg.fill(initial, outs=[empty])  # type: ignore[call-arg]
        return filled

    def size(label: str) -> Value:
        if label in sizes:
            return sizes[label]
        tensor, labels = next(each for each in inputs if label in each[1])
        return ix.size_of(tensor, labels.index(label))

    outputs = [start(of, "add" if nest.reducer in _EXTREMES else nest.reducer)]
    if nest.reducer in _EXTREMES:
        outputs.append(start(Type(of.rank, _dtype_of(nest, given)), _EXTREMES[nest.reducer][0]))
    operands = [*inputs, *((each, nest.labels) for each in outputs)]
    generic = create_generic(
        [tensor for tensor, _ in operands],
        [_subscripts(labels, loops) for _, labels in operands],
        ("reduction" if label in summed else "parallel" for label in loops),
        len(outputs),
    )
    arguments = list(body_of(generic).arguments)
    elements = dict(zip(reads, arguments, strict=False))
    for read, element in elements.items():
        element.set_location(ir.Location.name(given.name(read.value)))

    def leaf(expression: Read | Counter) -> Scalar:
        if isinstance(expression, Counter):
            counter = emit("linalg.index", dim=integer_attr(loops.index(expression.label)))
            return Scalar(emit("arith.index_cast", counter, to=integer(64)), INDEX)
        whole = given.scalar(expression)
        return Scalar(elements[expression], whole.dtype) if expression.labels else whole

    body = Body(leaf, ir.InsertionPoint(generic))
    with ir.InsertionPoint(body_of(generic)):
        term, totals = body.build(nest.body), arguments[len(inputs) :]
        if nest.reducer in _EXTREMES:
            yielded = _better(nest.reducer, term, body.build(Counter(summed[0])), totals)
        elif summed or nest.pattern:
            yielded = [_combined(nest, totals[0], term, bool(sparse))]
        else:
            yielded = [term.value]
        create("linalg.yield", yielded)
    return generic.results[0] if of.rank else emit("tensor.extract", generic.results[0])


def _dtype_of(nest: Nest, given: Environment) -> DType:
    if isinstance(nest.body, Read):
        return given.scalar(nest.body).dtype
    return INDEX if isinstance(nest.body, Counter) else nest.body.dtype


def _combined(nest: Nest, total: Value, term: Scalar, may_be_absent: bool) -> Value:
    reducer = nest.reducer

    def combine(*pair: Value) -> Value:
        return ufuncs.call(reducer, *(Scalar(each, term.dtype) for each in pair)).value

    if (reducer == "add" and not nest.needs_terms) or not may_be_absent:
        return combine(total, term.value)
    neutral = scalars.number(identity(reducer, term.dtype), term.dtype)
    return semiring("reduce", [total, term.value, neutral], total.type, [combine])


def _better(reducer: str, term: Scalar, at: Scalar, totals: Sequence[Value]) -> list[Value]:
    """As in NumPy, the first NaN wins."""
    place, best = Scalar(totals[0], INDEX), Scalar(totals[1], term.dtype)
    wins = ufuncs.call(_EXTREMES[reducer][1], term, best)
    if term.dtype.kind == "f":
        wins |= term.differs(term) & best.equals(best)
    return [ufuncs.where(wins, *pair).value for pair in ((at, place), (term, best))]


def _unread(size: Value) -> Value:
    """Each loop of a linalg op must index an operand."""
    of = ir.RankedTensorType.get([ir.ShapedType.get_dynamic_size()], integer(1))
    return emit("tensor.empty", size, to=of)


def _subscripts(labels: str, loops: str) -> ir.Attribute:
    results = [
        ir.AffineConstantExpr.get(0) if label == FIRST else ir.AffineDimExpr.get(loops.index(label))
        for label in labels
    ]
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, results))
