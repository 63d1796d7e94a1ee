"""Loops over the buffers of a CSR matrix, for what linalg cannot say."""

from collections.abc import Callable

from mlir import ir

from passloom.array.emitter import scalars
from passloom.array.emitter.ufuncs import Scalar, where
from passloom.array.emitter.values import as_index, tensor_type
from passloom.array.graph.errors import NEGATIVE_COUNT, OUT_OF_RANGE, SINGULAR
from passloom.array.graph.nodes import BOOL, INDEX
from passloom.array.planner.program import Type
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, element_type, emit
from passloom_plugin.core.control import Condition, any_of, branch, for_each, for_loop, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import buffer_for, tensor_view
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import assemble, buffers_of, level_sizes, require_width
from passloom_plugin.formats.types import encoding_of, with_format
from passloom_plugin.guards.failures import fail_unless


def as_type(tensor: Value, of: Type) -> Value:
    wanted = tensor_type(of)
    return tensor if tensor.type == wanted else emit("sparse_tensor.convert", tensor, to=wanted)


def selection(of: Type, operands: Values) -> Value:
    assert of.encoding is not None
    indices, size = _read_only(operands[0]), Scalar(operands[1], INDEX)
    count = ix.size_of(indices, 0)
    require_width(count, of.encoding.position_width, "positions")
    positions = allocate([ix.value(ix.add(count, 1))], ix.of_width(of.encoding.position_width))
    columns = allocate([count], ix.of_width(of.encoding.coordinate_width))
    ones = allocate([count], scalars.scalar_type(of.dtype))

    def column_of(row: Value) -> Value:
        given = Scalar(_load(indices, row), INDEX)
        return where(given < 0, given + size, given).value

    def fill(row: Value) -> None:
        ix.store(as_index(column_of(row)), columns, [row])
        _store(scalars.number(1, of.dtype), ones, row)

    # Without a sign, an index that is still negative is the largest.
    (largest,) = for_loop(
        0,
        count,
        [scalars.number(0, INDEX)],
        lambda row, so_far: [emit("arith.maxui", so_far[0], column_of(row))],
        attributes={facts.REDUCE: ir.StringAttr.get("arith.maxui")},
    )
    worst = Scalar(largest, INDEX)
    numbers = [as_index(where(worst < 0, worst - size, worst).value), as_index(size.value)]
    fits = any_of([ix.less(largest, size.value), ix.equal(count, 0)])
    _fail_unless(fits, OUT_OF_RANGE, numbers)
    for_each(0, ix.add(count, 1), lambda n: ix.store(n, positions, [n]), facts.parallel())
    for_each(0, count, fill, facts.parallel())
    return _trusted(assemble(tensor_type(of), [count, numbers[1]], [positions, columns, ones]))


def solve_triangular(of: Type, operands: Values, is_lower: bool, has_unit_diagonal: bool) -> Value:
    """By substitution. It ignores the entries on the other side of the diagonal."""
    (positions, columns, values), right = buffers_of(operands[0]), _read_only(operands[1])
    shape = [ix.size_of(right, axis) for axis in range(of.rank)]
    for size in level_sizes(operands[0]):
        _fail_unless(
            ix.equal(size, shape[0]), "the matrix has a side of {}, not {}", [size, shape[0]]
        )
    solution = allocate(shape, element_type(right))

    def scalar(value: Value) -> Scalar:
        return Scalar(value, of.dtype)

    def element(row: Value, *rest: Value) -> None:
        def entry(at: Value, carried: Values) -> Values:
            (total, pivot), column = map(scalar, carried), ix.load(columns, [at])
            value = scalar(_load(values, at))

            def if_solved() -> Values:
                return [(total - value * scalar(_load(solution, column, *rest))).value, pivot.value]

            def otherwise() -> Values:
                is_pivot = Scalar(ix.equal(column, row), BOOL)
                return [total.value, where(is_pivot, value, pivot).value]

            is_solved = ix.less(column, row) if is_lower else ix.less(row, column)
            return branch(is_solved, [each.type for each in carried], if_solved, otherwise)

        start = [_load(right, row, *rest), scalars.number(0, of.dtype)]
        total, pivot = map(scalar, for_loop(*_row(positions, row), start, entry))
        if not has_unit_diagonal:
            _fail_unless(pivot.differs(0).value, SINGULAR, [row, row])
            total /= pivot
        _store(total.value, solution, row, *rest)

    def solve_row(step: Value) -> None:
        row = step if is_lower else ix.value(ix.sub(ix.sub(shape[0], 1), step))
        if shape[1:]:
            for_each(0, shape[1], lambda column: element(row, column))
        else:
            element(row)

    for_each(0, shape[0], solve_row)
    return _trusted(tensor_view(solution, tensor_type(of)))


