"""Checks the indices of a matrix inside the first loop over its rows, a strip at a time.

The threads then share the check, and it leaves each strip in the cache for the loop. Like any
guard it goes in after the schedule, so an earlier pass marks the loop.
"""

import itertools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, integer_attr, read_integer
from passloom_plugin.core.call_graph import append_argument, runtime_function
from passloom_plugin.core.control import while_loop
from passloom_plugin.core.effects import own_effects
from passloom_plugin.core.memrefs import is_buffer
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    AnyOp,
    ancestors,
    body_of,
    clone,
    enclosing,
    ops_in,
    ops_of,
    symbol_name,
    users,
)
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.runtime import CHECK_ROWS, REQUIRE_ROWS, ROW_CHECKS
from passloom_plugin.formats.forms import listed_forms
from passloom_plugin.guards.failures import MESSAGE
from passloom_plugin.schedule.loops import For
from passloom_plugin.sparse.arguments import SIZE_QUERIES, compressed_arguments, entry_function
from passloom_plugin.sparse.iteration.ops import EXTRACT_SPACE, EXTRACT_VALUE, ITERATE, Space


class MarkRowLoops(Pass, name="loom-mark-row-loops", anchor="builtin.module"):
    """Mark the loop over all rows of a compressed argument, if nothing reads its entries sooner.

    A call whose check fails is made again, so nothing that its caller can see may have happened.
    """

    def run(self, root: ir.Operation) -> None:
        function = entry_function(root)
        if function is None or any(map(is_buffer, body_of(function).arguments)):
            return
        given = len(body_of(function).arguments) - len(listed_forms(root))  # A form is valid.
        for argument, number in compressed_arguments(root).items():
            if number < given and (loop := _first_reader(function, argument)):
                facts.state(loop, {facts.ROWS: integer_attr(number)})


def _first_reader(function: ir.Operation, matrix: Value) -> ir.Operation | None:
    """A loop at the top of the function, whose iteration i reads only row i."""
    for op, following in itertools.pairwise(ops_of(body_of(function))):
        is_start = (
            following.name == ITERATE
            and Space.of(following.operands[0]) == Space(matrix, range(1))
            and op.name == EXTRACT_SPACE
            and users(op.result) == [following]
        )
        nested = ops_in(following if is_start else op)
        if any(_is_visible(each) or _reads_any_row(each, matrix) for each in nested):
            return None
        if is_start:
            return following
    return None


def _reads_any_row(op: ir.Operation, matrix: Value) -> bool:
    has_iterator = op.name in (EXTRACT_SPACE, EXTRACT_VALUE) and len(op.operands) > 1
    return matrix in list(op.operands) and not (has_iterator or op.name in SIZE_QUERIES)


def _is_visible(op: ir.Operation) -> bool:
    is_guard = MESSAGE in op.attributes
    return op.name == "memref.get_global" or (own_effects(op).unknown and not is_guard)


class GuardRows(Pass, name="loom-guard-rows", anchor="builtin.module"):
    """Let the runtime check each strip of rows before a loop marked `loom.rows` comes to it.

    The function gets one more argument for each such loop, through which its caller asks for that.
    """

    def run(self, root: ir.Operation) -> None:
        function, checked = entry_function(root), []
        # Guarding a loop erases it, with the loops in it.
        for op in [each for each in ops_in(root, "scf.for") if facts.ROWS in each.attributes]:
            if function and For(op).step == 1:
                checked.append(integer_attr(read_integer(op, facts.ROWS)))
                with op.location:
                    _guard(op, function)
        if checked:
            root.attributes[ROW_CHECKS] = ir.ArrayAttr.get(checked)


def _guard(loop: ir.Operation, function: ir.Operation) -> None:
    record = inner = append_argument(function, ir.IndexType.get())
    start, task = loop, enclosing(loop, "func.func")
    if task is not None and task != function:
        inner, start = append_argument(task, record.type), _pass_on(record, function, task)
    last = next(each for each in (start, *ancestors(start)) if each.block == body_of(function))
    with ir.InsertionPoint.after(last):
        _call(function, REQUIRE_ROWS, [record], [])
    with ir.InsertionPoint(loop):
        for old, new in zip(loop.results, _in_strips(For(loop), inner), strict=True):
            old.replace_all_uses_with(new)
    loop.erase()


def _pass_on(record: Value, function: ir.Operation, task: ir.Operation) -> ir.Operation:
    calls = ops_in(function, "func.call")
    (old,) = (each for each in calls if symbol_name(each, "callee") == symbol_name(task))
    with ir.InsertionPoint(old):
        new = create("func.call", [*old.operands, record], callee=old.attributes["callee"])
    old.erase()
    return new


def _in_strips(loop: For, record: Value) -> Values:
    """The rows from an unfit strip on are skipped."""

    def end_of_strip(first: Value) -> Value:
        return _call(loop.op, CHECK_ROWS, [record, first, loop.stop], [record.type])[0]

    def run_strip(state: Values) -> Values:
        first, end, *carried = state
        strip = clone(loop.op, {})
        del strip.attributes[facts.ROWS]
        strip.operands[0], strip.operands[1] = first, end
        for number, value in enumerate(carried, start=3):
            strip.operands[number] = value
        return [end, end_of_strip(end), *strip.results]

    state = [loop.start, end_of_strip(loop.start), *loop.initial]
    return while_loop(state, lambda state: ix.less(state[0], state[1]), run_strip)[2:]


def _call(user: AnyOp, name: str, arguments: Values, results: list[ir.Type]) -> Values:
    callee = runtime_function(user, name, [each.type for each in arguments], results)
    return list(create("func.call", arguments, results, callee=callee).results)
