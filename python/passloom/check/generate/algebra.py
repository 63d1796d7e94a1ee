"""Programs of linalg ops and conversions on tensors of mixed formats."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from passloom.check.generate.bodies import RandomBody, arithmetic_of
from passloom.check.generate.formats import has_long_side
from passloom.check.generate.tensors import Tensors, is_structured, named_op
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit, integer_attr
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.linalg import create_generic, indexing_map
from passloom_plugin.core.traversal import body_of
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED, DENSE
from passloom_plugin.formats.types import is_sparse, sparse_type

_SIZES = {1: (1, 4, 8, 12, 37), 2: (1, 2, 3, 4, 4, 6, 8), 3: (1, 2, 3, 4, 4), 4: (1, 2, 2, 3)}
"""By the number of loops, so that interpreting all of them stays quick."""
_LONG = (17, 20, 36)  # More than a vector or a register tile holds.
_VAST = (3 << 20, 3 << 32, 3 << 40)  # No workspace may have room for each coordinate.
_PRODUCTS = {(1, 1): "dot", (1, 2): "vecmat", (2, 1): "matvec", (2, 2): "matmul"}
"""By the ranks of the factors."""


class _RandomTensor(NamedTuple):
    value: Value
    loops: tuple[int, ...]
    """The loop that indexes each dimension."""


def linalg_program(tensors: Tensors) -> Values:
    dice = tensors.dice
    count = dice.weighted({1: 2, 2: 10, 3: 7, 4: 1})
    sizes = [dice.choice(_SIZES[count]) for _ in range(count)]
    if count in (2, 3) and dice.chance(0.1):
        sizes = dice.shuffled([dice.choice(_LONG), *[dice.pick(2, 3)] * (count - 1)])
    *earlier, last = _Algebra(tensors, sizes).steps()
    return [*dice.subset(earlier, 0.3), _flattened(last) if dice.chance(0.1) else last]


def long_program(tensors: Tensors) -> Values:
    """Some loops are far too long to run, so only those over entries will do."""
    dice = tensors.dice
    others = (dice.pick(3, 4, *_VAST) for _ in range(dice.pick(1, 2, 2)))
    *earlier, last = _Algebra(tensors, dice.shuffled([dice.choice(_VAST), *others])).steps()
    return [*dice.subset(earlier, 0.3), last]


def pattern_program(tensors: Tensors) -> Values:
    """Most results have the format of the first operand, and so may share its pattern."""
    dice, count = tensors.dice, tensors.dice.pick(2, 3, 3, 4)
    sizes = [dice.choice(_SIZES[count]) for _ in range(count)]
    *earlier, last = _Algebra(tensors, sizes).steps_on_one_pattern()
    return [*dice.subset(earlier, 0.3), last]


class _Algebra:
    def __init__(self, tensors: Tensors, sizes: list[int]) -> None:
        self._tensors, self._dice, self._function = tensors, tensors.dice, tensors.function
        self._element, self._sizes, self._is_long = tensors.element, sizes, has_long_side(sizes)
        # The checker would choose a short size for a long loop.
        share = 0 if self._is_long else self._dice.pick(0, 0, 0.5, 1)
        self._dynamic = self._dice.subset(range(len(sizes)), share)

    def steps(self) -> Values:
        tensors: list[_RandomTensor] = []
        for _ in range(self._dice.weighted({1: 8, 2: 3, 3: 1})):
            tensors.append(self._step(tensors))
        return [tensor.value for tensor in tensors]

    def steps_on_one_pattern(self) -> Values:
        dice, loops = self._dice, self._dice.shuffled(range(len(self._sizes)))
        depth = dice.pick(1, 2, 2)
        formats = [*(dice.pick(DENSE, COMPRESSED) for _ in range(depth - 1)), COMPRESSED]

        def on_pattern(spare: Sequence[int]) -> tuple[ir.Type, tuple[int, ...]]:
            """With some dense levels below it."""
            stored = [*loops[:depth], *dice.subset([n for n in loops[depth:] if n in spare])]
            own = dice.shuffled(stored) if dice.chance(0.2) else stored
            kinds = itertools.chain(formats, itertools.repeat(DENSE))
            levels = tuple(Level(next(kinds), Axis(own.index(loop))) for loop in stored)
            dynamic = [at for at, loop in enumerate(own) if loop in self._dynamic]
            sizes = [self._sizes[loop] for loop in own]
            return self._tensors.type(sizes, dynamic, Encoding(levels)), tuple(own)

        of, own = on_pattern(loops)
        members = [_RandomTensor(self._function.parameter(of), own)]

        def operands() -> list[_RandomTensor]:
            dense = (self._parameter(self._subscripts(), sparse=0) for _ in range(dice.pick(0, 1)))
            return [members[-1], *dice.subset(members[:-1], 0.6), *dense]

        for _ in range(dice.pick(1, 2, 3)):
            inputs = operands()
            of, own = on_pattern(used := _loops_of(inputs))
            sums = len(own) < len(used)
            output = _RandomTensor(self._initial(own, inputs, is_read=sums, of=of), own)
            members.append(self._compute(inputs, output, accumulates=sums, vanishes=True))
        return [*(each.value for each in members[1:]), self._generic(operands()).value]

    def _step(self, earlier: list[_RandomTensor]) -> _RandomTensor:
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
        dynamic = [at for at, loop in enumerate(loops) if loop in self._dynamic]
        # Only a parameter's blocks tell the checker what a dynamic size must be a multiple of.
        blocks = not (is_result and dynamic)
        encoding = self._tensors.encoding(sizes, sparse, blocks=blocks, is_result=is_result)
        return self._tensors.type(sizes, dynamic, encoding)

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
        return _RandomTensor(named_op(name, operands), result)

    def _elementwise(self, source: _RandomTensor) -> _RandomTensor:
        """An `arith` op on whole tensors."""
        ops = arithmetic_of(self._element)
        if (
            isinstance(self._element, ir.ComplexType)
            or self._dynamic
            or not self._tensors.sparse_results
            or is_structured(source.value)
        ):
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

        if is_structured(source.value) or (
            is_sparse(source.value.type) and not self._tensors.sparse_results
        ):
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
        self,
        inputs: list[_RandomTensor],
        output: _RandomTensor,
        *,
        accumulates: bool,
        vanishes: bool = False,
    ) -> _RandomTensor:
        """If it `vanishes`, the body is zero wherever the operands of some shape all are."""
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
            if self._is_long or vanishes:
                alike: dict[frozenset[int], Values] = {}
                for each, element in zip(inputs, elements, strict=True):
                    alike.setdefault(frozenset(each.loops), []).append(element)
                term, combine = body.product_of_sums(alike.values()), body.sum
            elif is_semiring and dice.chance(0.25):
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

        return self._tensors.initial(of, list(map(size, loops)), is_read=is_read)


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