def top_k(of: Type, operands: Values) -> Value:
    """A row of the result holds the best entries so far, in the order of their columns."""
    matrix, most = operands[0], as_index(operands[1])
    _fail_unless(ix.less(most, 2**63 - 1), NEGATIVE_COUNT, [most, most])
    (*listed_rows, positions, columns, values), sizes = buffers_of(matrix), level_sizes(matrix)
    rows = ix.load(listed_rows[0], [1]) if listed_rows else sizes[0]
    starts = allocate([ix.value(ix.add(rows, 1))], element_type(positions))

    def place(row: Value, carried: Values) -> Values:
        start, stop = _row(positions, row)
        ix.store(carried[0], starts, [row])
        return [ix.value(ix.add(carried[0], ix.minimum(ix.sub(stop, start), most)))]

    (count,) = for_loop(0, rows, [ix.value(0)], place)
    ix.store(count, starts, [rows])
    kept = [allocate([count], element_type(each)) for each in (columns, values)]

    def move(sources: Values, source: Index, target: Index) -> None:
        for old, new in zip(sources, kept, strict=True):
            _store(_load(old, source), new, target)

    def beats(buffer: Value, at: Value, other: Value) -> Value:
        """NaN counts as the largest."""
        a, b = Scalar(_load(buffer, at), of.dtype), Scalar(_load(kept[1], other), of.dtype)
        return ((a > b) | (a.differs(a) & b.equals(b))).value

    def choose(row: Value) -> None:
        (start, stop), (first, end) = _row(positions, row), _row(starts, row)
        rest, last = ix.add(start, ix.sub(end, first)), ix.sub(end, 1)

        def weakest() -> Values:
            """The last of the least, so that a tie goes to the earlier column."""
            return for_loop(first, end, [first], _keeping(lambda at, n: beats(kept[1], at, n)))

        def offer(at: Value, carried: Values) -> Values:
            def admit() -> Values:
                for_each(carried[0], last, lambda n: move(kept, ix.add(n, 1), n))
                move([columns, values], at, last)
                return weakest()

            return branch(beats(values, at, carried[0]), [at.type], admit, lambda: carried)

        for_each(first, end, lambda n: move([columns, values], ix.add(start, ix.sub(n, first)), n))
        when(ix.less(first, end), lambda: for_loop(rest, stop, weakest(), offer))

    for_each(0, rows, choose, facts.parallel())
    own = with_format(tensor_type(of), encoding_of(matrix.type))
    return as_type(_trusted(assemble(own, sizes, [*listed_rows, starts, *kept])), of)


def _keeping(stays: Callable[[Value, Value], Value]) -> Callable[[Value, Values], Values]:
    return lambda at, carried: [ix.select(stays(at, carried[0]), carried[0], at)]


def _row(positions: Value, row: Value) -> tuple[Value, Value]:
    return ix.load(positions, [row]), ix.load(positions, [ix.add(row, 1)])


def _read_only(tensor: Value) -> Value:
    return buffer_for(tensor, read_only=ir.UnitAttr.get())


def _load(buffer: Value, *at: Index) -> Value:
    return emit("memref.load", buffer, *ix.values(at))


def _store(value: Value, buffer: Value, *at: Index) -> None:
    create("memref.store", [value, buffer, *ix.values(at)])


def _fail_unless(condition: Condition, template: str, numbers: Values) -> None:
    fail_unless(condition, ir.InsertionPoint.current.block.owner, template, numbers)


def _trusted(result: Value) -> Value:
    """All the accesses so far are ours, and in bounds. Guards on them would only cost time."""
    for op in ops_in(ir.InsertionPoint.current.block.owner, "memref.load", "memref.store"):
        op.attributes[facts.GUARDED] = ir.BoolAttr.get(False)
    return result
