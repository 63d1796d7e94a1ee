"""Moves on functions: their signatures, their calls, and which of them is checked."""

from collections.abc import Iterator
from functools import partial

from mlir import ir

from passloom.check.reduce.draft import (
    Draft,
    Edit,
    drop_argument,
    drop_operand,
    filled,
    rebuilt,
    replace,
    stand_in,
    without,
)
from passloom_plugin.core.building import Value, create
from passloom_plugin.core.traversal import (
    blocks_of,
    body_of,
    function_type,
    has_body,
    inline_block,
    is_used,
    ops_in,
    ops_of,
    symbol_name,
)

_RETURN = "func.return"


def check_callees(draft: Draft) -> Iterator[Edit]:
    """Checks another function, on arguments of the checker's choice, and erases the entry."""

    def switch(old: ir.Operation, new: ir.Operation) -> None:
        draft.entry, draft.arguments = symbol_name(new), None
        old.erase()

    functions = _functions(draft)
    for entry in filter(draft.is_entry, functions):
        yield from (partial(switch, entry, other) for other in functions if other != entry)


def inline_calls(draft: Draft) -> Iterator[Edit]:
    """Inlines a function of one block that is called once."""

    def inline(function: ir.Operation, call: ir.Operation) -> None:
        with ir.InsertionPoint(call):
            results = inline_block(body_of(function), call.operands)
        replace(call, results)
        function.erase()

    for function in _functions(draft):
        calls = _calls(draft, function)
        is_simple = len(list(blocks_of(function))) == 1 and not draft.is_entry(function)
        if is_simple and len(calls) == 1 and calls[0] not in ops_in(function):
            yield partial(inline, function, calls[0])


def drop_results(draft: Draft) -> Iterator[Edit]:
    for function in _functions(draft):
        numbers = reversed(range(len(function_type(function).results)))
        yield from (partial(_drop_result, draft, function, number) for number in numbers)


def drop_parameters(draft: Draft) -> Iterator[Edit]:
    for function in _functions(draft):
        numbers = reversed(range(len(body_of(function).arguments)))
        yield from (partial(_drop_parameter, draft, function, number) for number in numbers)


def return_early(draft: Draft) -> Iterator[Edit]:
    """Ends the entry after one of its ops, and returns that op's results."""

    def cut(function: ir.Operation, count: int) -> None:
        ops = ops_of(body_of(function))
        for op in reversed(ops[count:]):
            op.erase()
        with ir.InsertionPoint(body_of(function)):
            create(_RETURN, list(ops[count - 1].results))
        _update_signature(function)

    for function in _straight_entry(draft):
        ops = ops_of(body_of(function))[:-2]
        yield from (partial(cut, function, n + 1) for n, op in enumerate(ops) if len(op.regions))


def start_late(draft: Draft) -> Iterator[Edit]:
    """Makes a tensor or a buffer that the entry computes into a parameter."""

    def cut(function: ir.Operation, op: ir.Operation) -> None:
        replace(op, [body_of(function).add_argument(op.result.type, ir.Location.unknown())])
        _update_signature(function)
        draft.arguments = None

    for function in _straight_entry(draft):
        for op in reversed(ops_of(body_of(function))):
            if len(op.results) == 1 and isinstance(op.result.type, ir.ShapedType):
                yield partial(cut, function, op)


def _functions(draft: Draft) -> list[ir.Operation]:
    return [function for function in draft.ops("func.func") if has_body(function)]


def _straight_entry(draft: Draft) -> list[ir.Operation]:
    """The entry, or without one every function, if it has one block."""
    entries = (each for each in _functions(draft) if draft.entry is None or draft.is_entry(each))
    return [entry for entry in entries if len(list(blocks_of(entry))) == 1]


def _calls(draft: Draft, function: ir.Operation) -> list[ir.Operation]:
    name = symbol_name(function)
    return [call for call in draft.ops("func.call") if symbol_name(call, "callee") == name]


def _drop_result(draft: Draft, function: ir.Operation, number: int) -> None:
    for terminator in ops_in(function, _RETURN):
        drop_operand(terminator, number)
    for call in _calls(draft, function):
        dropped: Value = call.results[number]
        types = without([result.type for result in call.results], number)
        substitute = stand_in(dropped.type, call) if is_used(dropped) else dropped
        results = list(rebuilt(call, list(call.operands), types).results)
        replace(call, [*results[:number], substitute, *results[number:]])
    _update_signature(function)


def _drop_parameter(draft: Draft, function: ir.Operation, number: int) -> None:
    body = body_of(function)
    of = body.arguments[number].type
    twins = [each for each in without(list(body.arguments), number) if each.type == of]
    drop_argument(body, number, lambda: twins[0] if twins else filled(of, 1, ops_of(body)[0]))
    for call in _calls(draft, function):
        types = [result.type for result in call.results]
        replace(call, list(rebuilt(call, without(list(call.operands), number), types).results))
    if draft.is_entry(function) and draft.arguments is not None:
        del draft.arguments[number]
    _update_signature(function)


def _update_signature(function: ir.Operation) -> None:
    """To what the body now takes and returns. Attributes that no longer line up go."""
    old, returns = function_type(function), ops_in(function, _RETURN)
    results = [each.type for each in returns[0].operands] if returns else old.results
    new = ir.FunctionType.get(body_of(function).arguments.types, results)
    function.attributes["function_type"] = ir.TypeAttr.get(new)
    changes = {"arg_attrs": old.inputs != new.inputs, "res_attrs": old.results != new.results}
    for name, is_stale in changes.items():
        if is_stale and name in function.attributes:
            del function.attributes[name]
