"""Builds a program as one function."""

from collections.abc import Sequence

from mlir import ir

from passloom.array.emitter.nests import build_nest
from passloom.array.emitter.values import Environment, tensor_type, value_type
from passloom.array.emitter.wholes import build_step
from passloom.array.planner.program import Block, Line, Nest, Program, Read, Repeat, Type, values_in
from passloom.pipeline.contexts import new_context
from passloom.pipeline.source import UNNAMED
from passloom_plugin.core.building import Value, Values, create, declare_function, emit
from passloom_plugin.core.control import for_loop, while_loop
from passloom_plugin.dialects.runtime import KEEPS_FORMS
from passloom_plugin.formats.types import is_sparse


def build_module(program: Program) -> ir.Module:
    # The compiler's remarks call an op and its operands by the names in their locations.
    with new_context(), ir.Location.name(program.name, ir.Location.file(UNNAMED, 1, 1)):
        module, given = ir.Module.create(), Environment(program)
        kept = [number for number, each in enumerate(program.parameters) if each.keeps_forms]
        if kept:
            module.operation.attributes[KEEPS_FORMS] = ir.DenseI64ArrayAttr.get(kept)
        with ir.InsertionPoint(module.body):
            block = _declare(program)
        with ir.InsertionPoint(block):
            types = (program.types[number] for number in program.body.parameters)
            arguments = list(map(_unwrapped, block.arguments, types))
            if program.writes_in_place:
                _write_into(block.arguments[len(arguments)], arguments, given)
            results = [] if program.writes_in_place else _block(program.body, arguments, given)
            create("func.return", results)
    return module


def _declare(program: Program) -> ir.Block:
    pairs = zip(program.parameters, program.body.parameters, strict=True)
    inputs = [
        value_type(program.types[at]) if n.is_number else tensor_type(program.types[at], n.sizes)
        for n, at in pairs
    ]
    results = list(map(value_type, program.results))
    if program.writes_in_place:
        shaped = ir.ShapedType(results.pop())
        inputs.append(ir.MemRefType.get(shaped.shape, shaped.element_type))
    body = declare_function(program.name, inputs, results).regions[0]
    return body.blocks.append(*inputs, arg_locs=[ir.Location.unknown()] * len(inputs))


def _unwrapped(argument: Value, of: Type) -> Value:
    """As the nests take it. The compiler sees a fixed size through the cast."""
    if argument.type == (wanted := value_type(of)):
        return argument
    return emit("tensor.cast" if of.rank else "tensor.extract", argument, to=wanted)


def _write_into(buffer: Value, arguments: Values, given: Environment) -> None:
    """The last nest computes its result there."""
    body, (of,) = given.program.body, given.program.results
    *lines, last = body.lines
    assert isinstance(last.statement, Nest) and body.results == (Read(last.results[0]),)
    _block(Block(body.parameters, tuple(lines), ()), arguments, given)
    flags: dict[str, ir.Attribute] = dict.fromkeys(("restrict", "writable"), ir.UnitAttr.get())
    start = None
    # The sparsifier finds the buffer in the op that follows. Bufferization needs it beforehand.
    if not any(is_sparse(given.built[each].type) for each in values_in(last.statement)):
        start = emit("bufferization.to_tensor", buffer, to=tensor_type(of), **flags)
        del flags["restrict"]
    result = build_nest(last.statement, of, given, start)
    create("bufferization.materialize_in_destination", [result, buffer], regions=0, **flags)


def _block(block: Block, arguments: Sequence[Value], given: Environment) -> Values:
    given.built.update(zip(block.parameters, arguments, strict=True))
    for line in block.lines:
        given.built.update(zip(line.results, _line(line, given), strict=True))
    return list(map(given.whole, block.results))


def _line(line: Line, given: Environment) -> Values:
    statement, types = line.statement, [given.program.types[each] for each in line.results]
    if isinstance(statement, Nest):
        return [build_nest(statement, types[0], given)]
    if isinstance(statement, Repeat):
        return _loop(statement, given)
    return build_step(statement, types, given)


def _loop(loop: Repeat, given: Environment) -> Values:
    operands, condition = list(map(given.whole, loop.operands)), loop.condition
    if condition is None:
        start, stop, *state = operands
        return for_loop(start, stop, state, lambda n, own: _block(loop.step, [n, *own], given))
    return while_loop(
        operands,
        lambda state: _block(condition, state, given)[0],
        lambda state: _block(loop.step, state, given),
    )
