"""The linalg dialect. Every structured op, named or generic, is its indexing maps and its body."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.check.interpreter.affine_maps import AffineMap
from passloom.check.interpreter.arrays import array_of, points, require_same_shape
from passloom.check.interpreter.code import Block, Name, Op
from passloom.check.interpreter.dialects.operands import IndexedOperand
from passloom.check.interpreter.dialects.semiring import ABSENT, SEMIRING_OPS, BodyEvaluator
from passloom.check.interpreter.dialects.skipping import Skipper
from passloom.check.interpreter.dialects.tensor import blank, dense
from passloom.check.interpreter.elementwise import FUNCTIONS
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import RULES, Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined, read_by
from passloom.check.interpreter.types import TensorType, is_sparse

_CHOOSING = ("sparse_tensor.reduce", "sparse_tensor.select")


@rule("linalg.generic", takes_poison=True)
def structured(frame: Frame, op: Op, *values: Any) -> list[Any]:
    """Runs the body at each point of the loops, in order."""
    described = zip(op.operands, values, op.attributes["indexing_maps"], strict=True)
    operands = [IndexedOperand.of(frame, name.type, *rest) for name, *rest in described]
    block, sizes, outer_point = op.regions[0][0], _loop_sizes(operands), frame.point
    outputs = operands[len(operands) - len(block.ops[-1].operands) :]
    has_semiring = any(each.name in SEMIRING_OPS for each in block.ops)
    run = _run_sparse if has_semiring or any(each.is_sparse for each in operands) else _run_dense
    with frame.machine.printing_in_any_order():
        run(frame, op, operands, outputs, sizes)
    frame.point = outer_point
    return [each.result(frame) for each in outputs if isinstance(each.type, TensorType)]


def _loop_sizes(operands: Sequence[IndexedOperand]) -> list[int]:
    sizes: dict[int, int] = {}
    for number, operand in enumerate(operands):
        for loop, size in zip(operand.subscripts.plain, operand.shape, strict=True):
            if loop is not None and sizes.setdefault(loop, size) != size:
                raise UndefinedBehaviourError(
                    f"loop {loop} has the size {sizes[loop]}, but {size} in operand {number}"
                )
    return [sizes[loop] for loop in range(operands[0].subscripts.input_count)]


def _run_dense(
    frame: Frame,
    op: Op,
    operands: list[IndexedOperand],
    outputs: list[IndexedOperand],
    sizes: list[int],
) -> None:
    frame.machine.spend_on(sizes)
    for point in points(sizes):
        frame.point, elements = point, [read_by(op, each.read(point)) for each in operands]
        for output, result in zip(outputs, frame.run(op.regions[0], *elements), strict=True):
            output.write(point, result)


def _run_sparse(
    frame: Frame,
    op: Op,
    operands: list[IndexedOperand],
    outputs: list[IndexedOperand],
    sizes: list[int],
) -> None:
    block, input_count = op.regions[0][0], len(operands) - len(outputs)
    starts_empty = [each.is_sparse and not each.elements for each in outputs]
    for accumulator, output in zip(block.arguments[input_count:], outputs, strict=False):
        _start_from_identity(frame, block, accumulator, output)
    body, skipper = BodyEvaluator(frame, op), Skipper(frame, op, operands, len(outputs), sizes)
    for point in skipper.points():
        frame.point = point
        results = body.evaluate(block, [read_by(op, each.read(point)) for each in operands])
        for output, result in zip(outputs, results, strict=True):
            output.write(point, result)
    skipper.finish()
    is_arithmetic = not any(each.name in SEMIRING_OPS for each in block.ops)
    if is_arithmetic and not any(each.is_sparse for each in operands[:input_count]):
        for output in itertools.compress(outputs, starts_empty):
            output.drop_zeros()
    elif starts_empty == [True] and not any(each.name in _CHOOSING for each in block.ops):
        _keep_mask(skipper, operands)


def _start_from_identity(
    frame: Frame, block: Block, accumulator: Name, output: IndexedOperand
) -> None:
    """A `sparse_tensor.reduce` into `tensor.empty` starts from its identity."""
    for op in block.ops:
        if op.name == "sparse_tensor.reduce" and accumulator in op.operands[:2]:
            frame.execute(each for each in block.ops if each.name.endswith(".constant"))
            if isinstance(output.elements, View) and op.operands[2] in frame.values:
                cells, identity = output.elements.buffer.cells, frame.values[op.operands[2]]
                cells[:] = [identity if type(each) is Poison else each for each in cells]


def _keep_mask(skipper: Skipper, operands: list[IndexedOperand]) -> None:
    """A masked sum has all the entries of its mask, with zeros where no term falls."""
    *inputs, output = operands
    for number, mask in enumerate(inputs):
        is_aligned = set(mask.subscripts.plain) == set(output.subscripts.plain)
        if mask.is_sparse and is_aligned and skipper.reduces_only_with(number):
            for indices in mask.pattern():
                if output.read(indices) is ABSENT:
                    output.write(indices, output.type.element.zero)
            return


def is_on_sparse_elements(op: Op) -> bool:
    """Whether it is an element-wise op, such as `arith.mulf`, on whole sparse tensors."""
    return (
        op.name in FUNCTIONS
        and isinstance(op.operands[0].type, TensorType)
        and any(is_sparse(name.type) for name in (*op.operands, *op.results))
    )


def on_sparse_elements(frame: Frame, op: Op, *tensors: Any) -> list[Any]:
    """It means the generic op that has it as its body, so that absent entries stay absent."""
    scalar, shape = op.on_elements(), tensors[0].shape
    scalar.step = RULES[op.name](scalar)
    body = Block(scalar.operands, [scalar, replace(scalar, operands=scalar.results)])
    names = [*op.operands, *op.results]
    maps = {"indexing_maps": [AffineMap.identity(len(shape))] * len(names)}
    generic = replace(op, operands=names, attributes=maps, regions=[[body]])
    blanks = [blank(frame, op, name.type, shape) for name in op.results]
    return structured(frame, generic, *tensors, *blanks)


@rule("linalg.index")
def index(frame: Frame, op: Op) -> Any:
    return frame.point[op.attributes["dim"]]


@rule("linalg.softmax")
def softmax(frame: Frame, op: Op, source: Any, destination: Any) -> Any:
    require_same_shape(source.shape, destination.shape)
    array = source.read() if isinstance(source, View) else dense(frame, source)
    numbers = np.array(list(map(defined, array.flat)), float).reshape(array.shape)
    along, element = op.attributes["dimension"], op.operands[1].type.element
    with np.errstate(all="ignore"):
        powers = np.exp(numbers - numbers.max(along, keepdims=True, initial=-np.inf))
        shares = powers / powers.sum(along, keepdims=True)
    result = array_of(array.shape, map(element.fit, shares.ravel().tolist()))
    return destination.write(result) if isinstance(destination, View) else result
