"""Programs of linalg ops and conversions on tensors of mixed formats."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir
from mlir.dialects import linalg

from passloom.check.generate.bodies import RandomBody, arithmetic_of
from passloom.check.generate.dice import Dice
from passloom.check.generate.formats import Freedom, is_read_only, random_encoding
from passloom.check.generate.function import FunctionBuilder
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    emit,
    integer,
    integer_attr,
    segments,
)
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.linalg import create_generic, indexing_map
from passloom_plugin.core.traversal import body_of
from passloom_plugin.formats.assembly import empty
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED
from passloom_plugin.formats.types import encoding_of, is_sparse, sparse_type

_SIZES = {1: (1, 4, 8, 12, 37), 2: (1, 2, 3, 4, 4, 6, 8), 3: (1, 2, 3, 4, 4), 4: (1, 2, 2, 3)}
"""By the number of loops, so that interpreting all of them stays quick."""
_LONG = (17, 20, 36)  # More than a vector or a register tile holds.
_PRODUCTS = {(1, 1): "dot", (1, 2): "vecmat", (2, 1): "matvec", (2, 2): "matmul"}
"""By the ranks of the factors."""


class _RandomTensor(NamedTuple):
    value: Value
    loops: tuple[int, ...]
    """The loop that indexes each dimension."""


def linalg_program(dice: Dice, function: FunctionBuilder) -> Values:
    algebra = _Algebra(dice, function)
    tensors: list[_RandomTensor] = []
    for _ in range(dice.weighted({1: 8, 2: 3, 3: 1})):
        tensors.append(algebra.step(tensors))
    *earlier, last = (tensor.value for tensor in tensors)
    return [*dice.subset(earlier, 0.3), _flattened(last) if dice.chance(0.1) else last]


class _Algebra:
    def __init__(self, dice: Dice, function: FunctionBuilder) -> None:
        self._dice, self._function = dice, function
        count = dice.weighted({1: 2, 2: 10, 3: 7, 4: 1})
        self._sizes = [dice.choice(_SIZES[count]) for _ in range(count)]
        if count in (2, 3) and dice.chance(0.1):
            self._sizes = dice.shuffled([dice.choice(_LONG), *[dice.pick(2, 3)] * (count - 1)])
        self._dynamic = dice.subset(range(count), dice.pick(0, 0, 0.5, 1))
        real = {integer(64): 4, integer(32): 4, ir.F64Type.get(): 5, ir.F32Type.get(): 2}
        rare = dict.fromkeys([integer(1), integer(8), ir.ComplexType.get(ir.F64Type.get())], 1)
        self._element = dice.weighted({**real, **rare})

    def step(self, earlier: list[_RandomTensor]) -> _RandomTensor:
        dice = self._dice
        inputs = [each for each in earlier[-1:] if each.loops]
        if dice.chance(0.3):
            source = inputs[0] if inputs else self._parameter(self._subscripts())
            unary = {self._convert: 4, self._named: 3, self._elementwise: 1, self._repeated: 2}
            return dice.weighted(unary)(source)
        count = dice.weighted({1: 4, 2: 10, 3: 4, 4: 1})
        while len(inputs) < count:
            is_like_first = inputs and dice.chance(0.35)
            reusable = [each for each in earlier + inputs if each.loops]
            if reusable and dice.chance(0.08):
                inputs.append(dice.choice(reusable))
            else:
                loops = inputs[0].loops if is_like_first else self._subscripts()
                inputs.append(self._parameter(loops, sparse=0.6 if inputs else 0.95))
        return self._generic(dice.shuffled(inputs))

    def _subscripts(self) -> tuple[int, ...]:
        loops = range(len(self._sizes))
        rank = min(len(loops), self._dice.weighted({1: 3, 2: 10, 3: 2}))
        chosen = self._dice.sample(loops, rank)
        return tuple(sorted(chosen) if self._dice.chance(0.75) else chosen)

    def _type(self, loops: Sequence[int], sparse: float, *, is_result: bool = False) -> ir.Type:
        sizes = [self._sizes[loop] for loop in loops]
        dynamic = ir.ShapedType.get_dynamic_size()
        shape = [dynamic if loop in self._dynamic else self._sizes[loop] for loop in loops]
        if not loops or not self._dice.chance(sparse):
            return ir.RankedTensorType.get(shape, self._element)
        # Only a parameter's blocks tell the checker what a dynamic size must be a multiple of.
        blocks = not (is_result and dynamic in shape)
        encoding = random_encoding(self._dice, sizes, Freedom(blocks, read_only=not is_result))
        return sparse_type(shape, self._element, encoding)

    def _parameter(self, loops: tuple[int, ...], sparse: float = 0.8) -> _RandomTensor:
        return _RandomTensor(self._function.parameter(self._type(loops, sparse)), loops)

    def _convert(self, source: _RandomTensor) -> _RandomTensor:
        of = self._type(source.loops, 0.8 if is_sparse(source.value.type) else 1, is_result=True)
        return _RandomTensor(emit("sparse_tensor.convert", source.value, to=of), source.loops)

    def _named(self, source: _RandomTensor) -> _RandomTensor:
        """A product that contracts the last dimension of `source`, or an element-wise op."""
        *kept, inner = source.loops
        free = self._dice.subset([n for n in range(len(self._sizes)) if n not in source.loops][:1])
        product = _PRODUCTS.get((len(source.loops), 1 + len(free)))
        if product and self._dice.chance(0.7):
            name, other, result = product, (inner, *free), (*kept, *free)
        else:
            name, other, result = self._dice.pick("add", "mul"), source.loops, source.loops
        inputs = [source, self._parameter(other, sparse=0.5)]
        operands = [*(each.value for each in inputs), self._initial(result, inputs, is_read=True)]
        counts = segments(2, 1)
        op = create(
            f"linalg.{name}", operands, [operands[-1].type], regions=1, operandSegmentSizes=counts
        )
        linalg.fill_builtin_region(op)  # type: ignore[attr-defined]
        return _RandomTensor(op.result, result)

    def _elementwise(self, source: _RandomTensor) -> _RandomTensor:
        """An `arith` op on whole tensors."""
        ops = arithmetic_of(self._element)
        if isinstance(self._element, ir.ComplexType) or self._dynamic or not _can_build(source):
            return self._convert(source)
        other = self._function.parameter(source.value.type)
        name = self._dice.pick(ops.add, ops.subtract, ops.multiply)
        return _RandomTensor(emit(name, source.value, other), source.loops)

    def _repeated(self, source: _RandomTensor) -> _RandomTensor:
        """A loop that carries a tensor, as a solver's does."""
        other = self._parameter(self._subscripts())

        def body(_: Value, carried: Values) -> Values:
            inputs = [_RandomTensor(carried[0], source.loops), other]
            blank = self._initial(source.loops, inputs, is_read=True, of=source.value.type)
            output = inputs[0] if self._dice.chance(0.3) else _RandomTensor(blank, source.loops)
            return [self._compute(inputs, output, accumulates=True).value]

        if not _can_build(source):
            return self._convert(source)
        return _RandomTensor(for_loop(0, 2, [source.value], body)[0], source.loops)

    def _generic(self, inputs: list[_RandomTensor]) -> _RandomTensor:
        dice, used = self._dice, _loops_of(inputs)
        kept = dice.subset(used, dice.pick(0.6, 0.6, 1))
        result = tuple(dice.shuffled(kept) if dice.chance(0.2) else kept)
        accumulates = len(result) < len(used) or dice.chance(0.25)
        output = _RandomTensor(self._initial(result, inputs, is_read=accumulates), result)
        return self._compute(inputs, output, accumulates=accumulates)

    def _compute(
        self, inputs: list[_RandomTensor], output: _RandomTensor, *, accumulates: bool
    ) -> _RandomTensor:
        dice, used, operands, result = (
            self._dice,
            _loops_of(inputs),
            [*inputs, output],
            output.loops,
        )
        order = dice.shuffled(used) if dice.chance(0.2) else used
        generic = create_generic(
            [each.value for each in operands],
            [indexing_map(each.loops, order) for each in operands],
            ("parallel" if loop in result else "reduction" for loop in order),
        )
        *elements, total = body_of(generic).arguments
        body = RandomBody(dice, self._element, len(order))
        # Which zeros a computed tensor stores is up to the pass, so no semiring op may read one.
        is_semiring = len(inputs) <= 2 and all(
            is_sparse(each.value.type) and self._function.takes(each.value) for each in inputs
        )
        with ir.InsertionPoint(body_of(generic)):
            if is_semiring and dice.chance(0.25):
                term = body.semiring_term(elements)
                combine = body.semiring_sum
            else:
                term = body.term(dice.shuffled(elements + dice.subset(elements, 0.1)))
                combine = body.accumulate
            create("linalg.yield", [combine(total, term) if accumulates else term])
        return _RandomTensor(generic.result, result)

    def _initial(
        self,
        loops: Sequence[int],
        inputs: list[_RandomTensor],
        *,
        is_read: bool,
        of: ir.Type | None = None,
    ) -> Value:
        dice, of = self._dice, of or self._type(loops, sparse=0.45, is_result=True)
        if dice.chance(0.35 if is_read else 0.1):
            return self._function.parameter(of)

        def size(loop: int) -> ix.Index:
            source = next(each for each in inputs if loop in each.loops)
            is_dynamic = loop in self._dynamic
            return ix.size_of(source.value, source.loops.index(loop)) if is_dynamic else 0

        blank = empty(of, [size(loop) for loop in loops])
        if is_sparse(of) or not is_read:
            return blank
        start = constant(self._element, dice.pick(0, 0, 1))
        filled: Value = linalg.fill(start, outs=[blank])  # type: ignore[call-arg]
        return filled


def _can_build(like: _RandomTensor) -> bool:
    encoding = encoding_of(like.value.type)
    return encoding is None or not is_read_only(encoding)


def _loops_of(tensors: list[_RandomTensor]) -> list[int]:
    return sorted({loop for tensor in tensors for loop in tensor.loops})


def _flattened(tensor: Value) -> Value:
    """As a vector, if it has several dimensions."""
    of = ir.RankedTensorType(tensor.type)
    if of.rank < 2:
        return tensor
    shape = [math.prod(of.shape) if of.has_static_shape else of.get_dynamic_size()]
    vector: ir.Type = ir.RankedTensorType.get(shape, of.element_type)
    if is_sparse(of):
        vector = sparse_type(shape, of.element_type, Encoding((Level(COMPRESSED, Axis(0)),)))
    group = ir.ArrayAttr.get([integer_attr(dimension) for dimension in range(of.rank)])
    return emit("tensor.collapse_shape", tensor, to=vector, reassociation=ir.ArrayAttr.get([group]))
