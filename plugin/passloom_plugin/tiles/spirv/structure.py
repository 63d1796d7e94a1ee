"""SPIR-V's loops and selections from callbacks. Values cross their edges in variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, emit, segments
from passloom_plugin.core.traversal import body_of, enclosing
from passloom_plugin.tiles.spirv.instructions import as_word, instruction, predicate, read, write
from passloom_plugin.tiles.spirv.types import FUNCTION, enum, pointer


@dataclass(frozen=True)
class Variable:
    address: Value
    type: ir.Type

    @staticmethod
    def of(of: ir.Type) -> "Variable":
        """A new variable, in the function's first block as SPIR-V requires."""
        function = enclosing(ir.InsertionPoint.current.block.owner, "spirv.func")
        assert function is not None
        with ir.InsertionPoint.at_block_begin(body_of(function)):
            storage = enum("storage_class", FUNCTION)
            return Variable(
                emit("spirv.Variable", to=pointer(of, FUNCTION), storage_class=storage), of
            )

    @staticmethod
    def holding(value: Value) -> "Variable":
        variable = Variable.of(value.type)
        variable.set(value)
        return variable

    def get(self) -> Value:
        return read(self.address, self.type)

    def set(self, value: Value) -> None:
        write(self.address, value)


def get_all(variables: Sequence[Variable]) -> Values:
    return [variable.get() for variable in variables]


def set_all(variables: Sequence[Variable], values: Sequence[Value]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set(value)


def repeat(goes_on: Callable[[], Value], body: Callable[[], object]) -> None:
    loop = create("spirv.mlir.loop", regions=1, loop_control=enum("loop_control", "None"))
    entry, header, test, work, latch, merge = (loop.regions[0].blocks.append() for _ in range(6))
    for block, successor in (entry, header), (header, test), (latch, header):
        with ir.InsertionPoint(block):
            _jump(successor)
    with ir.InsertionPoint(test):
        _fork(goes_on(), work, merge)
    with ir.InsertionPoint(work):
        body()
        _jump(latch)
    with ir.InsertionPoint(merge):
        create("spirv.mlir.merge")


def loop_while(
    start: Sequence[Value], goes_on: Callable[..., Value], step: Callable[..., Sequence[Value]]
) -> Values:
    """Both callbacks get the carried values as their arguments."""
    state = [Variable.holding(value) for value in start]
    repeat(lambda: goes_on(*get_all(state)), lambda: set_all(state, step(*get_all(state))))
    return get_all(state)


def count_to(stop: Value, body: Callable[[Value], object]) -> None:
    def step(number: Value) -> Values:
        body(number)
        return [instruction("IAdd", number, as_word(1))]

    loop_while([as_word(0)], lambda number: predicate("ULessThan", number, stop), step)


def choose(
    condition: Value,
    types: Sequence[ir.Type],
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> Values:
    results = [Variable.of(each) for each in types]
    control = enum("selection_control", "None")
    selection = create("spirv.mlir.selection", regions=1, selection_control=control)
    header, first, second, merge = (selection.regions[0].blocks.append() for _ in range(4))
    with ir.InsertionPoint(header):
        _fork(condition, first, second)
    for block, build in (first, then), (second, otherwise):
        with ir.InsertionPoint(block):
            set_all(results, build())
            _jump(merge)
    with ir.InsertionPoint(merge):
        create("spirv.mlir.merge")
    return get_all(results)


def _jump(to: ir.Block) -> None:
    ir.Operation.create("spirv.Branch", successors=[to])


def _fork(condition: Value, then: ir.Block, otherwise: ir.Block) -> None:
    ir.Operation.create(
        "spirv.BranchConditional",
        operands=[condition],
        attributes={"operandSegmentSizes": segments(1, 0, 0)},
        successors=[then, otherwise],
    )
