"""Programs on tensors that a lowering lets share memory.

Old tensors stay in use after views and updates of them, so a missing copy changes a result.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlir import ir

from passloom.check.generate.bodies import arithmetic_of
from passloom.check.generate.slices import (
    Shaped,
    Window,
    partly_dynamic,
    random_window,
    reduced,
    slicing,
)
from passloom.check.generate.tensors import Tensors, named_op
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    create,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import branch, for_loop, while_loop
from passloom_plugin.core.linalg import create_generic, indexing_map
from passloom_plugin.core.traversal import body_of
from passloom_plugin.formats.encoding import Encoding

_SIZES = {1: (4, 12, 20), 2: (2, 3, 4, 6, 9), 3: (1, 2, 3, 4)}
_MOST_DEPTH = 2


def views_program(tensors: Tensors) -> Values:
    dice, viewer = tensors.dice, _Viewer(tensors)
    rank = dice.weighted({1: 2, 2: 6, 3: 2})
    viewer.parameter([dice.choice(_SIZES[rank]) for _ in range(rank)])
    viewer.take_steps(dice.randint(2, 6))
    *earlier, last = viewer.in_scope
    return [each.value for each in (*dice.subset(earlier, 0.3), last)]


class _Viewer:
    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._dice, self._depth = tensors, tensors.dice, 0
        self._hides = self._dice.chance(0.5)
        """Whether the types leave out their sizes."""
        self._sparse = self._dice.pick(0, 0, 0.6)
        self._encodings: dict[tuple[int, ...], Encoding | None] = {}
        self.in_scope: list[Shaped] = []

    def parameter(self, shape: list[int]) -> Value:
        value = self._tensors.parameter(shape, self._encoding(shape), hides=self._hides)
        self.in_scope.append(Shaped(value, shape))
        return value

    def take_steps(self, count: int) -> None:
        may_nest = self._depth < _MOST_DEPTH
        steps: dict[Callable[[Shaped], Shaped], int] = {
            self._slice: 5,
            self._insert_slice: 3,
            self._insert: 2,
            self._reshape: 3,
            self._update: 4,
            self._overwrite_part: 2,
            self._product: 3,
            self._through_a_format: 1,
            self._branch: 2 * may_nest,
            self._loop: 2 * may_nest,
            self._call: may_nest,
        }
        for _ in range(count):
            self.in_scope.append(self._dice.weighted(steps)(self._recent(self.in_scope)))

    def _recent(self, tensors: Sequence[Shaped]) -> Shaped:
        return tensors[-1] if self._dice.chance(0.6) else self._dice.choice(tensors)

    def _encoding(self, shape: Sequence[int]) -> Encoding | None:
        """Tensors of one shape have one type, so that they can take each other's place."""
        new = self._tensors.encoding(shape, self._sparse, is_result=True)
        return self._encodings.setdefault(tuple(shape), new)

    def _type(self, shape: Sequence[int]) -> ir.Type:
        return self._tensors.type(shape, range(len(shape) * self._hides), self._encoding(shape))

    def _of_shape(self, shape: list[int]) -> Value:
        """Mostly a tensor in scope or a part of one, if there is any."""
        dice = self._dice
        if dice.chance(0.1) and not self._encoding(shape):
            return self._uniform(shape)
        if (alike := [each for each in self.in_scope if each.shape == shape]) and dice.chance(0.8):
            return self._recent(alike).value
        for whole in dice.shuffled(each for each in self.in_scope if len(each.shape) == len(shape)):
            margins = [extent - size for extent, size in zip(whole.shape, shape, strict=True)]
            if min(margins) >= 0 and any(margins):
                offsets = [dice.pick(0, each) for each in margins]
                return self._part(whole, Window(offsets, shape, [1] * len(shape)), shape).value
        return self.parameter(shape)

    def _uniform(self, shape: list[int]) -> Value:
        element, fixed = self._tensors.element, self._tensors.type(shape, (), None)
        one = 1 if isinstance(element, ir.IntegerType) else 1.0
        if isinstance(element, ir.ComplexType) or self._dice.chance(0.5):
            return self._tensors.initial(self._type(shape), shape, is_read=True)
        ones = emit("arith.constant", to=fixed, value=ir.Attribute.parse(f"dense<{one}> : {fixed}"))
        return emit("tensor.cast", ones, to=self._type(shape))

    # Views

    def _part(self, whole: Shaped, window: Window, shape: list[int]) -> Shaped:
        value = slicing(self._dice, [whole.value], window, self._type(shape), hides=self._hides)
        return Shaped(value, shape)

    def _slice(self, source: Shaped) -> Shaped:
        window = random_window(self._dice, source.shape)
        return self._part(source, window, reduced(self._dice, window.sizes, hides=self._hides))

    def _reshape(self, source: Shaped) -> Shaped:
        """Joins two dimensions, or splits one."""
        dice, shape, sizes = self._dice, list(source.shape), list[Value]()
        joins = len(shape) > dice.pick(1, 2)
        at = dice.randrange(len(shape) - joins)
        if joins:
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
        else:
            factor = math.gcd(shape[at], dice.pick(2, 3, 4))
            shape[at : at + 1] = dice.shuffled([factor, shape[at] // factor])
        if dice.chance(0.3):
            listed = ir.RankedTensorType.get([len(shape)], ir.IndexType.get())
            new = emit("tensor.from_elements", *ix.values(shape), to=listed)
            return Shaped(emit("tensor.reshape", source.value, new, to=self._type(shape)), shape)
        groups = [[integer_attr(each)] for each in range(max(len(shape), len(source.shape)))]
        groups[at] += groups.pop(at + 1)
        attributes: dict[str, ir.Attribute] = {}
        attributes["reassociation"] = ir.ArrayAttr.get(list(map(ir.ArrayAttr.get, groups)))
        if not joins:
            attributes["static_output_shape"], sizes = partly_dynamic(dice, shape, self._hides)
        name = "tensor.collapse_shape" if joins else "tensor.expand_shape"
        return Shaped(emit(name, source.value, *sizes, to=self._type(shape), **attributes), shape)

    # Updates, which may happen in place

    def _insert_slice(self, source: Shaped) -> Shaped:
        dice, hides = self._dice, self._hides
        window = random_window(dice, source.shape)
        part = self._part(source, window, reduced(dice, window.sizes, hides=hides))
        new = self._update(part).value if dice.chance(0.4) else self._of_shape(part.shape)
        value = slicing(dice, [new, source.value], window, source.value.type, hides=hides)
        return source._replace(value=value)

    def _insert(self, source: Shaped) -> Shaped:
        if self._encoding(source.shape):  # That takes only entries that come after its last.
            return self._update(source)
        other = self._recent(self.in_scope)
        element = emit("tensor.extract", other.value, *self._place_in(other))
        value = emit("tensor.insert", element, source.value, *self._place_in(source))
        return source._replace(value=value)

    def _place_in(self, tensor: Shaped) -> Values:
        return ix.values([self._dice.randrange(size) for size in tensor.shape])

    def _update(self, source: Shaped) -> Shaped:
        """Subtracts another tensor, which may be transposed, or overwrites with it."""
        dice, loops = self._dice, list(range(len(source.shape)))
        order = dice.shuffled(loops) if dice.chance(0.3) else loops
        other = self._operand([source.shape[at] for at in order], sparse=0.25)
        maps = [indexing_map(each, loops) for each in (order, loops)]
        generic = create_generic([other, source.value], maps, ["parallel"] * len(loops))
        new, old = body_of(generic).arguments
        with ir.InsertionPoint(body_of(generic)):
            subtract = arithmetic_of(self._tensors.element).subtract
            create("linalg.yield", [emit(subtract, old, new) if dice.chance(0.7) else new])
        return source._replace(value=generic.result)

    def _overwrite_part(self, source: Shaped) -> Shaped:
        """Through subscripts that miss some elements, with a small tensor or a part of another."""
        dice, loops = self._dice, list(range(len(source.shape)))
        spans = [range(dice.pick(0, size > 1), size, dice.pick(1, 2)) for size in source.shape]
        subscripts = [ir.AffineDimExpr.get(n) * at.step + at.start for n, at in enumerate(spans)]
        part = ir.AffineMapAttr.get(ir.AffineMap.get(len(loops), 0, subscripts))
        inputs = [self._of_shape(list(map(len, spans))), self._of_shape(source.shape)]
        maps = [indexing_map(loops, loops), part, part]
        generic = create_generic([*inputs, source.value], maps, ["parallel"] * len(loops))
        with ir.InsertionPoint(body_of(generic)):
            create("linalg.yield", [body_of(generic).arguments[dice.pick(0, 1)]])
        return source._replace(value=generic.result)

    def _product(self, source: Shaped) -> Shaped:
        """Adds a matrix times the source to another tensor."""
        if len(source.shape) > 2:
            return self._update(source)
        inner, *columns = source.shape
        shape = [self._dice.pick(inner, inner, 3), *columns]
        matrix = self._operand([shape[0], inner], sparse=0.7)
        operands = [matrix, source.value, self._of_shape(shape)]
        return Shaped(named_op("matmul" if columns else "matvec", operands), shape)

    def _operand(self, shape: list[int], sparse: float) -> Value:
        if (encoding := self._tensors.encoding(shape, sparse)) is None:
            return self._of_shape(shape)
        return self._tensors.parameter(shape, encoding, hides=self._hides)

    def _through_a_format(self, source: Shaped) -> Shaped:
        encoding = self._tensors.encoding(source.shape, 1, is_result=True)
        of = self._tensors.type(source.shape, range(len(source.shape) * self._hides), encoding)
        stored = emit("sparse_tensor.convert", source.value, to=of)
        return source._replace(value=emit("sparse_tensor.convert", stored, to=source.value.type))

    # Control flow

    def _region(self, shape: list[int], given: Values, count: int) -> Values:
        """Its steps see the `given` tensors too, and it yields `count`. All have the `shape`."""
        outer = self.in_scope
        self.in_scope = [*outer, *(Shaped(each, shape) for each in given)]
        self._depth += 1
        self.take_steps(self._dice.randint(0, 2))
        results = [self._of_shape(shape) for _ in range(count)]
        self.in_scope, self._depth = outer, self._depth - 1
        return results

    def _last_of(self, results: Values, shape: list[int]) -> Shaped:
        """The others come into scope."""
        self.in_scope += [Shaped(each, shape) for each in results[:-1]]
        return Shaped(results[-1], shape)

    def _branch(self, source: Shaped) -> Shaped:
        dice, types = self._dice, [source.value.type] * self._dice.pick(1, 2)

        def side() -> Values:
            return self._region(source.shape, [source.value], len(types))

        holds = self._tensors.function.parameter(integer(1))
        if dice.chance(0.2) and not self._encoding(source.shape):
            results = [emit("arith.select", holds, source.value, self._of_shape(source.shape))]
        elif dice.chance(0.3):
            results = _switch(holds, types, side)
        else:
            results = branch(holds, types, side, side)
        return self._last_of(results, source.shape)

    def _loop(self, source: Shaped) -> Shaped:
        def turn(_: Value, carried: Values) -> Values:
            return self._region(source.shape, carried, len(carried))

        def counted_turn(state: Values) -> Values:
            return [ix.value(ix.add(state[0], 1)), *turn(state[0], state[1:])]

        others = [self._of_shape(source.shape) for _ in range(self._dice.pick(0, 1))]
        start, count = [*others, source.value], self._dice.pick(0, 2, 3)
        if self._dice.chance(0.7):
            return self._last_of(for_loop(0, count, start, turn), source.shape)
        end = while_loop([ix.value(0), *start], lambda s: ix.less(s[0], count), counted_turn)
        return self._last_of(end[1:], source.shape)

    def _call(self, source: Shaped) -> Shaped:
        """Of a function that stays one. It is given the source, and whatever else it asks for."""
        outer, helper = self._tensors, self._tensors.function.helper(may_inline=False)

        def body() -> Values:
            return self._region(source.shape, [helper.parameter(source.value.type)], 2)

        in_scope, self.in_scope, self._tensors = self.in_scope, [], replace(outer, function=helper)
        helper.define(body)
        self.in_scope, self._tensors = in_scope, outer
        more = map(outer.function.parameter, helper.parameter_types()[1:])
        return self._last_of(helper.call([source.value, *more]), source.shape)


def _switch(holds: Value, types: list[ir.Type], side: Callable[[], Values]) -> Values:
    number, cases = emit("arith.select", holds, *ix.values([1, 0])), ir.DenseI64ArrayAttr.get([0])
    op = create("scf.index_switch", [number], types, regions=2, cases=cases)
    for region in op.regions:
        with ir.InsertionPoint(region.blocks.append()):
            create("scf.yield", side())
    return list(op.results)
